"""Hazards on a minion's L1 scratchpad, and tensor operations that the chip gets wrong."""

from etdist.check.findings import earlier, report
from etdist.check.ordering import note_wait
from etdist.check.state import TENB_READ, Checker, Problem
from memsys.addresses import LINE
from memsys.cache.l2 import PIECE
from memsys.observation import Observation
from noc.native.primitives import bits, lowest_bit
from noc.native.routines import inlined, routine
from shires.isa.csrs import Csr
from shires.state import SCRATCHPAD_LINES
from shires.tensor.issue import (
    ALL_ROWS,
    FIRST_WITH_SCRATCHPAD,
    INT8,
    LAST_WITH_SCRATCHPAD,
    TRANSFORMS,
)
from shires.tensor.queue import TensorEvent
from shires.tensor.rows import is_from_scratchpad, is_tenb, store_row_bytes

# By transform, which of the address bits 5 and 4 pick a part of a line.
OFFSET_BITS = 0x02300230


@routine
def _lines(first: int, count: int, step: int, rows: int) -> int:
    lines = 0
    for n in range(count):
        lines |= (rows >> n & 1) << (first + n * step) % SCRATCHPAD_LINES
    return lines


@routine
def _use(checker: Checker, lines: int, event: int) -> None:
    """Operations on registers run one at a time, so only the last can still be reading."""
    agent = checker.actor
    for load in range(2):
        if lines & agent.loading[load]:
            line = lowest_bit(lines & agent.loading[load])
            first = earlier(checker, checker.now.hart, agent.load_pcs[line])
            report(checker, Problem.UNAWAITED_LOAD, line, first).needed = TensorEvent.LOAD + load
    agent.in_use, agent.user.pc, agent.user.event = lines, checker.now.pc, event


@inlined
def _check_alignment(checker: Checker, address: int, stray_bits: int, alignment: int) -> None:
    if stray_bits:
        report(checker, Problem.MISALIGNED, address, checker.now).needed = alignment


@routine
def _load(checker: Checker, control: int, x31: int, rows: int) -> None:
    agent, count = checker.actor, bits(control, 0, 4) + 1
    transform = 0 if is_tenb(control) else bits(control, 59, 3)
    offset_bits = bits(OFFSET_BITS, 4 * transform, 2) << 4
    alignment = 1 << lowest_bit(offset_bits | LINE)
    _check_alignment(
        checker, bits(control, 0, 48) & -PIECE, control & 0x30 & ~offset_bits, alignment
    )
    if count > 1 or transform:
        _check_alignment(checker, bits(x31, 0, 48) & -2, x31 & LINE - 2, -LINE)
    if is_tenb(control):
        note_wait(checker, TENB_READ)
        agent.tenb_pc = checker.now.pc
        return
    lines = _lines(bits(control, 53, 6), count, 1, rows)
    if lines & agent.in_use:
        first = earlier(checker, checker.now.hart, agent.user.pc)
        line = lowest_bit(lines & agent.in_use)
        report(checker, Problem.SCRATCHPAD_IN_USE, line, first).needed = agent.user.event
    agent.loading[~x31 & 1] &= ~lines
    agent.loading[x31 & 1] |= lines
    while lines:
        agent.load_pcs[lowest_bit(lines)] = checker.now.pc
        lines &= lines - 1


@inlined
def _check_rows(checker: Checker, control: int) -> None:
    """This is erratum 1.29, type D."""
    rows, is_streamed = bits(control, 51, 4) + 1, bits(control, 20, 1)
    accumulates = bits(control, 1, 3) != INT8 and bits(control, 47, 4)
    if accumulates and (rows == 4 or (rows < 4 and is_streamed)):
        report(checker, Problem.FEW_ROWS, rows, checker.now)


@routine
def check_tensor_op(checker: Checker, seen: Observation) -> None:
    csr, control, x31, lines = seen.copy, seen.detail, seen.place, 0
    checker.now.act = csr
    if csr == Csr.TENSOR_LOAD:
        _load(checker, control, x31, seen.mask)
    elif csr == Csr.TENSOR_LOAD_L2:
        checker.actor.scratchpad_load_event = TensorEvent.SCRATCHPAD_LOAD + (x31 & 1)
    elif csr == Csr.TENSOR_FMA:
        lines = _lines(bits(control, 4, 6), bits(control, 51, 4) + 1, 1, seen.mask)
        if not bits(control, 20, 1):
            note_wait(checker, TENB_READ)
            lines |= _lines(bits(control, 12, 6), bits(control, 47, 4) + 1, 1, ALL_ROWS)
        _use(checker, lines, TensorEvent.MULTIPLY)
        _check_rows(checker, control)
    elif csr == Csr.TENSOR_QUANT:
        count = 0
        for n in range(TRANSFORMS):
            if not bits(control, 4 * n, 4):
                break
            count += FIRST_WITH_SCRATCHPAD <= bits(control, 4 * n, 4) <= LAST_WITH_SCRATCHPAD
        _use(checker, _lines(bits(control, 45, 6), count, 1, ALL_ROWS), TensorEvent.QUANTISE)
    else:
        nbytes, count = store_row_bytes(control), bits(control, 51, 4) + 1
        _check_alignment(checker, bits(control, 0, 48) & -PIECE, control & nbytes - PIECE, nbytes)
        if count > 1:
            _check_alignment(checker, bits(x31, 0, 48) & -2, x31 & nbytes - 2, -nbytes)
        if is_from_scratchpad(control):
            lines = _lines(bits(control, 56, 6), count, bits(control, 62, 2) + 1, ALL_ROWS)
        _use(checker, lines, TensorEvent.STORE)


@routine
def note_tensor_wait(checker: Checker, event: int) -> None:
    agent = checker.actor
    if event == TensorEvent.MULTIPLY:
        note_wait(checker, TENB_READ)
    if event <= TensorEvent.LOAD + 1:
        agent.loading[event] = 0
    elif event == agent.user.event or event == TensorEvent.TRANSFER:
        agent.in_use = 0
        note_wait(checker, TENB_READ)
