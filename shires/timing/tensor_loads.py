"""The time of tensor loads."""

from memsys.addresses import LINE
from memsys.ports import give_way
from memsys.state import HARTS_PER_SHIRE, WAYS
from memsys.timing.costs import CYCLE
from memsys.timing.records import SLOTS_EACH, TARGETS, LineQueue, Trip
from memsys.timing.requester import depend_on, extend_event, first_free_slot, log, log_into
from memsys.timing.shire_cache import beyond_shire, leave_shire, read, set_of
from memsys.timing.tags import enter
from noc.native.primitives import bits, count_bits, lowest_bit, prefetch
from noc.native.routines import inlined, routine, separate
from shires.state import HartState
from shires.tensor.queue import TensorEvent
from shires.tensor.rows import TRANSPOSE8, first_target, interleaved_lines, is_tenb, line_address
from shires.timing.accesses import line_of
from shires.timing.pollers import await_pollers
from shires.timing.state import ShireTimer, timer_of, true_time
from shires.timing.units import enter_background, enter_unit, may_flood, rows_of, send_request

REQUEST_GAP = 2 * CYCLE  # a minion's port takes one request in every other cycle
MOST_ROWS = 16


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
    me, done, time = timer.me, start, start - REQUEST_GAP
    costs, is_shared = me.cache.costs, _shares_read(hart, control)
    queue = LineQueue.TENB if is_tenb(control) else LineQueue.LOAD
    event = _load_event(control, x31)
    while lines:
        line = line_of(hart, line_address(control) + lowest_bit(lines) * line_address(x31))
        lines &= lines - 1
        if line >= 0:
            prefetch(set_of(me.cache, line + 4 * line_address(x31) // LINE).pointer)
            await_pollers(hart, line)
            slot = first_free_slot(me, queue, costs.tensor_lines_in_flight)
            time = max(max(time + REQUEST_GAP, me.now), me.slots[slot])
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
        moves = costs.tensor_transpose - (MOST_ROWS - count_bits(rows)) * CYCLE
        size, rows = 8 >> transform - TRANSPOSE8, 0xFF
    for event in range(TensorEvent.LOAD, TensorEvent.LOAD + 2):
        depend_on(timer.me, event, time)
    while rows:
        group = (1 << size) - 1 << lowest_bit(rows) * size
        rows &= rows - 1
        time = _load_lines(hart, control, x31, group, time)
        depend_on(timer.me, _load_event(control, x31), time)
        time += max(0, moves)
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
    extend_event(me, _load_event(control, x31), done + me.cache.costs.tensor_trip)


@inlined
def _shared_target(hart: HartState, line: int) -> int:
    """Return a number for a line that another hart has filled since harts last met, or else -1."""
    timer, index, sets = timer_of(hart), line & TARGETS // WAYS - 1, TARGETS // WAYS
    ways, cache = ShireTimer(hart.shire.timer).targets[index], timer.me.cache
    way = enter(ways, line, cache.far_reads)
    if ways.times[way] <= max(0, cache.last_meeting):
        ways.times[way] = (true_time(timer) & -HARTS_PER_SHIRE) + HARTS_PER_SHIRE + timer.me.index
    return -1 if ways.times[way] & HARTS_PER_SHIRE - 1 == timer.me.index else way * sets + index


@routine
def time_scratchpad_load(hart: HartState, control: int, x31: int) -> None:
    me, rows = timer_of(hart).me, rows_of(hart, control)
    event, first = TensorEvent.SCRATCHPAD_LOAD + (x31 & 1), first_target(control)
    enter_background(hart)
    while rows:
        row, rows = lowest_bit(rows), rows & rows - 1
        line = line_of(hart, line_address(control) + row * line_address(x31))
        if line >= 0:
            slot, target = send_request(hart), _shared_target(hart, first + row)
            time, latency = me.slots[slot], me.cache.costs.l2 + beyond_shire(me.cache, line)
            if target < 0:
                done = leave_shire(me, line, time, 0) + latency
                log(me, Trip.READ, slot, event, line, time, done)
            else:
                # A flood reaches the bank in order, so only one instruction's lines get ahead.
                done, place = time + latency, row if may_flood(hart) else target
                log_into(me, place, Trip.FILL, slot, event, line, time, done)
            me.slots[slot], me.cache.far_reads = done, me.cache.far_reads + 1
            extend_event(me, event, done)
