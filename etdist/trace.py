"""The firmware's side of the vendor's trace format, which carries a kernel's prints.

Each hart in the launch appends entries to its own part of one buffer, which must start as zeros.
A hart whose part is full starts over at its beginning.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

CONTROL_BLOCKS = 0x80_04F2_3000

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


def control_blocks(base: int, part_bytes: int, shire_mask: int) -> NDArray[np.uint8]:
    """The bytes at CONTROL_BLOCKS before a launch: 64 for each of the 2048 harts."""
    harts = _harts(shire_mask)
    blocks = np.zeros(_SHIRES * _HARTS_PER_SHIRE, CONTROL_BLOCK)
    blocks["disabled"] = 1
    blocks["disabled"][harts] = 0
    blocks["base"][harts] = base + part_bytes * np.arange(len(harts))
    blocks["size"][harts] = blocks["threshold"][harts] = part_bytes
    blocks["offset"][harts] = _header_sizes(len(harts))
    blocks["event_mask"][harts] = blocks["filter_mask"][harts] = _EVERYTHING
    blocks["has_short_header"][harts[1:]] = 1
    return blocks.view(np.uint8)


def buffer_header(part_bytes: int, shire_mask: int) -> NDArray[np.uint8]:
    """What the first part starts with."""
    parts = len(_harts(shire_mask))
    fields = (_MAGIC, *_VERSION, _USER_BUFFER, _FULL_HEADER, part_bytes, parts)
    return np.frombuffer(struct.pack("<I4H2IH", *fields), np.uint8)


def read_prints(
    blocks_after: NDArray[np.uint8],
    base: int,
    part_bytes: int,
    shire_mask: int,
    read: Callable[[int, int], NDArray[np.uint8]],
) -> list[tuple[int, str]]:
    """(hart, text) in hart order. `read(address, nbytes)` is called only for harts that wrote."""
    parts = _parts(blocks_after, base, part_bytes, shire_mask, read)
    return [(hart, text) for part, end, hart in parts for text in _texts(part, end, hart)]


def read_entries(*buffer: Any) -> dict[int, list[Entry]]:
    """By hart, since its part last started over. The arguments are those of `read_prints`."""
    return {
        hart: list(_entries(part, 0, min(end, len(part)))) for part, end, hart in _parts(*buffer)
    }


def _parts(
    blocks_after: NDArray[np.uint8],
    base: int,
    part_bytes: int,
    shire_mask: int,
    read: Callable[[int, int], NDArray[np.uint8]],
) -> Iterator[tuple[bytes, int, int]]:
    """Each used part without its header, where its entries end, and its hart."""
    harts = _harts(shire_mask)
    starts = _header_sizes(len(harts))
    ends = blocks_after.reshape(-1).view(CONTROL_BLOCK)["offset"][harts]
    for index in np.flatnonzero(ends != starts).tolist():
        hart, start = int(harts[index]), int(starts[index])
        part = read(base + index * part_bytes, part_bytes)[start:].tobytes()
        yield part, int(ends[index]) - start, hart


def _harts(shire_mask: int) -> NDArray[np.intp]:
    selected = (shire_mask >> np.arange(_SHIRES) & 1).astype(bool)
    return np.flatnonzero(selected.repeat(_HARTS_PER_SHIRE))


def _header_sizes(parts: int) -> NDArray[np.int64]:
    return np.where(np.arange(parts) == 0, _FULL_HEADER, _SHORT_HEADER)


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
