"""Finds the misuse of float registers in a checked launch. Translated code keeps the notes."""

from enum import IntEnum

from memsys.observation import Observed, tell_aside
from memsys.ports import PC_MASK, site_of
from noc.native.primitives import bits, is_below, lowest_bit, scramble
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Words
from shires.isa.csrs import Csr
from shires.state import REGISTER_BYTES, REGISTERS, SP, HartState
from shires.tensor.issue import INT8, masked_rows
from shires.tensor.queue import EVENT_MASK, TensorEvent
from shires.tensor.rows import is_from_scratchpad, store_row_bytes
from shires.tensor.transfers import count_of, register_at

PC_SHIFT = 8
ALL_REGISTERS = (1 << REGISTERS) - 1
EVENTS = TensorEvent.QUANTISE + 1 - TensorEvent.MULTIPLY


class Note(IntEnum):
    """What is known of a register's value. The last two come with the pc of the scalar write."""

    SCALAR = 1  # which kind of instruction wrote it
    VECTOR = 2
    UNREAD = 4
    CLEARED = 1 << 60  # its upper lanes come from those that a scalar write cleared
    LOST = 1 << 61  # and that write dropped a vector's


class Reading(IntEnum):
    """How an instruction reads its registers."""

    SAVE = 0  # it puts them on the stack, whatever they hold
    MOVE = 1  # it takes lane 0 as it is
    SCALAR = 2
    VECTOR = 3
    VECTOR_STORE = 4  # which is how results leave the registers


class Misuse(IntEnum):
    # The first four are a use that comes before a wait, in the order of their events.
    UNAWAITED = 0
    OVERWRITTEN = EVENTS
    CLEARED_LANES = EVENTS + 1
    MASKED_STORE = EVENTS + 2


@separate
def report_misuse(hart: HartState, kind: int, register: int, earlier: int) -> None:
    """A hart tells of each instruction only once."""
    notes, bit = hart.float_notes, 1 << (scramble(hart.port.pc + hart.id) & 63)
    if not notes.reported & bit:
        notes.reported |= bit
        tell_aside(hart.port, Observed.MISUSE, register, earlier, 0, kind)


@routine
def report_lanes(hart: HartState, register: int, note: int, address: int) -> None:
    """A scalar may start a sum of lanes, which passes through the stack. A lost vector may not."""
    if note & Note.LOST or not is_below(address - hart.x[SP], hart.stack.top - hart.x[SP]):
        report_misuse(hart, Misuse.CLEARED_LANES, register, note >> PC_SHIFT & PC_MASK)


@inlined
def _raise_alarms(hart: HartState) -> None:
    notes = hart.float_notes
    notes.alarms = notes.lost_scalars | notes.lost_vectors
    for event in range(EVENTS):
        notes.alarms |= notes.written[event] | notes.lent[event]


@separate
def check_use(hart: HartState, read: int, written: int, reading: int) -> None:
    """The instruction uses a register that has an alarm. Both masks are of registers."""
    notes = hart.float_notes
    read = 0 if reading == Reading.SAVE else read
    for event in range(EVENTS):
        early = notes.written[event] & (read | written) | notes.lent[event] & written
        if early:
            report_misuse(hart, Misuse.UNAWAITED + event, lowest_bit(early), notes.sites[event])
    lost = 0 if reading == Reading.VECTOR_STORE else notes.lost_vectors
    if reading < Reading.VECTOR:
        lost |= notes.lost_scalars & ~(notes.may_be_results if reading == Reading.MOVE else 0)
    if read & lost:
        report_misuse(hart, Misuse.OVERWRITTEN, lowest_bit(read & lost), notes.overwritten_at)
    notes.lost_scalars &= ~(read | written)
    notes.lost_vectors &= ~(read | written)
    _raise_alarms(hart)


@inlined
def _tile(first: int, rows: int, mask: int, is_wide: int) -> int:
    registers = 0
    for row in range(rows):
        registers |= (mask >> row & 1) * (1 + 2 * is_wide) << 2 * row
    return (registers << first | registers >> REGISTERS - first) & ALL_REGISTERS


