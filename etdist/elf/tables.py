"""The tables of a RISC-V ELF file, each checked against the file's size.

They are NumPy views of the file's bytes, because pyelftools is too slow for every start. It needs
450 ms for the headers, symbols and relocations of ggml's 50 kernels, against 10 ms here, and its
import adds 30 ms to a warm `etdist run` of 560 ms. It still reads the debug information.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.errors import InputError

MAGIC = b"\x7fELF"

_HEADER = np.dtype(
    [
        ("ident", "V16"),
        ("kind", "<u2"),
        ("machine", "<u2"),
        ("version", "<u4"),
        ("entry", "<u8"),
        ("segments_at", "<u8"),
        ("sections_at", "<u8"),
        ("flags", "<u4"),
        ("size", "<u2"),
        ("segment_size", "<u2"),
        ("segment_count", "<u2"),
        ("section_size", "<u2"),
        ("section_count", "<u2"),
        ("section_names", "<u2"),
    ]
)
_SEGMENT = np.dtype("<u4, <u4, <u8, <u8, <u8, <u8, <u8, <u8")
_SECTION = np.dtype("<u4, <u4, <u8, <u8, <u8, <u8, <u4, <u4, <u8, <u8")
_SYMBOL = np.dtype(
    [
        ("name", "<u4"),
        ("info", "u1"),
        ("other", "u1"),
        ("section", "<u2"),
        ("address", "<u8"),
        ("size", "<u8"),
    ]
)
_RELOCATION = np.dtype([("address", "<u8"), ("kind", "<u4"), ("symbol", "<u4"), ("addend", "<u8")])

_ET_REL, _ET_EXEC, _ET_DYN = 1, 2, 3
_EM_RISCV = 243
_PT_LOAD, _PT_INTERP = 1, 3
_PF_X, _PF_RWX = 1, 7
_PAGE = 4096
_SHT_NULL, _SHT_SYMTAB, _SHT_STRTAB, _SHT_RELA, _SHT_NOBITS = 0, 2, 3, 4, 8
_SHF_ALLOC, _SHF_EXECINSTR, _SHF_TLS = 2, 4, 0x400


class Segment(NamedTuple):
    kind: int
    flags: int
    offset: int
    address: int
    physical_address: int
    file_size: int
    size: int
    alignment: int

    @property
    def is_code(self) -> bool:
        return bool(self.flags & _PF_X)


class Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def file_size(self) -> int:
        return 0 if self.kind in (_SHT_NULL, _SHT_NOBITS) else self.size

    @property
    def is_loaded(self) -> bool:
        return bool(self.flags & _SHF_ALLOC)

    @property
    def is_bss(self) -> bool:
        return self.kind == _SHT_NOBITS and self.flags & (_SHF_ALLOC | _SHF_TLS) == _SHF_ALLOC

    @property
    def is_code(self) -> bool:
        return self.is_loaded and bool(self.flags & _SHF_EXECINSTR)


class Tables:
    """An ELF's segments and sections. Its errors are worded to follow the file's name."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        header = self._header()
        self.entry = int(header["entry"])
        segments = [Segment(*row) for row in self._headers(header, "segment", _SEGMENT)]
        if any(segment.kind == _PT_INTERP for segment in segments):
            raise InputError("is a dynamically linked program, not a kernel")
        headers_end = int(header["segments_at"]) + len(segments) * _SEGMENT.itemsize
        loaded = (self._past(headers_end, each) for each in segments if each.kind == _PT_LOAD)
        self.segments = sorted((each for each in loaded if each.size), key=lambda s: s.address)
        self.sections = [Section(*row) for row in self._headers(header, "section", _SECTION)]
        for segment in self.segments:
            self._require(segment.offset, segment.file_size, "a segment")
        for section in self.sections:
            self._require(section.offset, section.file_size, "a section")
        if sum(section.file_size for section in self.sections) > len(data):
            raise InputError("is damaged: its sections overlap")

    def content(self, part: Segment | Section) -> bytes:
        return self._data[part.offset : part.offset + part.file_size]

    def symbols(self) -> tuple[NDArray[np.void], bytes]:
        """The symbol table, and the strings that its names point into."""
        for section in self.sections:
            if section.kind == _SHT_SYMTAB:
                names = self._section(section.link)
                if names.kind != _SHT_STRTAB:
                    raise InputError("is damaged: its symbols have no names")
                return self._rows(section, _SYMBOL), self.content(names)
        return np.empty(0, _SYMBOL), b""

    def relocations(self) -> NDArray[np.void]:
        """The relocations of the loaded bytes, without those of the debug information."""
        tables = [
            self._rows(section, _RELOCATION)
            for section in self.sections
            if section.kind == _SHT_RELA
            and (section.is_loaded or self._section(section.info).is_loaded)
        ]
        return np.concatenate([np.empty(0, _RELOCATION), *tables])

    def _past(self, headers_end: int, segment: Segment) -> Segment:
        """Drop the page of nothing but ELF headers that -Ttext makes linkers map below the code."""
        skipped = min(segment.file_size, _PAGE)
        if segment.offset or skipped < headers_end or any(self._data[headers_end:skipped]):
            return segment
        return segment._replace(
            offset=skipped,
            address=segment.address + skipped,
            file_size=segment.file_size - skipped,
            size=segment.size - skipped,
        )

    def _header(self) -> np.void:
        if not self._data:
            raise InputError("is empty")
        if not self._data.startswith(MAGIC):
            raise InputError("is not an ELF file")
        self._require(0, _HEADER.itemsize, "its header")
        header: np.void = np.frombuffer(self._data, _HEADER, count=1)[0]
        if header["machine"] != _EM_RISCV:
            raise InputError("is built for another processor, not RISC-V")
        if self._data[4:6] != b"\2\1":
            raise InputError("is not 64-bit little-endian code; build it for rv64imfc")
        if header["kind"] == _ET_REL:
            raise InputError("is an object file; link it first")
        if header["kind"] not in (_ET_EXEC, _ET_DYN):
            raise InputError("is not an executable")
        return header

    def _headers(self, header: np.void, what: str, row: np.dtype[np.void]) -> list[Any]:
        offset, count = int(header[f"{what}s_at"]), int(header[f"{what}_count"])
        if not (offset and count):
            return []
        if header[f"{what}_size"] != row.itemsize:
            raise InputError(f"is damaged: its {what} headers have the wrong size")
        self._require(offset, count * row.itemsize, f"its {what} table")
        return list(np.frombuffer(self._data, row, count, offset).tolist())

    def _section(self, index: int) -> Section:
        if index >= len(self.sections):
            raise InputError(f"is damaged: it refers to section {index}, which it lacks")
        return self.sections[index]

    def _rows(self, section: Section, row: np.dtype[np.void]) -> NDArray[np.void]:
        if section.size % row.itemsize:
            raise InputError("is damaged: a table ends in the middle of an entry")
        return np.frombuffer(self.content(section), row)

    def _require(self, offset: int, size: int, what: str) -> None:
        if size and offset + size > len(self._data):
            raise InputError(
                f"is cut short or damaged: {what} ends at byte {offset + size:,} "
                f"of {len(self._data):,}"
            )


def file_around(code: bytes, address: int, entry: int) -> bytes:
    """An executable with no sections, whose one segment holds `code`."""
    header = np.zeros((), _HEADER)
    header["ident"] = (MAGIC + b"\2\1\1").ljust(16, b"\0")
    header["kind"], header["machine"], header["version"] = _ET_EXEC, _EM_RISCV, 1
    header["entry"], header["segment_count"] = entry, 1
    header["size"] = header["segments_at"] = _HEADER.itemsize
    header["segment_size"] = _SEGMENT.itemsize
    offset = _HEADER.itemsize + _SEGMENT.itemsize
    segment = Segment(_PT_LOAD, _PF_RWX, offset, address, address, len(code), len(code), 1)
    return header.tobytes() + np.array(tuple(segment), _SEGMENT).tobytes() + code
