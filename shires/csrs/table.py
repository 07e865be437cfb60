"""The CSR table: who may use each register, what reading and writing it do, and how long they take.

A row names routines, which translated code calls directly. A routine takes the hart, and then
any of these by name:

- `csr`, the register's number;
- `value`, the word that is written or was read, also called `control` if it starts an operation;
- `x31`, which holds the second half of such a command;
- `result`, for `time_write`: what rd gets.

A write follows a read, and rd gets the value read unless `write` or `time_read` returns another.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from shires import counters, l1_control, sync
from shires.csrs import registers
from shires.isa.csrs import Csr
from shires.tensor import issue
from shires.timing import cache_ops, system, tensor_loads, tensors
from shires.timing import sync as timed_sync
from shires.timing.state import settle_time

CsrRoutine = Callable[..., Any]


class CsrRule(NamedTuple):
    read: CsrRoutine = registers.read_zero
    write: CsrRoutine = registers.refuse
    is_for_hart_0: bool = False  # the second hart of a minion traps on it
    uses_floats: bool = False  # a write reads or writes the float registers
    sets_rounding: bool = False  # a write may change the mode that code was translated for
    # The rest matters in timed runs only.
    time_read: CsrRoutine | None = None  # called after the read
    time_before_write: CsrRoutine | None = None
    time_write: CsrRoutine | None = None  # called after the write
    may_end_turn: bool = False  # before a write, so that what others do earlier comes first


_ILLEGAL = CsrRule(read=registers.refuse)
_CACHE_OP = CsrRule(write=issue.issue_cache_op, time_write=cache_ops.time_cache_op)
_EVICT = _CACHE_OP._replace(time_before_write=cache_ops.time_before_evict)
_VALIDATION = CsrRule(registers.read_validation, registers.write_validation)

CSRS: dict[int | None, CsrRule] = {
    Csr.FFLAGS: CsrRule(registers.read_fflags, registers.write_fflags),
    Csr.FRM: CsrRule(registers.read_frm, registers.write_frm, sets_rounding=True),
    Csr.FCSR: CsrRule(registers.read_fcsr, registers.write_fcsr, sets_rounding=True),
    Csr.HARTID: CsrRule(registers.read_hart_id),
    Csr.MHARTID: CsrRule(registers.read_hart_id),
    # The tensor unit.
    Csr.TENSOR_LOAD: CsrRule(
        write=issue.issue_load,
        is_for_hart_0=True,
        time_write=tensor_loads.time_load,
        may_end_turn=True,
    ),
    Csr.TENSOR_LOAD_L2: CsrRule(
        write=issue.issue_scratchpad_load, time_write=tensor_loads.time_scratchpad_load
    ),
    Csr.TENSOR_FMA: CsrRule(
        write=issue.issue_multiply,
        is_for_hart_0=True,
        uses_floats=True,
        time_write=tensors.time_multiply,
        may_end_turn=True,
    ),
    Csr.TENSOR_QUANT: CsrRule(
        write=issue.issue_quantise,
        is_for_hart_0=True,
        uses_floats=True,
        time_write=tensors.time_quantise,
    ),
    Csr.TENSOR_STORE: CsrRule(
        write=issue.issue_store, is_for_hart_0=True, uses_floats=True, time_write=tensors.time_store
    ),
    Csr.TENSOR_REDUCE: CsrRule(write=issue.issue_transfer, is_for_hart_0=True, uses_floats=True),
    Csr.TENSOR_WAIT: CsrRule(write=issue.wait_for, time_write=system.time_wait),
    Csr.TENSOR_MASK: CsrRule(registers.read_tensor_mask, registers.write_tensor_mask),
    Csr.TENSOR_ERROR: CsrRule(registers.read_tensor_error, registers.write_tensor_error),
    Csr.TENSOR_COOP: CsrRule(write=registers.write_tensor_coop, is_for_hart_0=True),
    Csr.TENSOR_CONV_SIZE: CsrRule(write=registers.write_conv_size),
    Csr.TENSOR_CONV_CTRL: CsrRule(write=registers.write_conv_control),
    # Caches.
    Csr.UCACHE_CONTROL: CsrRule(registers.read_cache_control, l1_control.write_cache_control),
    Csr.PREFETCH_VA: _CACHE_OP,
    Csr.EVICT_VA: _EVICT,
    Csr.FLUSH_VA: _EVICT,
    Csr.LOCK_VA: CsrRule(write=issue.lock_lines),
    Csr.UNLOCK_VA: CsrRule(write=issue.lock_lines),
    # Barriers and credits.
    Csr.FLB: CsrRule(
        write=sync.join_barrier, time_before_write=settle_time, time_write=timed_sync.time_barrier
    ),
    Csr.FCC: CsrRule(write=sync.take_credit, time_write=timed_sync.time_taking_credit),
    Csr.FCCNB: CsrRule(sync.read_credits, time_read=timed_sync.time_seeing_credits),
    Csr.STALL: CsrRule(write=sync.await_interrupt),
    # Performance counters.
    Csr.HPMCOUNTER3: CsrRule(counters.read_cycles, time_read=system.time_cycle_count),
    Csr.HPMCOUNTER4: CsrRule(counters.read_retired),
    Csr.HPMCOUNTER5: CsrRule(counters.read_retired),
    Csr.HPMCOUNTER6: CsrRule(counters.read_l1_misses),
    Csr.HPMCOUNTER7: CsrRule(counters.read_uncounted),
    Csr.HPMCOUNTER8: CsrRule(counters.read_uncounted),
    # Others.
    Csr.GSC_PROGRESS: CsrRule(write=registers.write_gather_progress),
    Csr.VALIDATION0: _VALIDATION,
    Csr.VALIDATION1: CsrRule(write=registers.ignore_write),
    Csr.VALIDATION2: _VALIDATION,
    Csr.VALIDATION3: _VALIDATION,
}


# An access to any other register has the hart's pipeline to itself.
PIPELINED = {
    Csr.EVICT_VA,
    Csr.FLUSH_VA,
    Csr.LOCK_VA,
    Csr.UNLOCK_VA,
    Csr.PREFETCH_VA,
    Csr.TENSOR_LOAD,
    Csr.TENSOR_FMA,
    Csr.TENSOR_QUANT,
    Csr.TENSOR_REDUCE,
    Csr.TENSOR_STORE,
    Csr.TENSOR_CONV_CTRL,
    Csr.TENSOR_WAIT,
    Csr.TENSOR_COOP,
    Csr.FLB,
    Csr.FCC,
}


def rule_of(csr: int | None) -> CsrRule:
    """Any use of a number that has no row, such as a message port's, is an illegal instruction."""
    return CSRS.get(csr, _ILLEGAL)
