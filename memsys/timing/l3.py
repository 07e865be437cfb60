"""The tags of the L3. They are small, so that each launch can keep a copy of those that it found.

A set is one word, with 16 bits for each way, and the way that was used last at the low end.
"""

from enum import IntEnum

import numpy as np
import zstandard
from numpy.typing import NDArray

from memsys.addresses import LINE
from memsys.state import WAYS
from memsys.timing.records import HOMES
from memsys.timing.tags import MISSING
from noc.config import Config
from noc.native.primitives import bits
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, Struct, Words, pointer_to, reserve, size_of

# Each row has a first line, the line after the last, and a `Change`. Oldest first.
LineRuns = NDArray[np.int64]
NO_RUNS: LineRuns = np.zeros((0, 3), np.int64)

# A way is a dirty bit, a tag, and a bit that says it is in use. An L3 of under 32 MB has too few
# sets for this tag to be whole, so it takes lines that are 2048 times its size apart for the same.
WAY_BITS, TAG_BITS = 16, 13
IS_DIRTY, IS_HELD = 1, 2 << TAG_BITS


class Change(IntEnum):
    """What becomes of a run of lines, between launches."""

    ENTER = 0
    ENTER_DIRTY = 1
    DROP = 2


class L3(Struct):
    sets: Words
    set_mask: int
    set_bits: int


def lines_in_l3(config: Config) -> int:
    return int(HOMES * config.timing["l3_bytes"] // LINE)


def bytes_of_tags(config: Config) -> int:
    return lines_in_l3(config) // WAYS * WORD


@inlined
def _way_for(l3: L3, line: int) -> int:
    return bits(line, l3.set_bits, TAG_BITS) << 1 | IS_HELD


@inlined
def _find(ways: int, wanted: int) -> int:
    """Return the shift of the way that holds it, or 64. The host could not predict a branch."""
    same = (ways | 0x0001_0001_0001_0001) ^ (wanted | IS_DIRTY) * 0x0001_0001_0001_0001
    first = (same & 0xFFFF == 0) * 64 + (same & 0xFFFF_0000 == 0) * 48
    return 64 - first - (same & 0xFFFF_0000_0000 == 0) * 32 - (same >> 48 == 0) * 16


@inlined
def holds(l3: L3, line: int) -> bool:
    return _find(l3.sets[line & l3.set_mask], _way_for(l3, line)) < 64


@inlined
def _line_in(l3: L3, way: int, index: int) -> int:
    return bits(way, 1, TAG_BITS) << l3.set_bits | index


@inlined
def use(l3: L3, line: int, is_write: int) -> int:
    """Make the line the newest of its set. Return a dirty one that this pushes out, or MISSING."""
    index, wanted = line & l3.set_mask, _way_for(l3, line)
    ways = l3.sets[index]
    found = _find(ways, wanted)
    shift = min(found, 64 - WAY_BITS)
    was_dirty = ways >> shift & IS_DIRTY
    older, newer = ways >> shift >> WAY_BITS << shift, bits(ways, 0, shift)
    l3.sets[index] = (older | newer) << WAY_BITS | wanted | is_write | was_dirty * (found < 64)
    return _line_in(l3, ways >> shift, index) if was_dirty and found == 64 else MISSING


@inlined
def _without(ways: int, shift: int) -> int:
    return ways >> shift >> WAY_BITS << shift | bits(ways, 0, shift)


@routine
def drop(l3: L3, line: int) -> bool:
    """Return whether the line was dirty."""
    ways = l3.sets[line & l3.set_mask]
    shift = _find(ways, _way_for(l3, line))
    if shift == 64:
        return False
    l3.sets[line & l3.set_mask] = _without(ways, shift)
    return ways >> shift & IS_DIRTY != 0


@routine
def _drop_run(l3: L3, first: int, end: int) -> None:
    for line in range(first, min(end, first + l3.set_mask + 1)):
        index = line & l3.set_mask
        ways = l3.sets[index]
        for shift in range(64 - WAY_BITS, -1, -WAY_BITS):
            place = bits(_line_in(l3, ways >> shift, index) - first, 0, l3.set_bits + TAG_BITS)
            ways = _without(ways, shift) if place < end - first else ways
        l3.sets[index] = ways


@routine
def _change(l3: L3, rows: Words, count: int) -> None:
    for row in range(0, 3 * count, 3):
        first, end, change = rows[row], rows[row + 1], rows[row + 2]
        if change == Change.DROP:
            _drop_run(l3, first, end)
        else:
            for line in range(max(first, end - (l3.set_mask + 1) * WAYS), end):
                use(l3, line, change)


class L3Tags:
    def __init__(self, config: Config) -> None:
        self._memory = reserve(size_of(L3) + bytes_of_tags(config), huge_pages=True)
        self._sets, self.state = self._memory[size_of(L3) :], L3(pointer_to(self._memory))
        self.state.sets, self.state.set_mask = (
            Words(pointer_to(self._sets)),
            len(self._sets) // WORD - 1,
        )
        self.state.set_bits = self.state.set_mask.bit_length()
        self._packed: bytes | None = b""  # what the sets hold, while that is known

    def load(self, packed: bytes) -> None:
        """Take what `pack` gave. No bytes stand for an empty L3."""
        if packed != self._packed:
            self._sets[:] = np.frombuffer(zstandard.decompress(packed), np.uint8) if packed else 0
        self._packed = None

    def change(self, runs: LineRuns) -> None:
        rows = np.ascontiguousarray(runs, np.int64)
        _change(self.state, Words(pointer_to(rows)), len(rows))

    def pack(self) -> bytes:
        self._packed = zstandard.compress(self._sets.data, 1)
        return self._packed
