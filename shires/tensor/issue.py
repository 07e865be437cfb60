"""Issuing a tensor or cache operation. Arithmetic on registers is done at once."""

from memsys.access import Cause, Level
from memsys.addresses import LINE, locate
from memsys.observation import Observed, tell, tell_of_cache_op
from memsys.ports import end_hart, give_way, note_poll
from memsys.state import TICKS
from memsys.transport.requests import await_cache_ops, await_writes
from noc.native.primitives import bits, copy
from noc.native.routines import external, inlined, routine
from shires.fpu.rounding import Rounding
from shires.isa.csrs import Csr
from shires.l1_control import mode_of
from shires.state import REGISTER_BYTES, SCRATCHPAD_LINES, HartState, L1Mode, TensorError
from shires.tensor.arithmetic.rows import IGNORE_FLAGS
from shires.tensor.queue import EVENT_MASK, TensorEvent, Unit, land_event, submit
from shires.tensor.rows import (
    is_from_scratchpad,
    is_tenb,
    land_cache_op,
    line_address,
    store_row_bytes,
)
from shires.tensor.transfers import await_transfer, count_of, register_at, start_transfer
from shires.tensor_errors import set_tensor_error

_multiply = external("tensor_multiply", 7)
_quantise = external("tensor_quantise", 4)

ALL_ROWS = 0xFFFF
FP32, FP16, INT8 = 0, 1, 3
SEND, RECEIVE, BROADCAST, REDUCE = range(4)
TRANSFORMS = 10
LAST_TRANSFORM = 10
FIRST_WITH_SCRATCHPAD, LAST_WITH_SCRATCHPAD = 4, 7
COMBINING_FUNCTIONS = 0b1_1101_1101
LAST_MINION = 34 * 32 - 1
LAST_LEVEL = 10
# For 1, 2, 3 and 4 cooperating minions, a nibble of the row sizes that they may store.
STORE_SHAPES = 0x103B
# What an operation is worth in instructions, so that turns and steps last about as long.
COST = 256


@inlined
def _begin(hart: HartState, csr: int, control: int, x31: int) -> None:
    tell(hart.port, Observed.TENSOR, x31, masked_rows(hart, control), csr, control)
    hart.minion.has_tensor_data = True
    hart.shire.work += COST
    if hart.port.limit:
        hart.port.limit = max(1, hart.port.limit - COST * TICKS)


@inlined
def masked_rows(hart: HartState, control: int) -> int:
    return hart.tensor_mask if control < 0 else ALL_ROWS


@inlined
def _has_scratchpad(hart: HartState) -> bool:
    if mode_of(hart) != L1Mode.SCRATCHPAD:
        set_tensor_error(hart, TensorError.NO_SCRATCHPAD, 0)
    return mode_of(hart) == L1Mode.SCRATCHPAD


@inlined
def _require_rounding_mode(hart: HartState) -> None:
    if hart.frm > Rounding.RMM:
        end_hart(hart.port, Cause.ILLEGAL, 0)


@inlined
def _mode(hart: HartState) -> int:
    return hart.frm if hart.shire.code.tracks_flags else hart.frm | IGNORE_FLAGS


@routine
def issue_load(hart: HartState, control: int, x31: int) -> None:
    _begin(hart, Csr.TENSOR_LOAD, control, x31)
    if not _has_scratchpad(hart):
        return
    if is_tenb(control):
        hart.minion.tenb_rows = bits(control, 0, 4) + 1
        submit(hart, Unit.TENB_LOAD, TensorEvent.TENB_LOAD, Csr.TENSOR_LOAD, control, x31, ALL_ROWS)
    elif 3 <= bits(control, 59, 3) <= 4:
        set_tensor_error(hart, TensorError.BAD_TRANSFORM, 0)
    else:
        event = TensorEvent.LOAD + (x31 & 1)
        submit(hart, Unit.LOAD, event, Csr.TENSOR_LOAD, control, x31, masked_rows(hart, control))


@routine
def issue_scratchpad_load(hart: HartState, control: int, x31: int) -> None:
    _begin(hart, Csr.TENSOR_LOAD_L2, control, x31)
    event, rows = TensorEvent.SCRATCHPAD_LOAD + (x31 & 1), masked_rows(hart, control)
    submit(hart, Unit.SCRATCHPAD_LOAD, event, Csr.TENSOR_LOAD_L2, control, x31, rows)


@routine
def issue_multiply(hart: HartState, control: int) -> None:
    minion, kind = hart.minion, bits(control, 1, 3)
    if kind == FP32:
        _require_rounding_mode(hart)
    elif kind != FP16 and kind != INT8:
        end_hart(hart.port, Cause.ILLEGAL, 0)
    _begin(hart, Csr.TENSOR_FMA, control, 0)
    await_transfer(hart)
    land_event(hart, TensorEvent.TENB_LOAD)
    is_paired = minion.tenb_rows == (bits(control, 47, 4) + 1) * bits(control, 20, 1)
    minion.tenb_rows = 0
    if not is_paired:
        set_tensor_error(hart, TensorError.UNPAIRED_TENB, 0)
    if _has_scratchpad(hart) and is_paired:
        hart.fflags |= _multiply(
            control,
            masked_rows(hart, control),
            min(hart.frm, Rounding.RMM),
            hart.shire.code.tracks_flags,
            hart.f.pointer,
            minion.tenc.pointer,
            minion.scratchpad.pointer,
        )


