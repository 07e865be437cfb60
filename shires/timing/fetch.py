"""The time of instruction fetch. Translated code calls this for a line that its hart lacks.

Four minions share a microcache of 16 lines. Their harts mostly run the same code together, so here
each has its own, and waits for every miss as the first of them would.
"""

from memsys.timing.records import RESULT, SLOTS_EACH, LineQueue, Spent
from memsys.timing.requester import has_left_shire, stall
from memsys.timing.shire_cache import beyond_shire, read
from noc.native.primitives import bits
from noc.native.routines import inlined, separate
from shires.state import HartState
from shires.timing.accesses import line_of
from shires.timing.state import (
    CODE_LINES,
    FETCHED_PLACES,
    MICROCACHE_LINES,
    ShireTimer,
    Timer,
    timer_of,
)

FETCH_SLOT = LineQueue.BYPASS * SLOTS_EACH + 1


@inlined
def _enter_microcache(timer: Timer, number: int) -> None:
    oldest = timer.microcache[timer.fetches & MICROCACHE_LINES - 1]
    if timer.fetched[oldest & FETCHED_PLACES - 1] == oldest:
        timer.fetched[oldest & FETCHED_PLACES - 1] = 0
    timer.microcache[timer.fetches & MICROCACHE_LINES - 1] = number
    timer.fetched[number & FETCHED_PLACES - 1] = number
    timer.fetches += 1


@separate
def time_fetch(hart: HartState, pc: int) -> None:
    timer, shire, number = timer_of(hart), ShireTimer(hart.shire.timer), bits(pc, 6, 32)
    me, place = timer.me, number & CODE_LINES - 1
    _enter_microcache(timer, number)
    # The front end asks for this line when it is half way through the one before.
    done = (timer.last_fetch + me.now >> 1) + me.cache.costs.fetch
    if shire.code[place] != number:
        arrival = read(me, line_of(hart, pc), me.now, FETCH_SLOT, RESULT)
        has_left_shire(me, RESULT)
        shire.code[place], shire.code_times[place] = number, arrival + me.lag
        done = max(done, arrival)
    elif shire.code_times[place] - me.lag > done:
        # Harts take turns, so the one that brought it in may well have asked after this one.
        alone = me.now + me.cache.costs.l2 + beyond_shire(me.cache, line_of(hart, pc))
        done = max(done, min(shire.code_times[place] - me.lag, alone))
    stall(me, done, Spent.FETCH)
    timer.last_fetch = me.now
