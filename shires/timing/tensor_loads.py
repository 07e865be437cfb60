"""The time of tensor loads."""

from memsys.addresses import LINE
from memsys.ports import give_way
from memsys.timing.records import SLOTS_EACH, LineQueue, Trip
from memsys.timing.requester import depend_on, extend_event, first_free_slot, log, take_slot
from memsys.timing.shire_cache import at_bank, beyond_shire, read, set_of
from noc.native.primitives import bits, lowest_bit, prefetch
from noc.native.routines import inlined, routine, separate
from shires.state import HartState
from shires.tensor.queue import TensorEvent
from shires.tensor.rows import TRANSPOSE8, interleaved_lines, is_tenb, line_address
from shires.timing.accesses import line_of
from shires.timing.state import ShireTimer, timer_of
from shires.timing.units import enter_unit, rows_of


@inlined
def _shares_read(hart: HartState, control: int) -> bool:
    """In a cooperative load, the first minion of each neighbourhood reads for the rest."""
    first = lowest_bit(bits(hart.tensor_coop, 8, 8))
    return control >> 62 & 1 != 0 and hart.port.index >> 1 & 7 != first


@inlined
def _load_event(control: int, x31: int) -> int:
    return TensorEvent.TENB_LOAD if is_tenb(control) else TensorEvent.LOAD + (x31 & 1)


@separate
def _pause_load(hart: HartState, time: int) -> None:
    """Let others run in mid-load, so that minions which crowd one sub-bank share it evenly."""
    timer = timer_of(hart)
    timer.load_lead = time - timer.me.now
    give_way(hart.port)
    timer.load_lead = 0


@inlined
def _load_lines(hart: HartState, control: int, x31: int, lines: int, start: int) -> int:
    """Time the reads of some lines, and return when the last arrives."""
    timer = timer_of(hart)
    me, done = timer.me, start
    costs, is_shared = me.cache.costs, _shares_read(hart, control)
    queue = LineQueue.TENB if is_tenb(control) else LineQueue.LOAD
    event = _load_event(control, x31)
    while lines:
        line = line_of(hart, line_address(control) + lowest_bit(lines) * line_address(x31))
        lines &= lines - 1
        if line >= 0:
            prefetch(set_of(me.cache, line + 4 * line_address(x31) // LINE).pointer)
            slot = first_free_slot(me, queue, costs.tensor_lines_in_flight)
            time = max(start, me.slots[slot])
            if time > timer.me.deadline and ShireTimer(hart.shire.timer).splits_loads:
                _pause_load(hart, time)
            me.slots[slot] = time + costs.l2 if is_shared else read(me, line, time, slot, event)
            done = max(done, me.slots[slot])
    return done


@routine
def _load_arranged(hart: HartState, control: int, x31: int) -> int:
    """The lines pass through a small buffer in groups, and each group waits for the last."""
    timer, transform, rows = timer_of(hart), bits(control, 59, 3), rows_of(hart, control)
    costs, time = timer.me.cache.costs, max(timer.me.now, timer.admissions[LineQueue.LOAD])
    size, moves = interleaved_lines(transform), costs.tensor_interleave
    if transform >= TRANSPOSE8:
        size, moves, rows = 8 >> transform - TRANSPOSE8, costs.tensor_transpose, 0xFF
    for event in range(TensorEvent.LOAD, TensorEvent.LOAD + 2):
        depend_on(timer.me, event, time)
    while rows:
        group = (1 << size) - 1 << lowest_bit(rows) * size
        rows &= rows - 1
        time = _load_lines(hart, control, x31, group, time)
        depend_on(timer.me, _load_event(control, x31), time)
        time += moves
    for slot in range(LineQueue.LOAD * SLOTS_EACH, (LineQueue.LOAD + 1) * SLOTS_EACH):
        timer.me.slots[slot] = time
    return time


@routine
def time_load(hart: HartState, control: int, x31: int) -> None:
    me = timer_of(hart).me
    enter_unit(hart, LineQueue.TENB if is_tenb(control) else LineQueue.LOAD)
    if bits(control, 59, 3) and not is_tenb(control):
        done = _load_arranged(hart, control, x31)
    else:
        rows = rows_of(hart, bits(control, 0, 4) if is_tenb(control) else control)
        done = _load_lines(hart, control, x31, rows, me.now)
    extend_event(me, _load_event(control, x31), done)


@routine
def time_scratchpad_load(hart: HartState, control: int, x31: int) -> None:
    me, rows = timer_of(hart).me, rows_of(hart, control)
    costs, event = me.cache.costs, TensorEvent.SCRATCHPAD_LOAD + (x31 & 1)
    enter_unit(hart, LineQueue.BACKGROUND)
    while rows:
        line = line_of(hart, line_address(control) + lowest_bit(rows) * line_address(x31))
        rows &= rows - 1
        if line >= 0:
            slot = take_slot(me, LineQueue.BACKGROUND, costs.tensor_lines_in_flight)
            time = max(me.now, me.slots[slot])
            me.slots[slot] = at_bank(me, line, time) + costs.l2 + beyond_shire(me.cache, line)
            log(me, Trip.READ, slot, event, line, time, me.slots[slot])
            extend_event(me, event, me.slots[slot])
