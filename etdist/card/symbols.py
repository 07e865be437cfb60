"""Finds the ELFs of a program's kernels, which have their names and source lines."""

import mmap
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile
from elftools.elf.sections import SymbolTableSection

from etdist.elf import Elf
from etdist.elf.tables import MAGIC
from etdist.errors import InputError

KERNEL_HEADER = re.compile(re.escape(MAGIC) + rb"\x02\x01\x01.{9}[\x02\x03]\x00\xf3\x00", re.DOTALL)
SECTION_TABLE = struct.Struct("<40xQ10x2H")  # its offset, the size of a row, and how many
SYMBOL = np.dtype([("name", "<u4"), ("info", "<u4"), ("address", "<u8"), ("size", "<u8")])
MOST_OPENED = 256


class KernelFiles:
    def __init__(self, given: Sequence[Path]) -> None:
        """Each path is an ELF, a file with ELFs inside it, or a folder of them."""
        self._given = [elf for path in given for elf in _given(path)]
        self._opened: dict[bytes, Elf] = {}  # oldest first
        self._embedded: list[Elf] = []
        self._searched: set[str] = set()
        self.processes: dict[int, None] = {}  # those that have opened a node

    def add_opened(self, descriptor: Path) -> None:
        with suppress(InputError, OSError):
            elf = Elf.parse(descriptor.read_bytes(), descriptor.readlink().name)
            kept = [*self._opened.items(), (elf.data, elf)]
            self._opened = dict(kept[-MOST_OPENED:])

    def in_turn(self) -> Iterator[list[Elf]]:
        """Batches of ELFs, the most trusted first. The program's own binaries are searched last."""
        yield self._given
        yield [*reversed(self._opened.values()), *self._embedded]
        for path in self._new_binaries():
            with suppress(OSError, ValueError):
                found = _elfs_in(Path(path))
                self._embedded += found
                yield found

    def _new_binaries(self) -> Iterator[str]:
        for process in list(self.processes):
            try:
                maps = Path(f"/proc/{process}/maps").read_text(errors="surrogateescape")
            except OSError:
                self.processes.pop(process, None)
                continue
            for path in re.findall(r"^\S+ ..x. \S+ \S+ \S+ +(/.*)$", maps, re.MULTILINE):
                if path not in self._searched:
                    self._searched.add(path)
                    yield path


def _given(path: Path) -> list[Elf]:
    try:
        if path.is_dir():
            found = [elf for file in sorted(path.rglob("*")) for elf in _kernel_at(file)]
        else:
            found = _elfs_in(path) if path.stat().st_size else []
    except OSError as error:
        raise InputError(f"--symbols: cannot read {path}: {error.strerror}") from None
    if not found:
        raise InputError(f"--symbols: {path} has no kernel's ELF in it")
    return found


def _kernel_at(path: Path) -> list[Elf]:
    with suppress(InputError, OSError):
        if path.is_file():
            with path.open("rb") as file:
                if KERNEL_HEADER.match(file.read(64)):
                    return [Elf.read(path)]
    return []


def _elfs_in(path: Path) -> list[Elf]:
    """An ELF that is embedded in a binary is named after the array that holds it."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
        starts = [found.start() for found in KERNEL_HEADER.finditer(data)]
        if starts[:1] == [0]:
            return [Elf.read(path)]
        names, elfs = _names_at(ELFFile(file), starts) if starts and data[:4] == MAGIC else {}, []
        for start in starts:
            with suppress(InputError, struct.error):
                offset, size, count = SECTION_TABLE.unpack_from(data, start)
                name = names.get(start, f"{path.name}+{start:#x}")
                elfs.append(Elf.parse(data[start : start + offset + size * count], name))
    return elfs


def _names_at(binary: ELFFile, offsets: list[int]) -> dict[int, str]:
    names = {}
    with suppress(ELFError, ValueError):
        addresses = {
            offset - segment["p_offset"] + segment["p_vaddr"]: offset
            for segment in binary.iter_segments("PT_LOAD")
            for offset in offsets
            if 0 <= offset - segment["p_offset"] < segment["p_filesz"]
        }
        for table in [*binary.iter_sections("SHT_DYNSYM"), *binary.iter_sections("SHT_SYMTAB")]:
            assert isinstance(table, SymbolTableSection)
            symbols = np.frombuffer(table.data(), SYMBOL)
            for symbol in symbols[np.isin(symbols["address"], [*addresses])]:
                name = table.stringtable.get_string(int(symbol["name"]))
                if name := re.sub(r"^_binary_|(_elf)?(_data|_start)?$|^\W.*|^_.*", "", name):
                    names[addresses[int(symbol["address"])]] = name
    return names
