"""The time of instruction fetch. Translated code tells of a line that is missing or watched.

Harts that run the same code do so together, so each waits for a miss as the first of them would.
"""

from memsys.timing.records import RESULT, SLOTS_EACH, LineQueue, Spent
from memsys.timing.requester import has_left_shire, stall
from memsys.timing.shire_cache import beyond_shire, read
from noc.native.primitives import bits
from noc.native.routines import inlined, separate
from shires.state import HartState
from shires.timing.accesses import line_of
from shires.timing.microcache import (
    THRASHING,
    count_entry,
    enter,
    excess_of,
    holds,
    mark,
    microcache_of,
)
from shires.timing.state import CODE_LINES, ShireTimer, timer_of

FETCH_SLOT = LineQueue.BYPASS * SLOTS_EACH + 1


@inlined
def _miss(hart: HartState, pc: int, excess: int) -> None:
    timer, shire, number = timer_of(hart), ShireTimer(hart.shire.timer), bits(pc, 6, 32)
    me, place = timer.me, number & CODE_LINES - 1
    # The front end asks for this line when it is half way through the one before.
    done = (timer.last_fetch + me.now >> 1) + me.cache.costs.fetch
    # The microcache has one miss in flight, so streams take turns.
    turns = microcache_of(shire, timer).streams * me.cache.costs.fetch_turn
    done = me.now + (max(done, timer.last_fetch + turns) - me.now) * excess // THRASHING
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


@separate
def time_fetch(hart: HartState, pc: int) -> None:
    timer, shire, number = timer_of(hart), ShireTimer(hart.shire.timer), bits(pc, 6, 32)
    is_new_line, excess = pc >> 6 != timer.last_entry >> 6, excess_of(shire, timer, number)
    if is_new_line or pc <= timer.last_entry:
        count_entry(shire, timer, number)
    timer.last_entry, is_held = pc, holds(timer, number)
    if not is_held:
        enter(timer, number)
    mark(shire, timer, number)
    if not is_held or (excess and is_new_line):
        _miss(hart, pc, excess if is_held else THRASHING)
