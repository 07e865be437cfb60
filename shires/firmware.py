"""Stands in for the firmware: the state that a kernel starts in, its system calls, and its end."""

from enum import IntEnum

from memsys.access import Cause, Level
from memsys.addresses import DRAM_SHIFT, is_dram, shire_exists
from memsys.cache.l1 import flush_slot, reset_l1, slot_count
from memsys.cache.l2 import flush_bank
from memsys.lifecycle import evict_everything, reset_memory
from memsys.observation import FENCE, Observed, tell, tell_of_end
from memsys.ports import end_hart
from memsys.state import BANKS, EVERY_HART_MASK, HARTS_PER_SHIRE, POLLS, WAYS, Port, Wait
from memsys.transport.requests import await_writes, fence
from noc.native.primitives import bits, fill
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, offset_of, size_of
from shires.bodies import take_body
from shires.counters import read_uncounted
from shires.esrs import (
    DRAIN,
    DRAIN_OPCODE,
    EVERY_HOME,
    EVICT_L2,
    FLUSH_L2,
    OWN_SHIRE,
    read_in_shire,
    write_in_shire,
)
from shires.l1_control import (
    SETS,
    evict_both_l1s,
    lock_way,
    mode_of,
    push_way,
    push_ways,
    set_mode,
    unlock_way,
)
from shires.stacks import may_have_overflowed
from shires.state import (
    MINIONS_PER_SHIRE,
    NOBODY,
    SP,
    FloatNotes,
    HartState,
    L1Mode,
    Minion,
    ShireState,
)
from shires.tensor.issue import wait_for
from shires.tensor.queue import TensorEvent, land_everything
from shires.tensor.transfers import await_transfer

A0, A1 = 10, 11
FIRST_CACHE_CONTROL = 8 << 6
FAILURE = -1
HART_RESET_START = offset_of(HartState, "f")
HART_RESET_BYTES = size_of(HartState) - HART_RESET_START
SHIRE_RESET_START = offset_of(ShireState, "barriers")
SHIRE_RESET_BYTES = size_of(ShireState) - SHIRE_RESET_START
FLOAT_NOTES_BYTES = size_of(FloatNotes)
MINION_RESET_BYTES = offset_of(Minion, "scratchpad")
TENSOR_DATA_BYTES = offset_of(Minion, "to_store") - MINION_RESET_BYTES
STACK_TOP = 0x80_0580_0000  # unless the launch brings stacks of its own


class SystemCall(IntEnum):
    EVICT_WAYS = 1
    FLUSH_WAYS = 2
    LOCK_WAY = 3
    UNLOCK_WAY = 4
    INVALIDATE = 5
    EVICT_L1 = 6
    BANK_OPERATION = 7
    RETURN = 8
    SHIRE_COUNTER = 9
    MEMORY_COUNTER = 10
    EVICT_L1_AND_L2 = 11
    SET_L1_MODE = 301
    FLUSH_L3 = 302


# A mask of those that write back whatever lines a cache holds.
SWEEPS = sum(1 << each for each in SystemCall if each.name.startswith(("EVICT", "FLUSH_WAYS")))


class ReturnType(IntEnum):
    SUCCESS = 0
    SELF_ABORT = 1


class BankOperation(IntEnum):
    FLUSH_L2 = 2
    EVICT_L2 = 3
    FLUSH_L3 = 5
    EVICT_L3 = 6


@inlined
def _start_hart(shire: ShireState, index: int) -> None:
    hart, launch = shire.harts[index], shire.launch
    port = hart.port
    fill(hart.pointer + HART_RESET_START, 0, HART_RESET_BYTES)
    fill(port.polls.pointer, 0, POLLS * WORD)
    shire.memory.ports[index] = port.pointer
    hart.shire, hart.minion = shire, shire.minions[index >> 1]
    hart.id = shire.memory.index * HARTS_PER_SHIRE + index
    hart.stack.top = launch.stack_top - launch.stack_bytes * hart.id
    hart.x[SP] = hart.stack.top - 32
    hart.x[A0], hart.x[A1] = launch.arguments, launch.environment
    hart.masks = 0xFF
    port.memory, port.l1, port.index = shire.memory, port.own_l1, index
    port.pc, port.stack = launch.entry, 0
    port.waits_for, port.cause = Wait.NOTHING, Cause.NONE
    port.clock = port.is_spinning = port.store_homes = port.cache_op_homes = 0
    port.last_noop_atomic = port.replies_due = port.owes_fence = port.last_poll_pc = 0
    port.may_be_ahead = shire.link.span != 0
    port.kept_poll = port.polls_since_kept = port.l1_misses = 0
    reset_l1(port.own_l1, 2, False, shire.memory.is_observed != 0)
    if shire.memory.is_observed:
        fill(hart.float_notes.pointer, 0, FLOAT_NOTES_BYTES)


@routine
def start_kernel(shire: ShireState) -> None:
    memory, code = shire.memory, shire.code
    take_body(shire)
    fill(shire.pointer + SHIRE_RESET_START, 0, SHIRE_RESET_BYTES)
    reset_memory(memory)
    memory.code_start, memory.code_bytes, memory.is_code = code.start, code.nbytes, code.is_code
    for index in range(MINIONS_PER_SHIRE):
        minion = shire.minions[index]
        if minion.has_tensor_data:
            fill(minion.scratchpad.pointer, 0, TENSOR_DATA_BYTES)
        fill(minion.pointer, 0, MINION_RESET_BYTES)
        minion.cache_control = FIRST_CACHE_CONTROL | L1Mode.SCRATCHPAD
        minion.ready_from = minion.second_receiver = NOBODY
    for index in range(HARTS_PER_SHIRE):
        _start_hart(shire, index)
    memory.runnable = EVERY_HART_MASK
    shire.link.faults = 0


