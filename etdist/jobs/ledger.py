"""A program's launches and copies, in a few dozen bytes each."""

import struct
from array import array
from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from etdist.elf import Elf

ROW = struct.Struct("<BIIddqqf")


class Activity(IntEnum):
    LAUNCH = 0
    UPLOAD = 1
    DOWNLOAD = 2
    COPY = 3  # within the card
    PEER_COPY = 4


class LedgerRow(NamedTuple):
    activity: int
    stream: int  # 0 for the Device's own commands
    name: str  # of the kernel, or of the buffer
    start: float  # in seconds: of the card if the program was timed, and else of the host
    end: float
    amount: int  # instructions or bytes
    cycles: int = 0  # of a timed launch
    seconds_on_host: float = 0


class Ledger:
    def __init__(self) -> None:
        self.rows = bytearray()
        self.names: list[str] = []
        self.seconds: float | None = None  # on the card, if the program was timed
        self._numbers: dict[str, int] = {}  # of the names
        self._launches = array("I")  # their rows
        self._builds: dict[str, dict[int, int]] = {}  # by file name, then by a hash of the ELF

    def __iter__(self) -> Iterator[LedgerRow]:
        return map(self._row, range(len(self.rows) // ROW.size))

    @property
    def launch_count(self) -> int:
        return len(self._launches)

    def launch(self, number: int) -> LedgerRow:
        return self._row(self._launches[number])

    def add(self, row: LedgerRow) -> None:
        if row.name not in self._numbers:
            self._numbers[row.name] = len(self.names)
            self.names.append(row.name)
        self.rows += ROW.pack(*row[:2], self._numbers[row.name], *row[3:])
        if row.activity == Activity.LAUNCH:
            self._launches.append(len(self.rows) // ROW.size - 1)

    def copy(self) -> "Ledger":
        other = Ledger()
        other.seconds = self.seconds
        for row in self:
            other.add(row)
        return other

    def name_for(self, elf: Elf) -> str:
        """Kernels that were built from one file with other flags get a number each."""
        builds = self._builds.setdefault(elf.name, {})
        number = builds.setdefault(hash(elf.data), len(builds) + 1)
        return elf.name if number == 1 else f"{elf.name} ({number})"

    def _row(self, index: int) -> LedgerRow:
        activity, stream, name, *rest = ROW.unpack_from(self.rows, index * ROW.size)
        return LedgerRow(activity, stream, self.names[name], *rest)
