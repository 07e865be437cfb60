"""Hands out device addresses. The same calls always give the same addresses."""

from __future__ import annotations

import itertools
from bisect import bisect_left, insort
from numbers import Integral

from etdist.errors import InputError

_LINE = 64
_TIGHT_HOLES_TO_TRY = 8


class Allocator:
    """Best fit, in whole cache lines: blocks that shared a line would lose each other's writes."""

    def __init__(self, start: int, end: int) -> None:
        self._blocks: dict[int, tuple[int, int]] = {}  # address: (start, end) of its lines
        self._holes: list[tuple[int, int]] = []  # (start, end), sorted
        self._holes_by_size: list[tuple[int, int]] = []  # (size, start), sorted
        self._add_hole(_round_up(start, _LINE), end - end % _LINE)

    def allocate(self, nbytes: int, alignment: int = _LINE, lowest: int = 0, spare: int = 0) -> int:
        """Return the address of a new block, at or above `lowest`, with `spare` bytes more."""
        size = _round_up(max(_count(nbytes, "a size") + spare, 1), _LINE)
        alignment = _count(alignment, "an alignment")
        if alignment.bit_count() != 1:
            raise InputError(f"an alignment must be a power of two, not {alignment}")
        alignment = max(alignment, _LINE)

        # Alignment may rule out any number of tight holes, so most of them are tried last.
        holes = self._holes_by_size
        tight = bisect_left(holes, (size, 0))
        roomy = bisect_left(holes, (size + alignment - _LINE, 0))
        postponed = min(tight + _TIGHT_HOLES_TO_TRY, roomy)
        order = range(tight, postponed), range(roomy, len(holes)), range(postponed, roomy)
        for index in itertools.chain(*order):
            hole_size, hole_start = holes[index]
            address = _round_up(max(hole_start, lowest), alignment)
            if address + size <= hole_start + hole_size:
                self.reserve(address, size)
                return address

        largest = max([0, *(end - max(start, lowest) - spare for start, end in self._holes)])
        aligned = f" aligned to {alignment:,}" if alignment > _LINE else ""
        raise InputError(
            f"cannot allocate {nbytes:,} bytes{aligned}: "
            f"the largest free block of device memory has {largest:,}"
        )

    def reserve(self, address: int, nbytes: int) -> bool:
        """Take the block at `address`, if all of it is free."""
        start = address - address % _LINE
        end = _round_up(address + max(_count(nbytes, "a size"), 1), _LINE)
        index = bisect_left(self._holes, (start + 1, 0)) - 1
        if index < 0 or self._holes[index][1] < end:
            return False
        hole_start, hole_end = self._pop_hole(index)
        self._add_hole(hole_start, start)
        self._add_hole(end, hole_end)
        self._blocks[address] = start, end
        return True

    def free(self, address: int) -> None:
        if address not in self._blocks:
            raise InputError(f"nothing is allocated at {address:#x}; was it freed already?")
        start, end = self._blocks.pop(address)
        after = bisect_left(self._holes, (end, 0))
        if after < len(self._holes) and self._holes[after][0] == end:
            _, end = self._pop_hole(after)
        if after > 0 and self._holes[after - 1][1] == start:
            start, _ = self._pop_hole(after - 1)
        self._add_hole(start, end)

    def _add_hole(self, start: int, end: int) -> None:
        if start < end:
            insort(self._holes, (start, end))
            insort(self._holes_by_size, (end - start, start))

    def _pop_hole(self, index: int) -> tuple[int, int]:
        start, end = self._holes.pop(index)
        del self._holes_by_size[bisect_left(self._holes_by_size, (end - start, start))]
        return start, end


def _round_up(value: int, step: int) -> int:
    return value + -value % step


def _count(value: object, what: str) -> int:
    if not isinstance(value, Integral) or int(value) < 0:
        raise InputError(f"{what} must be a whole number of bytes, 0 or more, not {value!r}")
    return int(value)
