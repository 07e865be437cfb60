"""The time of CSR accesses, system calls and the kernel's end."""

from memsys.cache.l1 import slot_count
from memsys.state import HARTS_PER_SHIRE, WAYS
from memsys.timing.costs import CYCLE
from memsys.timing.records import FENCE, SLOTS_EACH, UNAWAITED, LineQueue, Spent, Trip
from memsys.timing.requester import Requester, await_event, log, take_slot
from memsys.timing.shire_cache import at_bank, write
from memsys.timing.tags import DIRTY, NUMBER
from noc.native.primitives import bits
from noc.native.routines import routine
from shires.firmware import Call
from shires.isa.csrs import Csr
from shires.state import HartState, ShireState
from shires.tensor.queue import TensorEvent
from shires.timing.accesses import line_of
from shires.timing.cache_ops import time_cache_op
from shires.timing.state import ShireTimer, settle_time, timer_of, true_time
from shires.timing.sync import time_barrier, time_seeing_credits, time_taking_credit
from shires.timing.tensor_loads import time_load, time_scratchpad_load
from shires.timing.tensors import time_multiply, time_quantise, time_store


@routine
def _wait_for(me: Requester, event: int) -> None:
    is_arithmetic = event == TensorEvent.MULTIPLY or event == TensorEvent.QUANTISE
    await_event(me, event, Spent.TENSOR if is_arithmetic else Spent.L2)


@routine
def time_csr_read(hart: HartState, csr: int, value: int) -> int:
    """Follows the read. Returns what the instruction gets."""
    if csr == Csr.FCCNB:
        time_seeing_credits(hart, value)
        return value
    return hart.shire.launch.first_cycle + settle_time(hart) // CYCLE


@routine
def time_csr_write(hart: HartState, csr: int, value: int, x31: int, result: int) -> None:
    """Follows the write."""
    if csr == Csr.TENSOR_WAIT:
        _wait_for(timer_of(hart).me, value & 15)
    elif csr == Csr.TENSOR_LOAD:
        time_load(hart, value, x31)
    elif csr == Csr.TENSOR_FMA:
        time_multiply(hart, value)
    elif csr == Csr.TENSOR_STORE:
        time_store(hart, value, x31)
    elif csr == Csr.FLB:
        time_barrier(hart, bits(value, 0, 5), result != 0)
    elif csr == Csr.FCC:
        time_taking_credit(hart, value & 1)
    elif csr == Csr.EVICT_VA or csr == Csr.FLUSH_VA or csr == Csr.PREFETCH_VA:
        time_cache_op(hart, csr, value, x31)
    elif csr == Csr.TENSOR_LOAD_L2:
        time_scratchpad_load(hart, value, x31)
    elif csr == Csr.TENSOR_QUANT:
        time_quantise(hart, value)


@routine
def _evict_l1(hart: HartState) -> None:
    timer = timer_of(hart)
    for way in range(slot_count(hart.port.l1)):
        if timer.dirty[way]:
            write(timer.me, line_of(hart, timer.lines[way]), timer.me.now, UNAWAITED)
        timer.lines[way] = timer.dirty[way] = 0


@routine
def _write_l2_back(me: Requester, time: int) -> None:
    for index in range(me.cache.set_mask + 1):
        tags = me.cache.sets[index].tags
        for way in range(WAYS):
            if tags[way] & DIRTY:
                line, slot = tags[way] & NUMBER, take_slot(me, LineQueue.EVICTION, SLOTS_EACH)
                start = at_bank(me, line, time)
                log(me, Trip.WRITE, slot, FENCE, line, start, start)
                me.events[FENCE] = max(me.events[FENCE], start)
            tags[way] = 0


@routine
def time_system_call(hart: HartState, number: int) -> None:
    """Comes ahead of the call."""
    me = timer_of(hart).me
    if number == Call.EVICT_L1 or number == Call.EVICT_L1_AND_L2 or number == Call.RETURN:
        _evict_l1(hart)
    if number == Call.EVICT_L1_AND_L2:
        _write_l2_back(me, me.now)
    await_event(me, FENCE, Spent.L1_MISS)
    if number == Call.RETURN:
        for event in range(TensorEvent.QUANTISE + 1):
            _wait_for(me, event)
    else:
        me.now += me.cache.costs.system_call
        settle_time(hart)


@routine
def end_time(clock: ShireTimer) -> int:
    """The true time of the shire's last hart."""
    end = 0
    for index in range(HARTS_PER_SHIRE):
        end = max(end, true_time(clock.timers[index]))
    return end


@routine
def time_kernel_end(shire: ShireState) -> None:
    """The firmware writes the L2 back once the last hart has returned."""
    timers, end = ShireTimer(shire.timer).timers, end_time(ShireTimer(shire.timer))
    _write_l2_back(timers[0].me, end - timers[0].me.lag)
