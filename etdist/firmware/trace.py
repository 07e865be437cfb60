"""The firmware's side of the vendor's trace format, which carries a kernel's prints.

Each hart in the launch appends entries to its own part of one buffer, which must start as zeros.
A hart whose part is full starts over at its beginning.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]
Reader = Callable[[int, int], Bytes]

CONTROL_BLOCKS = 0x80_04F2_3000
LEAST_PART_BYTES = 256  # room for the header and the longest print
MOST_PART_BYTES = 64 << 20

_SHIRES, _HARTS_PER_SHIRE = 32, 64
CONTROL_BLOCK = np.dtype(
    [
        ("hooks", "<u8", 3),
        ("base", "<u8"),
        ("size", "<u4"),
        ("offset", "<u4"),
        ("threshold", "<u4"),
        ("event_mask", "<u4"),
        ("filter_mask", "<u4"),
        ("unused", "V5"),
        ("disabled", "u1"),
        ("has_short_header", "u1"),
        ("padding", "V5"),
    ]
)
_FULL_HEADER, _SHORT_HEADER = 64, 4
_USED_SIZE_OFFSET = 12
_EVERYTHING = 0xFFFF_FFFF
_MAGIC, _VERSION, _USER_BUFFER = 0x7654_3210, (0, 6, 0), 3

_ENTRY = struct.Struct("<QIHH")  # cycle, payload size, hart, type
_STRING = 0
_LONGEST_STRING = 512
_PADDING = 8  # a string ends in 1 to 8 zeros

_LOST = "[earlier prints were lost: this hart's trace buffer filled up]\n"
_MAYBE_LOST = "[earlier prints may be lost: this hart's trace buffer is full]\n"
_DAMAGED = "[prints may be lost: the kernel wrote over this hart's trace buffer]\n"


class Entry(NamedTuple):
    cycle: int
    hart: int
    kind: int
    payload: bytes
    end: int


@dataclass(frozen=True, eq=False)
class Parts:
    """Of the buffer, one for each hart that is traced."""

    harts: Numbers
    bases: Numbers
    sizes: Numbers

    @classmethod
    def packed(cls, harts: Numbers, address: int, nbytes: int) -> Parts:
        """Share a buffer among the harts, as the vendor's firmware does."""
        size = min(nbytes // max(len(harts), 1), MOST_PART_BYTES) & -_FULL_HEADER
        return cls(harts, address + size * np.arange(len(harts)), np.full(len(harts), size))

    @classmethod
    def found_in(cls, raw_blocks: Bytes, shire_mask: int, memory: range) -> Parts:
        """Read them before a launch. A record may hold anything, so impossible ones are skipped."""
        harts = harts_of(shire_mask)
        blocks = raw_blocks.view(CONTROL_BLOCK)
        bases, sizes = (blocks[name][harts].astype(np.int64) for name in ("base", "size"))
        is_possible = (sizes >= LEAST_PART_BYTES) & (sizes <= MOST_PART_BYTES)
        is_possible &= (bases >= memory.start) & (bases <= memory.stop - sizes)
        kept = is_possible & (blocks["disabled"][harts] == 0)
        return cls(harts[kept], bases[kept], sizes[kept])

    @functools.cached_property
    def header_sizes(self) -> Numbers:
        return np.where(np.arange(len(self.harts)) == 0, _FULL_HEADER, _SHORT_HEADER)

    def ends(self, blocks_after: Bytes) -> Numbers:
        offsets: Numbers = blocks_after.view(CONTROL_BLOCK)["offset"][self.harts].astype(np.int64)
        return offsets


def harts_of(shire_mask: int, hart_mask: int = -1) -> Numbers:
    shires = np.flatnonzero(shire_mask >> np.arange(_SHIRES) & 1)
    indices = np.array([n for n in range(_HARTS_PER_SHIRE) if hart_mask >> n & 1], np.int64)
    return np.add.outer(shires * _HARTS_PER_SHIRE, indices).reshape(-1)


@functools.lru_cache(maxsize=16)
def control_blocks(parts: Parts, events: int = _EVERYTHING, filters: int = _EVERYTHING) -> Bytes:
    """The bytes at CONTROL_BLOCKS before a launch: 64 for each of the 2048 harts."""
    harts = parts.harts
    blocks = np.zeros(_SHIRES * _HARTS_PER_SHIRE, CONTROL_BLOCK)
    blocks["disabled"] = 1
    blocks["disabled"][harts] = 0
    blocks["base"][harts] = parts.bases
    blocks["size"][harts] = blocks["threshold"][harts] = parts.sizes
    blocks["offset"][harts] = parts.header_sizes
    blocks["event_mask"][harts] = events
    # The firmware heeds the filters only if some kind of event is left out.
    blocks["filter_mask"][harts] = _EVERYTHING if events == _EVERYTHING else filters
    blocks["has_short_header"][harts[1:]] = 1
    blocks.flags.writeable = False  # launches share it
    return blocks.view(np.uint8)


def buffer_header(parts: Parts) -> Bytes:
    """What the first part starts with."""
    return np.frombuffer(header(_USER_BUFFER, parts.sizes[0], len(parts.harts)), np.uint8)


def header(kind: int, part_bytes: int, part_count: int) -> bytes:
    return struct.pack("<I4H2IH", _MAGIC, *_VERSION, kind, _FULL_HEADER, part_bytes, part_count)


def used_sizes(parts: Parts, blocks_after: Bytes) -> Iterator[tuple[int, Bytes]]:
    """What the firmware writes into the parts' headers at the end, and where."""
    ends = parts.ends(blocks_after).astype("<u4").view(np.uint8).reshape(-1, 4)
    addresses = parts.bases + _USED_SIZE_OFFSET * (parts.header_sizes == _FULL_HEADER)
    return zip(addresses.tolist(), ends, strict=True)


def read_prints(parts: Parts, blocks_after: Bytes, read: Reader) -> list[tuple[int, str]]:
    """(hart, text) in hart order. `read(address, nbytes)` is called only for harts that wrote."""
    used = _used(parts, blocks_after, read)
    return [(hart, text) for part, end, hart in used for text in _texts(part, end, hart)]


def read_entries(parts: Parts, blocks_after: Bytes, read: Reader) -> dict[int, list[Entry]]:
    """By hart, since its part last started over."""
    used = _used(parts, blocks_after, read)
    return {hart: list(_entries(part, 0, min(end, len(part)))) for part, end, hart in used}


def _used(parts: Parts, blocks_after: Bytes, read: Reader) -> Iterator[tuple[bytes, int, int]]:
    """Each used part without its header, where its entries end, and its hart."""
    starts, ends = parts.header_sizes, parts.ends(blocks_after)
    columns, [used] = (
        (parts.harts, parts.bases, parts.sizes, starts, ends),
        (ends != starts).nonzero(),
    )
    for hart, base, size, start, end in zip(
        *(each[used].tolist() for each in columns), strict=True
    ):
        yield read(base, size)[start:].tobytes(), end - start, hart


def _texts(part: bytes, end: int, hart: int) -> list[str]:
    """The prints in a part without its header, oldest first, with a note if some are gone."""
    entries = list(_entries(part, 0, end if 0 < end <= len(part) else len(part)))
    if not entries or entries[-1].end != end:
        return [*_strings(entries), _DAMAGED]
    if not part.endswith(bytes(len(part) - end)):
        return [_LOST, *_strings(_survivors(part, end, hart)), *_strings(entries)]
    # This lap may hide one that ended here, or in padding, if its first entry did not fit there.
    if end + _PADDING + entries[0].end > len(part):
        return [_MAYBE_LOST, *_strings(entries)]
    return _strings(entries)


def _entries(part: bytes, offset: int, end: int) -> Iterator[Entry]:
    while offset + _ENTRY.size <= end:
        cycle, size, hart, kind = _ENTRY.unpack_from(part, offset)
        size += -size % _PADDING * (kind == _STRING)  # a writer may leave it out of the size
        offset += _ENTRY.size + size
        if size == 0 or offset > end or (kind == _STRING and size > _LONGEST_STRING):
            return
        yield Entry(cycle, hart, kind, part[offset - size : offset], offset)


def _survivors(part: bytes, end: int, hart: int) -> Iterator[Entry]:
    """What is left of the previous lap, from its first whole string on."""
    for offset in range(end, end + _ENTRY.size + _LONGEST_STRING):
        first = next(_entries(part, offset, len(part)), None)
        if first and first.hart == hart and _is_padded_string(first):
            cycle = first.cycle
            for entry in _entries(part, offset, len(part)):
                if entry.hart != hart or entry.cycle < cycle:  # from a still earlier lap
                    break
                cycle = entry.cycle
                yield entry
            return


def _is_padded_string(entry: Entry) -> bool:
    length = entry.payload.find(0)
    return entry.kind == _STRING and length > 0 and len(entry.payload) - length <= _PADDING


def _strings(entries: Iterable[Entry]) -> list[str]:
    return [
        entry.payload.partition(b"\0")[0].decode(errors="backslashreplace")
        for entry in entries
        if entry.kind == _STRING
    ]
