"""The time of tensor waits, system calls and the kernel's end."""

from memsys.cache.l1 import slot_count
from memsys.state import HARTS_PER_SHIRE, WAYS
from memsys.timing.costs import CYCLE
from memsys.timing.records import FENCE, SLOTS_EACH, UNAWAITED, LineQueue, Spent, Trip
from memsys.timing.requester import SET_GROUPS, Requester, await_event, log, take_slot
from memsys.timing.shire_cache import leave_shire, take_used_group, write
from memsys.timing.tags import DIRTY, MISSING, NUMBER
from noc.native.routines import inlined, routine
from shires.firmware import SystemCall
from shires.state import HartState, ShireState
from shires.tensor.queue import EVENT_MASK, TensorEvent
from shires.timing.accesses import line_of
from shires.timing.state import ShireTimer, settle_time, timer_of, true_time


@routine
def time_wait(hart: HartState, value: int) -> None:
    event = value & EVENT_MASK
    is_arithmetic = event == TensorEvent.MULTIPLY or event == TensorEvent.QUANTISE
    other = Spent.BARRIER if event == TensorEvent.TRANSFER else Spent.L2
    await_event(timer_of(hart).me, event, Spent.TENSOR if is_arithmetic else other)


@routine
def time_cycle_count(hart: HartState) -> int:
    return hart.shire.launch.first_cycle + settle_time(hart) // CYCLE


@routine
def _evict_l1(hart: HartState) -> None:
    timer = timer_of(hart)
    for way in range(slot_count(hart.port.l1)):
        if timer.dirty[way]:
            write(timer.me, line_of(hart, timer.lines[way]), timer.me.now, UNAWAITED)
        timer.lines[way] = timer.dirty[way] = 0


@inlined
def _write_set_back(me: Requester, index: int, time: int) -> None:
    tags = me.cache.sets[index].tags
    for way in range(WAYS):
        if tags[way] & DIRTY:
            line, slot = tags[way] & NUMBER, take_slot(me, LineQueue.EVICTION, SLOTS_EACH)
            start = leave_shire(me, line, time, me.cache.costs.far_write)
            log(me, Trip.WRITE, slot, FENCE, line, start, start)
            me.events[FENCE] = max(me.events[FENCE], start)
        tags[way] = 0


@routine
def _write_l2_back(me: Requester, time: int) -> None:
    group = take_used_group(me.cache)
    while group != MISSING:
        for index in range(group, me.cache.set_mask + 1, SET_GROUPS):
            _write_set_back(me, index, time)
        group = take_used_group(me.cache)


@routine
def time_system_call(hart: HartState, number: int) -> None:
    """Time a system call. This runs ahead of the call itself."""
    me = timer_of(hart).me
    if (
        number == SystemCall.EVICT_L1
        or number == SystemCall.EVICT_L1_AND_L2
        or number == SystemCall.RETURN
    ):
        _evict_l1(hart)
    if number == SystemCall.EVICT_L1_AND_L2:
        _write_l2_back(me, me.now)
    await_event(me, FENCE, me.trip_cause)
    if number == SystemCall.RETURN:
        for event in range(TensorEvent.QUANTISE + 1):
            time_wait(hart, event)
    else:
        me.now += me.cache.costs.system_call
        settle_time(hart)


@routine
def end_time(clock: ShireTimer) -> int:
    """Return the true time of the shire's last hart."""
    end = 0
    for index in range(HARTS_PER_SHIRE):
        end = max(end, true_time(clock.timers[index]))
    return end


@routine
def time_kernel_end(shire: ShireState) -> None:
    """The firmware writes the L2 back once the last hart has returned."""
    timers, end = ShireTimer(shire.timer).timers, end_time(ShireTimer(shire.timer))
    _write_l2_back(timers[0].me, end - timers[0].me.lag)
