"""The time of tensor and cache operations. Each unit works on its own, in order."""

from memsys.access import Level
from memsys.addresses import LINE
from memsys.l1 import MISSING, find_slot, slot_count
from memsys.ports import give_way
from memsys.timing.calendar import book
from memsys.timing.costs import CYCLE
from memsys.timing.records import SLOTS_EACH, UNAWAITED, Queue, Spent, Trip, is_in_dram
from memsys.timing.requester import depend_on, extend_event, first_free_slot, log, stall, take_slot
from memsys.timing.shire_cache import (
    at_bank,
    beyond_shire,
    is_own_scratchpad,
    occupy_bank,
    push_out,
    read,
    set_of,
    write,
    write_home,
)
from memsys.timing.tags import clean
from noc.native.primitives import bits, lowest_bit, prefetch, signed
from noc.native.routines import inlined, routine, separate
from shires.isa.csrs import Csr
from shires.state import REGISTER_BYTES, REGISTERS, Hart
from shires.tensor.issue import INT8, TRANSFORMS
from shires.tensor.queue import Event
from shires.tensor.rows import (
    INTERLEAVE8,
    TRANSPOSE8,
    is_from_scratchpad,
    is_tenb,
    line_address,
    store_row_bytes,
)
from shires.timing.accesses import fill_l1, line_of
from shires.timing.state import (
    FIRST_FLOAT,
    NEIGHBOURHOOD,
    ShireTimer,
    Timer,
    note_in_flight,
    timer_of,
)


@inlined
def _rows(hart: Hart, control: int) -> int:
    return (hart.tensor_mask if control < 0 else -1) & (2 << bits(control, 0, 4)) - 1


@inlined
def _hold_floats(timer: Timer, until: int) -> None:
    for register in range(FIRST_FLOAT, FIRST_FLOAT + REGISTERS):
        timer.ready[register] = until


@inlined
def _enter_unit(hart: Hart, queue: int) -> None:
    """A unit holds two operations, so the hart waits for the last but one."""
    timer = timer_of(hart)
    stall(timer.me, timer.admissions[queue], Spent.L2)
    for slot in range(queue * SLOTS_EACH, (queue + 1) * SLOTS_EACH):
        timer.admissions[queue] = max(timer.admissions[queue], timer.me.slots[slot])


@inlined
def _shares_read(hart: Hart, control: int) -> bool:
    """In a cooperative load, the first minion of each neighbourhood reads for the rest."""
    first = lowest_bit(bits(hart.tensor_coop, 8, 8))
    return control >> 62 & 1 != 0 and hart.port.index >> 1 & 7 != first


@separate
def _pause_load(hart: Hart, time: int) -> None:
    """Minions that crowd one sub-bank share it evenly, and so stay in step."""
    timer = timer_of(hart)
    timer.load_lead = time - timer.me.now
    give_way(hart.port)
    timer.load_lead = 0


@inlined
def _load_lines(hart: Hart, control: int, x31: int, lines: int, start: int) -> int:
    """Returns when the last has come."""
    timer = timer_of(hart)
    me, done = timer.me, start
    costs, is_shared = me.cache.costs, _shares_read(hart, control)
    queue = Queue.TENB if is_tenb(control) else Queue.LOAD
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


@inlined
def _load_event(control: int, x31: int) -> int:
    return Event.TENB_LOAD if is_tenb(control) else Event.LOAD + (x31 & 1)


@routine
def _load_arranged(hart: Hart, control: int, x31: int) -> int:
    """The lines pass through a small buffer in groups, and each group waits for the last."""
    timer, transform, rows = timer_of(hart), bits(control, 59, 3), _rows(hart, control)
    costs, time = timer.me.cache.costs, max(timer.me.now, timer.admissions[Queue.LOAD])
    size, moves = 4 if transform == INTERLEAVE8 else 2, costs.tensor_interleave
    if transform >= TRANSPOSE8:
        size, moves, rows = 8 >> transform - TRANSPOSE8, costs.tensor_transpose, 0xFF
    for event in range(Event.LOAD, Event.LOAD + 2):
        depend_on(timer.me, event, time)
    while rows:
        group = (1 << size) - 1 << lowest_bit(rows) * size
        rows &= rows - 1
        time = _load_lines(hart, control, x31, group, time)
        depend_on(timer.me, _load_event(control, x31), time)
        time += moves
    for slot in range(Queue.LOAD * SLOTS_EACH, (Queue.LOAD + 1) * SLOTS_EACH):
        timer.me.slots[slot] = time
    return time


