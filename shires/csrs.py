"""What reading and writing each CSR does."""

from memsys.access import Cause
from memsys.observation import Observed, tell
from memsys.ports import end_hart, note_poll, park
from memsys.state import Wait
from noc.native.primitives import bits, signed
from noc.native.routines import inlined, routine, separate
from shires.counters import read_counter
from shires.isa.csrs import Csr
from shires.l1_control import write_cache_control
from shires.state import HartState
from shires.sync import join_barrier, take_credit
from shires.tensor.issue import (
    issue_cache_op,
    issue_load,
    issue_multiply,
    issue_quantise,
    issue_scratchpad_load,
    issue_store,
    issue_transfer,
    lock_lines,
    wait_for,
)

FLAG_BITS = 0x8000001F


@inlined
def is_for_hart_0(csr: int) -> bool:
    if Csr.TENSOR_REDUCE <= csr <= Csr.TENSOR_FMA:
        return True
    is_memory = csr == Csr.TENSOR_LOAD or csr == Csr.TENSOR_STORE
    return is_memory or csr == Csr.TENSOR_COOP or csr == Csr.TENSOR_QUANT


@inlined
def _reads_as_zero(csr: int) -> bool:
    is_cache_op = Csr.PREFETCH_VA <= csr <= Csr.UNLOCK_VA and csr & 31 == 31
    is_sync = Csr.FLB <= csr <= Csr.STALL or csr == Csr.TENSOR_WAIT
    return is_cache_op or is_sync or Csr.TENSOR_REDUCE <= csr <= Csr.TENSOR_QUANT


@inlined
def read_csr(hart: HartState, csr: int) -> int:
    if csr == Csr.TENSOR_MASK:
        return hart.tensor_mask
    if _reads_as_zero(csr):
        if hart.port.index & 1 and is_for_hart_0(csr):
            end_hart(hart.port, Cause.ILLEGAL, csr)
        return 0
    return _read_register(hart, csr)


@separate
def _read_register(hart: HartState, csr: int) -> int:
    if csr == Csr.HARTID or csr == Csr.MHARTID:
        return hart.id
    if csr == Csr.FFLAGS:
        return hart.fflags
    if csr == Csr.FRM:
        return hart.frm
    if csr == Csr.FCSR:
        return hart.fflags | hart.frm << 5
    if csr == Csr.TENSOR_ERROR:
        return hart.tensor_error
    if csr == Csr.UCACHE_CONTROL:
        return hart.minion.cache_control
    if csr == Csr.GSC_PROGRESS:
        return 0  # only a trap leaves a gather half done, and a trap ends the hart
    if csr == Csr.FCCNB:
        note_poll(hart.port, 0)
        tell(hart.port, Observed.COUNTED_CREDITS, 0, 0, 0, 0)
        return hart.credits[0] | hart.credits[1] << 16
    if Csr.VALIDATION0 <= csr <= Csr.VALIDATION3:
        return hart.validation[csr - Csr.VALIDATION0]
    if not Csr.HPMCOUNTER3 <= csr <= Csr.HPMCOUNTER8:
        end_hart(hart.port, Cause.ILLEGAL, csr)
    return read_counter(hart, csr)


@routine
def _mask_for_convolution(hart: HartState) -> None:
    size, control = hart.conv_size, hart.conv_control
    hart.tensor_mask = 0
    for n in range(16):
        row = signed(control >> 32, 16) + n * signed(size >> 56, 8)
        column = signed(control, 16) + n * signed(size >> 24, 8)
        if 0 <= row < bits(size, 32, 16) and 0 <= column < bits(size, 0, 16):
            hart.tensor_mask |= 1 << n


@separate
def _write_register(hart: HartState, csr: int, value: int) -> None:
    if csr == Csr.FFLAGS:
        hart.fflags = value & FLAG_BITS
    elif csr == Csr.FRM:
        hart.frm = value & 7
    elif csr == Csr.FCSR:
        hart.fflags, hart.frm = value & FLAG_BITS, bits(value, 5, 3)
    elif csr == Csr.TENSOR_MASK:
        hart.tensor_mask = value & 0xFFFF
    elif csr == Csr.TENSOR_ERROR:
        hart.tensor_error = value & 0x3FF
    elif csr == Csr.TENSOR_COOP:
        hart.tensor_coop = value & 0xFFF1F
    elif csr == Csr.TENSOR_CONV_SIZE:
        hart.conv_size = value
        _mask_for_convolution(hart)
    elif csr == Csr.TENSOR_CONV_CTRL:
        hart.conv_control = value
        _mask_for_convolution(hart)
    elif csr == Csr.UCACHE_CONTROL:
        write_cache_control(hart, value)
    elif csr == Csr.GSC_PROGRESS:
        if value & 7:
            end_hart(hart.port, Cause.NOT_MODELLED, csr)
    elif csr == Csr.STALL:
        park(hart.port, Wait.INTERRUPT, 0)
    elif not Csr.VALIDATION0 <= csr <= Csr.VALIDATION3:
        end_hart(hart.port, Cause.ILLEGAL, csr)
    elif csr != Csr.VALIDATION1:
        hart.validation[csr - Csr.VALIDATION0] = value


@routine
def write_csr(hart: HartState, csr: int, value: int, x31: int, old: int) -> int:
    """Follows `read_csr`, which gave `old`. Returns what the instruction's rd gets."""
    if csr == Csr.TENSOR_WAIT:
        wait_for(hart, value & 15)
    elif csr == Csr.TENSOR_LOAD:
        issue_load(hart, value, x31)
    elif csr == Csr.TENSOR_FMA:
        issue_multiply(hart, value)
    elif csr == Csr.TENSOR_STORE:
        issue_store(hart, value, x31)
    elif csr == Csr.FLB:
        return join_barrier(hart, value)
    elif csr == Csr.FCC:
        take_credit(hart, value & 1)
    elif csr == Csr.EVICT_VA or csr == Csr.FLUSH_VA or csr == Csr.PREFETCH_VA:
        issue_cache_op(hart, csr, value, x31)
    elif csr == Csr.TENSOR_LOAD_L2:
        issue_scratchpad_load(hart, value, x31)
    elif csr == Csr.TENSOR_QUANT:
        issue_quantise(hart, value)
    elif csr == Csr.TENSOR_REDUCE:
        issue_transfer(hart, value)
    elif csr == Csr.LOCK_VA or csr == Csr.UNLOCK_VA:
        lock_lines(hart, csr, value, x31)
    else:
        _write_register(hart, csr, value)
    return old
