"""The time of a write to a line on which harts spin. Their time stands still while they are parked.

The weave holds back a spinner in another shire, since it replays the write a round before the read.
"""

from memsys.ports import give_way
from memsys.storage.home import may_have_readers
from memsys.timing.costs import CYCLE
from memsys.timing.records import UNAWAITED, LineQueue, Spent, Trip
from memsys.timing.requester import log, stall, take_slot
from memsys.timing.shire_cache import is_own_scratchpad, push_out
from noc.native.primitives import lowest_bit
from noc.native.routines import inlined, separate
from shires.state import HartState
from shires.timing.state import (
    ShireTimer,
    likely_time,
    note_in_flight,
    settle_time,
    timer_of,
)

LANDING = 512 * CYCLE  # a write has reached the shire cache by then


@inlined
def note_look(hart: HartState, line: int) -> None:
    """Call this as a hart reads round its L1, or evicts. If it spins, this is the line."""
    ShireTimer(hart.shire.timer).last_looks[hart.port.index] = line


@separate
def fetch_afresh(hart: HartState, line: int) -> None:
    """Another spinner may have brought the line back, long before its true time."""
    timer = timer_of(hart)
    timer.evicted_line = 0
    push_out(timer.me, line, timer.me.now, False, UNAWAITED)


@inlined
def _looking_at(clock: ShireTimer, harts: int, line: int) -> int:
    found = 0
    while harts:
        found |= (clock.last_looks[lowest_bit(harts)] == line) << lowest_bit(harts)
        harts &= harts - 1
    return found


@separate
def _meet_spinners(hart: HartState, line: int) -> None:
    shire, clock = hart.shire, ShireTimer(hart.shire.timer)
    if not _looking_at(clock, (shire.spinners | shire.pollers) & ~(1 << hart.port.index), line):
        return
    time = settle_time(hart)
    timer_of(hart).must_be_first = True
    give_way(hart.port)
    clock.wakes_until = time + LANDING
    parked = _looking_at(clock, shire.spinners, line)
    while parked:
        timer = clock.timers[lowest_bit(parked)]
        parked &= parked - 1
        stall(timer.me, time - timer.me.lag, Spent.BARRIER)
        clock.likely_times[timer.me.index] = likely_time(timer)


@separate
def _tell_weave(hart: HartState, line: int) -> None:
    me = timer_of(hart).me
    if may_have_readers(hart.port.memory.home, line << 6):
        slot = take_slot(me, LineQueue.WRITE, me.cache.costs.writes_in_flight)
        log(me, Trip.SIGNAL, slot, UNAWAITED, line, me.now, me.now)
        note_in_flight(hart)


@inlined
def before_flag(hart: HartState, line: int) -> None:
    """Call this ahead of a write that others may wait for, so that none sees it too early."""
    if hart.shire.spinners | hart.shire.pollers:
        _meet_spinners(hart, line)
    if is_own_scratchpad(timer_of(hart).me.cache, line):
        _tell_weave(hart, line)
