"""What the weave keeps of each shire, besides its queues. Times are true ones."""

from typing import Annotated

from memsys.state import WAYS
from memsys.timing.banks import SUB_BANKS
from memsys.timing.costs import CYCLE
from memsys.timing.records import TARGETS, is_in_dram
from noc.native.primitives import bits, prefetch
from noc.native.routines import inlined
from noc.native.structs import WORD, Struct, Words

L2_SET_BITS = 11
# An arrival is a time, above the high bits of a line's number and a bit for a follower's own read.
ARRIVAL_SHIFT = 20
# Atomics starve a home once they have kept one line busy for this long.
LONG_QUEUE, SHORT_BREAK = 1024 * CYCLE, 16 * CYCLE


class Home(Struct):
    hot_line: int  # atomics have kept it busy without a break between these times
    busy_since: int
    busy_until: int
    targets: Annotated[Words, TARGETS]  # when each line that several harts fill is free
    arrivals: Annotated[Words, WAYS << L2_SET_BITS]  # of the lines in its L2, by set and way


@inlined
def sub_bank_at_home(line: int) -> int:
    return bits(line, 5, 4) if is_in_dram(line) else line & SUB_BANKS - 1


@inlined
def _arrival_index(line: int, place: int) -> int:
    return bits(line, 0, L2_SET_BITS) * WAYS + place - 1


@inlined
def warm_arrival(home: Home, line: int) -> None:
    prefetch(home.arrivals.pointer + _arrival_index(line, 1) * WORD)


@inlined
def known_arrival(home: Home, line: int, place: int, is_follower: bool) -> int:
    """Return when the line reaches the L2, or 0 if this request has to fetch it.

    A follower that turns out to be first fetches it in place of the read that missed.
    """
    arrival = home.arrivals[_arrival_index(line, place)]
    is_known = bits(arrival, 1, ARRIVAL_SHIFT - 1) == line >> L2_SET_BITS
    return (arrival >> ARRIVAL_SHIFT) * (is_known & (is_follower | arrival & 1))


@inlined
def note_arrival(home: Home, line: int, place: int, time: int, is_follower: bool) -> None:
    known = line >> L2_SET_BITS << 1 | is_follower
    home.arrivals[_arrival_index(line, place)] = time << ARRIVAL_SHIFT | known


@inlined
def note_atomic(home: Home, line: int, time: int, done: int) -> bool:
    """Return whether the home is starved."""
    if time > home.busy_until + SHORT_BREAK:
        home.hot_line, home.busy_since, home.busy_until = line, time, time
    if line != home.hot_line or time < home.busy_since:
        return False
    home.busy_until = max(home.busy_until, done)
    return time - home.busy_since > LONG_QUEUE


@inlined
def fill_target(home: Home, target: int, done: int, latency: int) -> int:
    """Return when a fill ends that would otherwise end at `done`.

    A bank keeps the order of requests for one line, so each makes its whole trip after the one
    before.
    """
    home.targets[target] = max(done, home.targets[target] + latency)
    return home.targets[target]
