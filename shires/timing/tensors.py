"""The time of tensor operations that use the vector unit."""

from memsys.addresses import LINE
from memsys.timing.calendar import book
from memsys.timing.costs import CYCLE
from memsys.timing.records import UNAWAITED, Spent, Trip
from memsys.timing.requester import depend_on, stall
from memsys.timing.shire_cache import is_own_scratchpad, occupy_bank, set_of, write_home
from memsys.timing.tags import clean
from noc.native.primitives import bits, signed
from noc.native.routines import inlined, routine
from shires.state import REGISTER_BYTES, REGISTERS, HartState
from shires.tensor.issue import INT8, TRANSFORMS
from shires.tensor.queue import TensorEvent
from shires.tensor.rows import is_from_scratchpad, store_row_bytes
from shires.timing.accesses import line_of
from shires.timing.state import FIRST_FLOAT, NEIGHBOURHOOD, ShireTimer, Timer, timer_of

IN_STEP = 256 * CYCLE
MOST_B_LINES = 16
ROWS_IN_FLIGHT = 8  # of a store


@inlined
def _hold_floats(timer: Timer, until: int) -> None:
    for register in range(FIRST_FLOAT, FIRST_FLOAT + REGISTERS):
        timer.ready[register] = max(timer.ready[register], until)


@inlined
def _hold_vector_unit(hart: HartState, until: int) -> None:
    """Keep the vector unit busy. That delays the sibling too, unless it is far behind in time."""
    timer, sibling = timer_of(hart), ShireTimer(hart.shire.timer).timers[hart.port.index ^ 1]
    _hold_floats(timer, until)
    shift = timer.me.lag - sibling.me.lag
    if timer.me.now + shift - max(sibling.me.now, sibling.ready[FIRST_FLOAT]) < IN_STEP:
        _hold_floats(sibling, until + shift)


@inlined
def _occupy_multiplier(timer: Timer, event: int, duration: int) -> None:
    """The hart waits until the unit takes the operation, and then goes on."""
    me = timer.me
    stall(me, max(timer.multiplier_free, timer.ready[FIRST_FLOAT]), Spent.TENSOR)
    timer.multiplier_free = me.events[event] = me.now + duration
    timer.multiplying += duration


@routine
def time_multiply(hart: HartState, control: int) -> None:
    timer, is_int8 = timer_of(hart), bits(control, 1, 3) == INT8
    me, costs, b_lines = timer.me, timer.me.cache.costs, bits(control, 47, 4) + 1
    # A row takes as long however few columns it has.
    registers = (bits(control, 51, 4) + 1) * (1 if is_int8 else 2)
    # Each line of B adds to the sums of the one before.
    step = registers * CYCLE if is_int8 else max(registers * CYCLE, costs.float)
    reading_b = costs.tensor_b_in_scratchpad // MOST_B_LINES + is_int8 * costs.tensor_int8_b_line
    duration = costs.tensor_start + b_lines * (step + reading_b * (1 - bits(control, 20, 1)))
    _occupy_multiplier(timer, TensorEvent.MULTIPLY, duration)
    if bits(control, 20, 1):
        done = max(timer.multiplier_free, me.events[TensorEvent.TENB_LOAD] + step)
        timer.multiplier_free = me.events[TensorEvent.MULTIPLY] = done
        depend_on(me, TensorEvent.TENB_LOAD, done - step)
    _hold_vector_unit(hart, timer.multiplier_free)


@routine
def time_quantise(hart: HartState, control: int) -> None:
    timer, steps = timer_of(hart), 0
    costs, registers = timer.me.cache.costs, (bits(control, 51, 4) + 1) * (bits(control, 56, 1) + 1)
    while steps < TRANSFORMS and bits(control, 4 * steps, 4):
        steps += 1
    duration = costs.tensor_start + steps * max(registers * CYCLE, costs.float)
    _occupy_multiplier(timer, TensorEvent.QUANTISE, duration)
    _hold_vector_unit(hart, timer.multiplier_free)


@routine
def time_store(hart: HartState, control: int, x31: int) -> None:
    timer, nbytes = timer_of(hart), store_row_bytes(control)
    me, cache = timer.me, timer.me.cache
    port = ShireTimer(hart.shire.timer).store_ports[me.index // 2 // NEIGHBOURHOOD]
    registers, costs = max(1, nbytes // REGISTER_BYTES), cache.costs
    stall(me, me.events[TensorEvent.STORE], Spent.L2)
    time, trip = me.now, costs.l2 + costs.tensor_trip
    if not is_from_scratchpad(control):
        for register in range(FIRST_FLOAT, FIRST_FLOAT + REGISTERS):
            time = max(time, timer.ready[register])
    first = time = time + costs.tensor_start
    for n in range(bits(control, 51, 4) + 1):
        time = max(time, (first + trip) * (n == ROWS_IN_FLIGHT))
        address = (signed(control, 48) & -16) + n * (signed(x31, 48) & -16) & -nbytes
        line = line_of(hart, address)
        if line >= 0:
            is_own = is_own_scratchpad(cache, line)
            at_bank = occupy_bank(me, line, time, costs.bank_write if is_own else costs.bank)
            time = max(at_bank, book(port, time + me.lag, registers * costs.store_port) - me.lag)
            # The piece that ends a line is taken to complete it.
            if not is_own and not address + nbytes & LINE - 1:
                clean(set_of(cache, line), line, False)
                time = write_home(me, Trip.WRITE, line, time, UNAWAITED)
            time += registers * costs.tensor_store
    me.events[TensorEvent.STORE] = time + trip
    if not is_from_scratchpad(control):
        timer.last_row = time
        _hold_floats(timer, time)