@routine
def issue_quantise(hart: HartState, control: int) -> None:
    _require_rounding_mode(hart)
    for n in range(TRANSFORMS):
        transform = bits(control, 4 * n, 4)
        if not transform:
            break
        if transform > LAST_TRANSFORM:
            end_hart(hart.port, Cause.NOT_MODELLED, control)
        if FIRST_WITH_SCRATCHPAD <= transform <= LAST_WITH_SCRATCHPAD and not _has_scratchpad(hart):
            return
    _begin(hart, Csr.TENSOR_QUANT, control, 0)
    await_transfer(hart)
    hart.fflags |= _quantise(control, _mode(hart), hart.f.pointer, hart.minion.scratchpad.pointer)


@routine
def issue_store(hart: HartState, control: int, x31: int) -> None:
    minion, step, nbytes = hart.minion, bits(control, 62, 2) + 1, store_row_bytes(control)
    if is_from_scratchpad(control):
        if not _has_scratchpad(hart):
            return
    elif not STORE_SHAPES >> 4 * bits(control, 49, 2) + bits(control, 55, 2) & 1:
        set_tensor_error(hart, TensorError.BAD_STORE, 0)
        return
    else:
        await_transfer(hart)
    _begin(hart, Csr.TENSOR_STORE, control, x31)
    land_event(hart, TensorEvent.STORE)
    register = bits(control, 57, 5)
    for n in range(bits(control, 51, 4) + 1):
        row = minion.to_store.pointer + n * LINE
        if is_from_scratchpad(control):
            line = (bits(control, 56, 6) + n * step) % SCRATCHPAD_LINES
            copy(row, minion.scratchpad.pointer + line * LINE, LINE)
        else:
            for offset in range(0, nbytes, REGISTER_BYTES):
                copy(row + offset, register_at(hart, register), REGISTER_BYTES)
                register += step
    submit(hart, Unit.STORE, TensorEvent.STORE, Csr.TENSOR_STORE, control, x31, ALL_ROWS)


@routine
def issue_transfer(hart: HartState, control: int) -> None:
    command, function, minion = control & 3, bits(control, 24, 4), hart.id >> 1
    partner, level, is_sending = bits(control, 3, 13), bits(control, 3, 4), command == SEND
    await_transfer(hart)
    if partner > LAST_MINION if command <= RECEIVE else level > LAST_LEVEL:
        set_tensor_error(hart, TensorError.BAD_TRANSFER, 0)
        return
    if command != SEND and function == 0:
        _require_rounding_mode(hart)
    if command >= BROADCAST:
        if bits(minion, 0, level):
            return
        partner, is_sending = minion ^ 1 << level, bits(minion, level, 1) == (command == REDUCE)
    if partner == minion or not (is_sending or COMBINING_FUNCTIONS >> function & 1):
        set_tensor_error(hart, TensorError.BAD_TRANSFER, 0)
    elif count_of(control):
        start_transfer(hart, control, partner, is_sending, _mode(hart))


@routine
def _tell_cache_op(hart: HartState, csr: int, control: int, x31: int, rows: int) -> None:
    memory = hart.port.memory
    for n in range(bits(control, 0, 4) + 1):
        address = line_address(control) + n * line_address(x31)
        place = locate(memory.geometry, memory.index, address)
        if place >= 0 and rows >> n & 1:
            tell_of_cache_op(hart.port, place, bits(control, 58, 2), csr == Csr.EVICT_VA)


@routine
def issue_cache_op(hart: HartState, csr: int, control: int, x31: int) -> None:
    level, rows = bits(control, 58, 2), masked_rows(hart, control)
    if csr != Csr.PREFETCH_VA:
        note_poll(hart.port, line_address(control))
    if level == (Level.MEMORY if csr == Csr.PREFETCH_VA else Level.L1):
        return
    if csr == Csr.PREFETCH_VA and level != Level.L1:
        submit(hart, Unit.PREFETCH, TensorEvent.PREFETCH + (x31 & 1), csr, control, x31, rows)
    else:
        if hart.port.memory.is_observed and csr != Csr.PREFETCH_VA:
            _tell_cache_op(hart, csr, control, x31, rows)
        submit(hart, Unit.CACHE, TensorEvent.CACHE_OP, csr, control, x31, rows)


@routine
def lock_lines(hart: HartState, csr: int, control: int, x31: int) -> None:
    land_event(hart, TensorEvent.CACHE_OP)
    land_cache_op(hart, csr, control, x31, masked_rows(hart, control))


@inlined
def _give_way_to_sibling(hart: HartState) -> None:
    """Real kernels count on a minion's harts staying about level, even if one of them spins."""
    shire, sibling = hart.shire, 1 << (hart.port.index ^ 1)
    if shire.spinners & sibling and shire.memory.changes != shire.changes_seen:
        shire.spinners &= ~sibling
        shire.memory.runnable |= sibling
    if shire.memory.runnable & sibling:
        give_way(hart.port)


@routine
def wait_for(hart: HartState, value: int) -> None:
    event = value & EVENT_MASK
    land_event(hart, event)
    if event == TensorEvent.CACHE_OP:
        await_cache_ops(hart.port)
    elif event == TensorEvent.TRANSFER:
        await_transfer(hart)
    elif event == TensorEvent.STORE or event >> 1 == TensorEvent.SCRATCHPAD_LOAD >> 1:
        # Their rows may have gone straight into the shire's own L2SCP.
        await_writes(hart.port, 1 << hart.port.memory.index)
    if event <= TensorEvent.QUANTISE:
        tell(hart.port, Observed.WAITED, 0, 0, 0, event)
    _give_way_to_sibling(hart)
