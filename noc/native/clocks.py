"""The host's clocks. They decide which thread works, and never what a run does."""

import time

from noc.native.routines import external, routine
from noc.native.structs import Words

THREAD_CLOCK, WALL_CLOCK = time.CLOCK_THREAD_CPUTIME_ID, time.CLOCK_MONOTONIC
CALENDAR_CLOCK = time.CLOCK_REALTIME
SECOND = 1_000_000_000

_clock_gettime = external("clock_gettime", 2)


@routine
def read_clock(room: Words, clock: int) -> int:
    """Return nanoseconds. `room` is two words that no other thread uses."""
    _clock_gettime(clock, room.pointer)
    return room[0] * SECOND + room[1]