@routine
def end_kernel(shire: ShireState) -> None:
    shire.is_finished = True
    shire.link.has_lapses |= may_have_overflowed(shire)
    tell_of_end(shire.memory)
    # The firmware's stacks hold only dead frames now, and are cleared before the next launch.
    launch, index = shire.launch, shire.memory.index
    is_dead = launch.stack_top == STACK_TOP and not shire.link.faults  # a report reads the frames
    nbytes = HARTS_PER_SHIRE * launch.stack_bytes if is_dead else 0
    evict_everything(shire.memory, STACK_TOP + DRAM_SHIFT - (index + 1) * nbytes, nbytes)


@routine
def _displace_scratchpad_lines(port: Port) -> None:
    """The firmware's own accesses displace some of a returning hart's lines; nothing says which.

    Real kernels count on it for the last L2SCP lines that a hart has packed for its sibling.
    """
    for slot in range(slot_count(port.l1) if port.l1.dirty or port.l1.is_shared else 0):
        if not is_dram(port.l1.places[slot]):
            flush_slot(port, slot, False)


@routine
def _return(hart: HartState, value: int, return_type: int) -> None:
    land_everything(hart)
    await_transfer(hart)
    _displace_scratchpad_lines(hart.port)
    if return_type == ReturnType.SUCCESS:
        end_hart(hart.port, Cause.ERROR_RETURN if value < 0 else Cause.NONE, value)
    elif return_type == ReturnType.SELF_ABORT:
        end_hart(hart.port, Cause.SELF_ABORT, value)
    else:
        end_hart(hart.port, Cause.FAILING_RETURN_TYPE, return_type)


@routine
def _operate_on_bank(hart: HartState, shire: int, bank: int, operation: int) -> int:
    shire, bank = bits(shire, 0, 8), bits(bank, 0, 4)
    shire = hart.port.memory.index if shire == OWN_SHIRE else shire
    if operation == BankOperation.FLUSH_L3 or operation == BankOperation.EVICT_L3:
        return 0  # the L3 and DRAM are one memory here
    tell(hart.port, Observed.SWEPT, shire, 0, 0, 0)
    is_flush = operation == BankOperation.FLUSH_L2
    if not is_flush and operation != BankOperation.EVICT_L2 and operation != DRAIN_OPCODE:
        return FAILURE
    if not shire_exists(hart.port.memory.geometry, shire) or BANKS <= bank < 15:
        end_hart(hart.port, Cause.BUS_ERROR, shire)
    for each in range(BANKS):
        if bank != each and bank != 15:
            continue
        if operation == DRAIN_OPCODE:
            write_in_shire(hart, shire, DRAIN | each << 13, DRAIN_OPCODE << 8 | 1)
        else:
            write_in_shire(hart, shire, FLUSH_L2 if is_flush else EVICT_L2, each)
    read_in_shire(hart, shire, DRAIN)
    return 0


@routine
def _evict_l1(hart: HartState, uses_mask: bool, level: int) -> None:
    first_set = 12 if mode_of(hart) == L1Mode.SCRATCHPAD else 0
    for physical_set in range(first_set, SETS):
        if not uses_mask or hart.tensor_mask >> physical_set - first_set & 1:
            for way in range(WAYS):
                push_way(hart, physical_set, way, level, False)


@routine
def _set_l1_mode(hart: HartState, is_split: bool, has_scratchpad: bool) -> int:
    if has_scratchpad and not is_split:
        return FAILURE
    if is_split == (mode_of(hart) == L1Mode.SHARED):
        evict_both_l1s(hart)
        set_mode(hart, is_split | has_scratchpad << 1)
    return 0


@routine
def system_call(hart: HartState, number: int, first: int, second: int, third: int) -> int:
    port = hart.port
    tell(port, Observed.WAITED, 0, 0, 0, FENCE)  # a trap waits for the hart's stores
    if (number < 64 and SWEEPS >> number & 1) or number == SystemCall.SET_L1_MODE:
        tell(port, Observed.SWEPT, port.memory.index, 0, 0, 0)
    if number == SystemCall.RETURN:
        _return(hart, first, second)
    elif number == SystemCall.BANK_OPERATION:
        return _operate_on_bank(hart, first, second, third)
    elif number == SystemCall.SET_L1_MODE:
        return _set_l1_mode(hart, first != 0, second != 0)
    elif SystemCall.EVICT_WAYS <= number <= SystemCall.FLUSH_WAYS:
        push_ways(hart, first, number == SystemCall.FLUSH_WAYS)
    elif number == SystemCall.LOCK_WAY:
        lock_way(hart, first)
    elif number == SystemCall.UNLOCK_WAY:
        unlock_way(hart, first)
    elif number == SystemCall.EVICT_L1:
        _evict_l1(hart, first & 1 != 0, second & 3)
        wait_for(hart, TensorEvent.CACHE_OP)
        fence(port)
    elif number == SystemCall.EVICT_L1_AND_L2:
        _evict_l1(hart, False, Level.L2)
        flush_bank(port.memory, 0, 1, False)
        await_writes(port, EVERY_HOME)
    elif SystemCall.SHIRE_COUNTER <= number <= SystemCall.MEMORY_COUNTER:
        return read_uncounted(hart)
    elif number != SystemCall.INVALIDATE and number != SystemCall.FLUSH_L3:
        return FAILURE
    return 0
