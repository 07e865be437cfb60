"""Which lines a cache holds, and since when. A set keeps its ways in order of use."""

from typing import Annotated

from memsys.state import WAYS
from noc.native.routines import inlined
from noc.native.structs import Struct, Words

# A tag is a line's number plus these. An empty way is 0.
HELD = 1 << 30
DIRTY = 1 << 31
NUMBER = HELD - 1
SPARE_SHIFT = 32  # the bits from here up are the cache's own
HIT = -1


class TagSet(Struct):
    tags: Annotated[Words, WAYS]
    times: Annotated[Words, WAYS]  # of the fill, or of a later write that others may wait for


@inlined
def way_of(ways: TagSet, line: int) -> int:
    """WAYS if it is not there."""
    for way in range(WAYS):
        if ways.tags[way] & HELD + NUMBER == line + HELD:
            return way
    return WAYS


@inlined
def use(ways: TagSet, line: int) -> int:
    """Put the line in way 0. Returns HIT, or the tag that made room."""
    tag, time = ways.tags[0], ways.times[0]
    if tag & HELD + NUMBER == line + HELD:
        return HIT
    for way in range(1, WAYS):
        tag, ways.tags[way] = ways.tags[way], tag
        time, ways.times[way] = ways.times[way], time
        if tag & HELD + NUMBER == line + HELD:
            ways.tags[0], ways.times[0] = tag, time
            return HIT
    ways.tags[0], ways.times[0] = line + HELD, 0
    return tag


@inlined
def is_dirty(tag: int) -> bool:
    return tag != HIT and tag & DIRTY != 0


@inlined
def clean(ways: TagSet, line: int, keeps_copy: bool) -> bool:
    """Whether the line was dirty."""
    way = way_of(ways, line)
    if way == WAYS:
        return False
    was_dirty = is_dirty(ways.tags[way])
    ways.tags[way] &= ~DIRTY
    if not keeps_copy:
        for later in range(way + 1, WAYS):
            ways.tags[later - 1], ways.times[later - 1] = ways.tags[later], ways.times[later]
        ways.tags[WAYS - 1] = 0
    return was_dirty
