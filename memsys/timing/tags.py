"""Which lines a cache holds, and since when."""

from typing import Annotated

from memsys.state import WAYS
from memsys.timing.records import LINE_BITS
from noc.native.primitives import bits
from noc.native.routines import inlined
from noc.native.structs import Struct, Words

# A tag is a line's number, these flags, and above them a stamp of its last use. An empty way is 0.
HELD = 1 << LINE_BITS
DIRTY = HELD << 1
NUMBER = HELD - 1
STAMP_SHIFT = 32
MISSING = -1


class TagSet(Struct):
    tags: Annotated[Words, WAYS]
    times: Annotated[Words, WAYS]  # of the fill, or of a later write that others may wait for


@inlined
def _holds(ways: TagSet, way: int, line: int) -> bool:
    return ways.tags[way] & HELD + NUMBER == line + HELD


@inlined
def way_of(ways: TagSet, line: int) -> int:
    """Without a branch, since the host could not predict it."""
    first_half = _holds(ways, 0, line) + _holds(ways, 1, line) * 2
    return first_half + _holds(ways, 2, line) * 3 + _holds(ways, 3, line) * 4 + MISSING


@inlined
def oldest(ways: TagSet) -> int:
    tags = ways.tags
    return min(min(tags[0] & -4, tags[1] & -4 | 1), min(tags[2] & -4 | 2, tags[3] | 3)) & 3


@inlined
def stamp(ways: TagSet, way: int, count: int) -> None:
    ways.tags[way] = bits(ways.tags[way], 0, STAMP_SHIFT) | bits(count, 0, 31) << STAMP_SHIFT


@inlined
def replace(ways: TagSet, way: int, line: int) -> int:
    """Returns the line that must be written back, or MISSING."""
    tag = ways.tags[way]
    ways.tags[way], ways.times[way] = line + HELD, 0
    return tag & NUMBER if tag & DIRTY else MISSING


@inlined
def enter(ways: TagSet, line: int, count: int) -> int:
    """The line's way, where what makes room does not matter."""
    way = way_of(ways, line)
    if way == MISSING:
        way = oldest(ways)
        replace(ways, way, line)
    stamp(ways, way, count)
    return way


@inlined
def clean(ways: TagSet, line: int, keeps_copy: bool) -> bool:
    """Whether the line was dirty."""
    way = way_of(ways, line)
    if way == MISSING:
        return False
    tag = ways.tags[way]
    ways.tags[way] = tag & ~DIRTY if keeps_copy else 0
    return tag & DIRTY != 0