@routine
def time_load(hart: Hart, control: int, x31: int) -> None:
    me = timer_of(hart).me
    _enter_unit(hart, Queue.TENB if is_tenb(control) else Queue.LOAD)
    if bits(control, 59, 3) and not is_tenb(control):
        done = _load_arranged(hart, control, x31)
    else:
        rows = _rows(hart, bits(control, 0, 4) if is_tenb(control) else control)
        done = _load_lines(hart, control, x31, rows, me.now)
    extend_event(me, _load_event(control, x31), done)


@routine
def time_scratchpad_load(hart: Hart, control: int, x31: int) -> None:
    me, rows = timer_of(hart).me, _rows(hart, control)
    costs, event = me.cache.costs, Event.SCRATCHPAD_LOAD + (x31 & 1)
    _enter_unit(hart, Queue.BACKGROUND)
    while rows:
        line = line_of(hart, line_address(control) + lowest_bit(rows) * line_address(x31))
        rows &= rows - 1
        if line >= 0:
            slot = take_slot(me, Queue.BACKGROUND, costs.tensor_lines_in_flight)
            time = max(me.now, me.slots[slot])
            me.slots[slot] = at_bank(me, line, time) + costs.l2 + beyond_shire(me.cache, line)
            log(me, Trip.READ, slot, event, line, time, me.slots[slot])
            extend_event(me, event, me.slots[slot])


@inlined
def _occupy_multiplier(timer: Timer, event: int, duration: int) -> None:
    """The hart waits until the unit takes the operation, and then goes on."""
    me = timer.me
    stall(me, max(timer.multiplier_free, timer.ready[FIRST_FLOAT]), Spent.TENSOR)
    timer.multiplier_free = me.events[event] = me.now + duration


@routine
def time_multiply(hart: Hart, control: int) -> None:
    timer, is_int8 = timer_of(hart), bits(control, 1, 3) == INT8
    me, costs, b_lines = timer.me, timer.me.cache.costs, bits(control, 47, 4) + 1
    registers = (bits(control, 51, 4) + 1) * (1 if is_int8 else bits(control, 56, 1) + 1)
    # Each line of B adds to the sums of the one before.
    step = registers * CYCLE if is_int8 else max(registers * CYCLE, costs.float)
    duration = costs.tensor_start + b_lines * step
    if not bits(control, 20, 1):
        duration += costs.tensor_b_in_scratchpad + is_int8 * b_lines * costs.tensor_int8_b_line
    _occupy_multiplier(timer, Event.MULTIPLY, duration)
    if bits(control, 20, 1):
        done = max(timer.multiplier_free, me.events[Event.TENB_LOAD] + step)
        timer.multiplier_free = me.events[Event.MULTIPLY] = done
        depend_on(me, Event.TENB_LOAD, done - step)
    _hold_floats(timer, timer.multiplier_free)


@routine
def time_quantise(hart: Hart, control: int) -> None:
    timer, steps = timer_of(hart), 0
    costs, registers = timer.me.cache.costs, (bits(control, 51, 4) + 1) * (bits(control, 56, 1) + 1)
    while steps < TRANSFORMS and bits(control, 4 * steps, 4):
        steps += 1
    duration = costs.tensor_start + steps * max(registers * CYCLE, costs.float)
    _occupy_multiplier(timer, Event.QUANTISE, duration)
    _hold_floats(timer, timer.multiplier_free)


