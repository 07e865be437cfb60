"""Device memory as the host reaches it: by address, while the chip stands still."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from etdist.check.census import Census, blanks_written
from etdist.check.line_sets import NO_LINES, bytes_of, union, without
from etdist.driver.l3 import L3Contents
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.firmware.layout import Layout
from etdist.jobs.edits import ReportingStore
from etdist.jobs.job import LoadedElf, Span
from etdist.jobs.labels import Label
from etdist.jobs.regions import scratchpads_of
from memsys.addresses import DRAM_BASE, USER_DRAM, place_of
from memsys.storage.store import Bytes
from noc.config import Config

MOST_BLANKS = 4096  # stretches; the shortest are forgotten


class Transfer(NamedTuple):
    """A copy to or from the card."""

    address: int
    nbytes: int
    is_write: bool


class DeviceMemory:
    def __init__(self, config: Config, threads: int = 1) -> None:
        self.config, self.layout = config, Layout(config)
        self.store = ReportingStore(config.dram_bytes, threads)
        self.buffers: dict[Span, Label] = {}  # what kernels may use, oldest first
        self.blank_buffers: set[Span] = set()  # made since the last launch, and not written
        self.blanks = bytes_of(scratchpads_of(config))  # what nobody is known to have written
        self.l3 = L3Contents(config)
        self.transfers: list[Transfer] = []  # of the command that is acting

    def write(self, address: int, data: Bytes) -> None:
        self.store.write(self._place(address, data.size), data)
        self.l3.enter((address, data.size))
        self.transfers.append(Transfer(address, data.size, is_write=True))
        self.note_written((address, data.size))

    def note_blank(self, spans: Iterable[Span]) -> None:
        self.blanks = union(self.blanks, bytes_of(spans))

    def note_written(self, span: Span) -> None:
        if len(self.blanks):
            self.blanks = without(self.blanks, bytes_of([span]))

    def note_launch(self, censuses: Sequence[Census]) -> None:
        """A launch has ended. One that took no census may have written anything."""
        if not censuses or not len(self.blanks):
            self.blanks = NO_LINES
            return
        rows = without(self.blanks, blanks_written(censuses, self.blanks)).reshape(-1, 2)
        if len(rows) > MOST_BLANKS:
            rows = rows[np.sort(np.argsort(rows[:, 0] - rows[:, 1])[:MOST_BLANKS])]
        self.blanks = rows.ravel()

    def read(self, address: int, nbytes: int) -> Bytes:
        data = self.store.read(self._place(address, nbytes), nbytes)
        self.transfers.append(Transfer(address, nbytes, is_write=False))
        return data

    def copy(self) -> "DeviceMemory":
        """Nothing is copied until it is written."""
        other = DeviceMemory(self.config)
        other.store.adopt(self.store.snapshot())
        other.buffers, other.blank_buffers = dict(self.buffers), set(self.blank_buffers)
        other.l3, other.blanks = self.l3.copy(), self.blanks
        return other

    def code_at(self, address: int, nbytes: int, entry: int) -> LoadedElf:
        """A kernel that is already in memory, and has no file."""
        code = self.store.read(self._place(address, nbytes), nbytes).tobytes()
        return LoadedElf(Elf.around(code, address, entry, f"kernel@{entry:#x}"), address)

    def _place(self, address: int, nbytes: int) -> int:
        if not USER_DRAM <= address <= address + nbytes <= DRAM_BASE + self.config.dram_bytes:
            raise InputError(f"{nbytes:,} bytes at {address:#x} are not in the card's DRAM")
        return place_of(address)