@inlined
def _run(first: int, count: int, step: int) -> int:
    registers = 0
    for n in range(count):
        registers |= 1 << (first + n * step & REGISTERS - 1)
    return registers


@inlined
def _is_zero(hart: HartState, register: int) -> bool:
    words = Words(register_at(hart, register))
    return not words[0] | words[1] | words[2] | words[3]


@routine
def _take_over(hart: HartState, read: int, written: int, site: int) -> None:
    """The tensor unit uses these registers. Note what a later instruction may yet expect there."""
    notes, registers = hart.float_notes, read | written
    while registers:
        register = lowest_bit(registers)
        note, bit = notes.registers[register], 1 << register
        registers &= registers - 1
        if read & bit and note & Note.LOST:
            report_lanes(hart, register, note, 0)
        if written & bit and note & Note.SCALAR:
            notes.lost_scalars, notes.overwritten_at = notes.lost_scalars | bit, site
        elif written & ~read & bit and note & Note.UNREAD and not _is_zero(hart, register):
            notes.lost_vectors, notes.overwritten_at = notes.lost_vectors | bit, site
        notes.registers[register] = Note.VECTOR if written & bit else note & ~Note.UNREAD


@routine
def _issue(hart: HartState, event: int, read: int, written: int) -> None:
    """Operations on registers end in order, so a wait for this one will do for those before."""
    notes, index = hart.float_notes, event - TensorEvent.MULTIPLY
    site = hart.port.pc if hart.port.memory.takes_census else site_of(hart.port)
    _take_over(hart, read, written, site)
    notes.written[index] |= written
    notes.lent[index] |= read
    notes.issued += 1
    notes.sites[index], notes.turns[index] = site, notes.issued


@routine
def _await(hart: HartState, turn: int) -> None:
    notes = hart.float_notes
    for event in range(EVENTS):
        if notes.turns[event] <= turn:
            notes.written[event] = notes.lent[event] = 0


@routine
def note_tensor_csr(hart: HartState, csr: int, control: int) -> None:
    """The hart is about to write a CSR that uses the float registers, or that waits."""
    notes, rows, columns = hart.float_notes, bits(control, 51, 4) + 1, bits(control, 55, 2) + 1
    if csr == Csr.TENSOR_WAIT:
        if not is_below((control & EVENT_MASK) - TensorEvent.MULTIPLY, EVENTS):
            return
        _await(hart, notes.turns[(control & EVENT_MASK) - TensorEvent.MULTIPLY])
    elif csr == Csr.TENSOR_FMA:
        is_int8 = bits(control, 1, 3) == INT8
        is_first = is_int8 or control & 1
        tile = _tile(0, rows, -1 if is_first else masked_rows(hart, control), columns > 2)
        tile = 0 if is_int8 and not bits(control, 23, 1) else tile
        _issue(hart, TensorEvent.MULTIPLY, 0 if is_first else tile, tile)
        notes.may_be_results = -1 if columns == 1 else 1
    elif csr == Csr.TENSOR_QUANT:
        tile = _tile(bits(control, 57, 5), rows, -1, columns > 2)
        _issue(hart, TensorEvent.QUANTISE, tile, tile)
    elif csr == Csr.TENSOR_STORE:
        count = rows * (store_row_bytes(control) + REGISTER_BYTES - 1 >> 5)
        stored = _run(bits(control, 57, 5), count, bits(control, 62, 2) + 1)
        _issue(hart, TensorEvent.STORE, 0 if is_from_scratchpad(control) else stored, 0)
    else:
        # A transfer holds up every use of the registers, and it may carry scalars.
        _await(hart, notes.issued)
        for n in range(min(count_of(control), REGISTERS)):
            notes.registers[bits(control, 57, 5) + n & REGISTERS - 1] = 0
    _raise_alarms(hart)