@routine
def time_store(hart: Hart, control: int, x31: int) -> None:
    timer, nbytes = timer_of(hart), store_row_bytes(control)
    me, cache = timer.me, timer.me.cache
    port = ShireTimer(hart.shire.timer).store_ports[me.index // 2 // NEIGHBOURHOOD]
    each = max(1, nbytes // REGISTER_BYTES) * cache.costs.tensor_store
    stall(me, timer.store_unit_free, Spent.L2)
    time = me.now
    if not is_from_scratchpad(control):
        for register in range(FIRST_FLOAT, FIRST_FLOAT + REGISTERS):
            time = max(time, timer.ready[register])
    for n in range(bits(control, 51, 4) + 1):
        address = (signed(control, 48) & -16) + n * (signed(x31, 48) & -16) & -nbytes
        line = line_of(hart, address)
        if line >= 0:
            time = book(port, time + me.lag, each) - me.lag
            occupy_bank(me, line, time, cache.costs.bank * nbytes // LINE)
            # The piece that ends a line is taken to complete it.
            if not is_own_scratchpad(cache, line) and not address + nbytes & LINE - 1:
                clean(set_of(cache, line), line, False)
                write_home(me, Trip.WRITE, line, time, UNAWAITED)
            time += each
    timer.store_unit_free, me.events[Event.STORE] = time, time + cache.costs.l2
    if not is_from_scratchpad(control):
        _hold_floats(timer, time)


@routine
def _push_down(hart: Hart, address: int, line: int, level: int, keeps_copy: bool) -> None:
    timer = timer_of(hart)
    me, costs = timer.me, timer.me.cache.costs
    slot = take_slot(me, Queue.EVICTION, 1)
    me.slots[slot] = done = time = max(me.now, me.slots[slot]) + costs.cache_op
    for way in range(slot_count(hart.port.l1)):
        if timer.lines[way] == address:
            if timer.dirty[way]:
                done = write(me, line, max(time, timer.arrivals[way]), Event.CACHE_OP)
            timer.dirty[way] = False
            timer.lines[way] = address if keeps_copy else 0
    if level >= Level.L3:
        done = max(done, at_bank(me, line, time) + costs.l2)
        push_out(me, line, done - costs.l2, keeps_copy, Event.CACHE_OP)
    if level == Level.MEMORY:
        write_home(me, Trip.TO_DRAM, line, time, Event.CACHE_OP)
    extend_event(me, Event.CACHE_OP, done)


@routine
def _prefetch(hart: Hart, address: int, line: int, level: int, event: int) -> None:
    timer, way = timer_of(hart), find_slot(hart.port.l1, address)
    me = timer.me
    slot = take_slot(me, Queue.BACKGROUND, me.cache.costs.tensor_lines_in_flight)
    time = max(me.now, me.slots[slot])
    if level == Level.L1:
        if way != MISSING and timer.lines[way] != address:
            extend_event(
                me, Event.CACHE_OP, fill_l1(hart, way, address, time, slot, Event.CACHE_OP)
            )
        return
    if level == Level.L2:
        me.slots[slot] = read(me, line, time, slot, event)
    else:
        me.slots[slot] = time + me.cache.costs.l2 + beyond_shire(me.cache, line)
        log(me, Trip.READ, slot, event, line, time, me.slots[slot])
    extend_event(me, event, me.slots[slot])


@routine
def time_cache_op(hart: Hart, csr: int, control: int, x31: int) -> None:
    level, rows = bits(control, 58, 2), _rows(hart, control)
    # A line that it evicts may be a flag, whose next read must wait for the writer.
    timer_of(hart).me.is_calm &= csr == Csr.PREFETCH_VA
    _enter_unit(hart, Queue.BACKGROUND if csr == Csr.PREFETCH_VA else Queue.EVICTION)
    while rows:
        address = line_address(control) + lowest_bit(rows) * line_address(x31)
        rows &= rows - 1
        line = line_of(hart, address)
        if line < 0 or (level >= Level.L3 and not is_in_dram(line)):
            return
        if csr == Csr.PREFETCH_VA and level != Level.MEMORY:
            _prefetch(hart, address, line, level, Event.PREFETCH + (x31 & 1))
        elif csr != Csr.PREFETCH_VA and level != Level.L1:
            _push_down(hart, address, line, level, csr == Csr.FLUSH_VA)
            note_in_flight(hart)
