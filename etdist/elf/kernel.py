"""A kernel's ELF file, checked and ready to load."""

from __future__ import annotations

import itertools
import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from etdist.elf import type_cache
from etdist.elf.frames import Frame, Stack
from etdist.elf.relocations import Relocations
from etdist.elf.symbols import Symbols, functions_in
from etdist.elf.tables import MAGIC, Section, Segment, Tables, file_around
from etdist.elf.types import Array, Field, StructType
from etdist.errors import InputError

if TYPE_CHECKING:
    from etdist.elf.lines import Lines

_LARGEST_SPAN = 1 << 31  # as far as PC-relative code can reach
_WIDEST_GAP = 4096
_LOWEST_TELLING_ADDRESS = 1 << 32  # below this, pointers look like everyday numbers


class Elf:
    """A kernel's ELF file. Its addresses are as linked; `start` and `size` span what is loaded."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        self.data = data
        self._tables = Tables(data)
        self.entry = self._tables.entry
        self.start, self.size = _span(self._tables.segments)
        for section in _outside(self._tables.segments, self._tables.sections):
            self.size = section.address + section.size - self.start
        self.code = self._find_code()
        self._symbol_table, self._symbol_names = self._tables.symbols()
        self._relocations = Relocations(self._tables.relocations(), self.start, self.size)
        self._frames: dict[int, Stack] = {}

    def __reduce__(self) -> tuple[type[Elf], tuple[bytes, str]]:
        """Only the file is pickled, since all that was worked out from it may be much larger."""
        return Elf, (self.data, self.name)

    @classmethod
    def parse(cls, data: bytes, name: str) -> Elf:
        try:
            return cls(bytes(data), name)
        except InputError as error:
            raise InputError(f"{name} {error}") from None

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> Elf:
        try:
            with Path(path).open("rb") as file:
                data = file.read(len(MAGIC))
                if data == MAGIC:  # a foreign file may be huge, or endless
                    data += file.read()
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except ValueError as error:
            raise InputError(f"cannot read {path!r}: {error}") from None
        return cls.parse(data, Path(path).name)

    @classmethod
    def around(cls, code: bytes, address: int, entry: int, name: str) -> Elf:
        """A minimal ELF for code that already lies at `address`, and starts at address `entry`."""
        return cls.parse(file_around(code, address, entry), name)

    @property
    def symbols(self) -> dict[str, int]:
        return self._symbols.addresses

    @cached_property
    def relocatable(self) -> bool:
        """False if the file shows that it holds link addresses that `image` cannot move."""
        if self._relocations:
            return not self._relocations.leave_addresses_behind(self._symbol_table)
        return self.start < _LOWEST_TELLING_ADDRESS or not any(
            map(self._points_into_kernel, self._parts())
        )

    @cached_property
    def unloaded(self) -> list[tuple[int, int]]:
        """The zeroed variables that the vendor's loader misses, as it places by file offset."""
        segments = self._tables.segments
        shift = segments[0].address - segments[0].offset
        astray = [each for each in segments if each.address - each.offset != shift]
        if any(each.file_size for each in astray):
            return []  # the kernel is for a loader that goes by address
        outside = _outside(self._tables.segments, self._tables.sections)
        parts: list[Segment | Section] = [*astray, *outside]
        return [(each.address, each.size) for each in parts]

    @cached_property
    def instructions(self) -> list[tuple[int, int]]:
        """The address and size of each part of `code` that is surely instructions, not data."""
        from etdist.elf.instructions import sure_instructions

        return sure_instructions(self.code, self.entry, functions_in(self._symbol_table))

    @cached_property
    def argument_type(self) -> StructType | Array | None:
        """What the kernel takes its arguments for, or None if the file does not tell."""
        return type_cache.argument_type(self.data)

    @cached_property
    def arguments(self) -> Field | None:
        """`argument_type` as one field with no name, whose parts are the kernel's arguments."""
        return Field("", 0, self.argument_type) if self.argument_type else None

    def image(self, start: int) -> bytes:
        """The bytes to load, with their pointers moved for a kernel that lies at `start`."""
        image = bytearray(self.size)
        for segment in self._tables.segments:
            offset = segment.address - self.start
            image[offset : offset + segment.file_size] = self._tables.content(segment)
        self._relocations.apply(image, start)
        return bytes(image)

    def frames_at(self, link_pc: int) -> Stack:
        """The function at an address, after those that were inlined there."""
        if link_pc not in self._frames:
            name, offset = self.symbol_at(link_pc) or ("", link_pc)
            symbol = Frame(name, offset=offset)
            self._frames[link_pc] = Stack(self._lines.frames_at(link_pc, symbol))
        return self._frames[link_pc]

    def locate(self, link_pc: int) -> str:
        return self.frames_at(link_pc).location

    def symbol_at(self, link_address: int) -> tuple[str, int] | None:
        """The name of what lies at an address, and the offset into it."""
        return self._symbols.at(link_address)

    @cached_property
    def _symbols(self) -> Symbols:
        return Symbols(self._symbol_table, self._symbol_names, self._tables.sections)

    @cached_property
    def _lines(self) -> Lines:
        from etdist.elf.lines import Lines

        return Lines(self.data)

    def _parts(self) -> list[Section] | list[Segment]:
        """The loaded bytes, split as finely as the file allows."""
        sections = [part for part in self._tables.sections if part.is_loaded and part.file_size]
        return sections or self._tables.segments

    def _find_code(self) -> list[tuple[int, bytes]]:
        code = sorted((p.address, self._tables.content(p)) for p in self._parts() if p.is_code)
        for address, content in code:
            if not self.start <= address <= self.start + self.size - len(content):
                raise InputError(f"is damaged: its code at {address:#x} is outside its segments")
        if self.entry % 2 or not any(0 <= self.entry - at < len(content) for at, content in code):
            raise InputError(f"has no code at its entry point, {self.entry:#x}; is _start defined?")
        return code

    def _points_into_kernel(self, part: Section | Segment) -> bool:
        content = self._tables.content(part)[-part.address % 8 :]
        words = np.frombuffer(content, "<u8", len(content) // 8)
        # The start itself is a well-known constant: the beginning of the host's DRAM.
        return bool(((words > self.start) & (words <= self.start + self.size)).any())


def _outside(segments: list[Segment], sections: list[Section]) -> list[Section]:
    """Return the sections with no content that follow the last segment closely."""
    end, found = segments[-1].address + segments[-1].size, []
    for each in sorted(sections, key=lambda section: section.address):
        is_near = 0 <= each.address - end <= _WIDEST_GAP and each.size < _LARGEST_SPAN // 2
        if each.is_bss and is_near:
            end = each.address + each.size
            found.append(each)
    return found if end - segments[0].address <= _LARGEST_SPAN else []


def _span(segments: list[Segment]) -> tuple[int, int]:
    if not segments:
        raise InputError("has nothing to load")
    if any(segment.file_size > segment.size for segment in segments):
        raise InputError("is damaged: a segment is larger in the file than in memory")
    if any(low.address + low.size > high.address for low, high in itertools.pairwise(segments)):
        raise InputError("is damaged: its segments overlap")
    start, end = segments[0].address, segments[-1].address + segments[-1].size
    if end - start > _LARGEST_SPAN or end >= 2**64:
        raise InputError(f"spans {start:#x} to {end:#x} in memory; a kernel may span 2 GB")
    return start, end - start
