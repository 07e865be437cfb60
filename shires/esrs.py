"""The system registers (ESRs) that user mode may use, of this shire and of others."""

from memsys.access import Cause
from memsys.addresses import shire_exists
from memsys.cache.l2 import drain_bank, flush_bank
from memsys.observation import Observed, tell
from memsys.ports import end_hart, note_poll
from memsys.state import BANKS
from memsys.transport.requests import (
    await_notices,
    await_replies,
    await_writes,
    order_signal,
    release_delayed,
)
from noc.messages import MAX_SHIRES, NODES, Kind, Message, kind_of, send, source_of, tag_of
from noc.native.primitives import bits
from noc.native.routines import inlined, routine, separate
from noc.native.structs import WORD
from shires.state import BARRIERS, HartState, ShireState
from shires.sync import give_credits, set_barrier
from shires.timing.billing import note_credits
from shires.timing.sync import time_giving_credits, time_register_access

OWN_SHIRE = 0xFF
CREDITS = 0x3400C0
BARRIER_COUNTS = 0x340100
CODE_PREFETCH = 0x3402F8
DRAIN = 0x300100  # plus the bank times 0x2000
BANK_BITS = 15 << 13  # all ones stands for every bank
BROADCAST_DATA = 0x1_3FF5_FFF0
BROADCAST = BROADCAST_DATA + WORD
# These two are ours. The firmware's bank operations travel as writes of the bank's number to them.
FLUSH_L2 = 1 << 22
EVICT_L2 = FLUSH_L2 + WORD

DRAIN_OPCODE = 10
DRAIN_IDLE = 4 << 24
EVERY_HOME = (1 << NODES) - 1


@inlined
def _is_drain(offset: int) -> bool:
    bank = bits(offset, 13, 4)
    return offset & ~BANK_BITS == DRAIN and (bank < BANKS or bank == 15)


@inlined
def _is_barrier(offset: int) -> bool:
    return BARRIER_COUNTS <= offset < BARRIER_COUNTS + BARRIERS * WORD


@inlined
def _is_credit(offset: int) -> bool:
    return CREDITS <= offset < CREDITS + 4 * WORD


@inlined
def is_message_port(address: int) -> bool:
    return bits(address, 20, 2) == 0 and 0x800 <= bits(address, 0, 12) < 0x900


@routine
def _require_modelled(hart: HartState, address: int, offset: int) -> None:
    if _is_credit(offset) or _is_barrier(offset) or _is_drain(offset) or offset == CODE_PREFETCH:
        return
    is_redirect = offset == 0x340080 or offset & ~0xF0000 == 0x100040
    exists = is_redirect or is_message_port(offset)
    end_hart(hart.port, Cause.NOT_MODELLED if exists else Cause.BUS_ERROR, address)


@routine
def _target_shire(hart: HartState, address: int, cause: int) -> int:
    if address & WORD - 1 or bits(address, 30, 2):
        end_hart(hart.port, cause, address)
    shire = bits(address, 22, 8)
    if shire == OWN_SHIRE:
        return hart.port.memory.index
    if not shire_exists(hart.port.memory.geometry, shire):
        end_hart(hart.port, Cause.BUS_ERROR, address)
    return shire


@routine
def _apply_write(shire: ShireState, offset: int, value: int) -> None:
    if _is_barrier(offset):
        set_barrier(shire, offset - BARRIER_COUNTS >> 3, value)
    elif shire.is_finished:
        return
    elif _is_credit(offset):
        give_credits(shire, bits(offset, 4, 1), bits(offset, 3, 1), value)
    elif offset >= FLUSH_L2:
        flush_bank(shire.memory, value, BANKS, offset == FLUSH_L2)
    elif _is_drain(offset) and value & 1 and bits(value, 8, 4) == DRAIN_OPCODE:
        for bank in range(BANKS):
            if bits(offset, 13, 4) == bank or offset & BANK_BITS == BANK_BITS:
                drain_bank(shire.memory, bank)


@routine
def _value_of(shire: ShireState, offset: int) -> int:
    if _is_barrier(offset):
        return shire.barriers[offset - BARRIER_COUNTS >> 3]
    return DRAIN_IDLE if _is_drain(offset) else offset == CODE_PREFETCH


@routine
def write_in_shire(hart: HartState, shire: int, offset: int, value: int) -> None:
    """Write a register of any shire. A shire outside the launch ignores the write."""
    memory = hart.port.memory
    if hart.shire.timer:
        time_register_access(hart, shire, False)
        if _is_credit(offset):
            time_giving_credits(hart, shire, bits(offset, 3, 2), value)
            if hart.shire.code.probes:
                note_credits(hart, shire, bits(offset, 4, 1), value)
    if _is_credit(offset) and shire < MAX_SHIRES:
        tell(hart.port, Observed.GAVE_CREDITS, shire, bits(value, 0, 32), 0, bits(offset, 3, 2))
    if shire == memory.index:
        _apply_write(hart.shire, offset, value)
    elif shire < MAX_SHIRES and memory.launched >> shire & 1:
        order_signal(hart.port, 0)
        memory.is_urgent = True
        memory.changes += 1
        send(memory.link, shire, Kind.ESR_WRITE, 0, offset, value, 0)


@routine
def read_in_shire(hart: HartState, shire: int, offset: int) -> int:
    """Read a register of any shire. A bank reads as idle once the homes have what it wrote."""
    port, memory = hart.port, hart.port.memory
    if hart.shire.timer:
        time_register_access(hart, shire, True)
    if shire == memory.index:
        await_writes(port, EVERY_HOME if _is_drain(offset) else 0)
    elif shire < MAX_SHIRES and memory.launched >> shire & 1:
        port.replies_due = 1
        send(memory.link, shire, Kind.ESR_READ, port.index << 3, offset, 0, 0)
        await_replies(port)
        if _is_drain(offset):
            await_notices(port)
        return port.replies[0]
    elif _is_barrier(offset):
        return 0
    return _value_of(hart.shire, offset)


@separate
def write_esr(hart: HartState, address: int, value: int) -> None:
    if address == BROADCAST_DATA:
        hart.shire.broadcast_data = value
    elif address == BROADCAST:
        offset, data = bits(value, 40, 19) << 3, hart.shire.broadcast_data
        _require_modelled(hart, address, offset)
        for shire in range(MAX_SHIRES):
            if value >> shire & 1:
                write_in_shire(hart, shire, offset, data)
    else:
        shire = _target_shire(hart, address, Cause.STORE_FAULT)
        _require_modelled(hart, address, bits(address, 0, 22))
        write_in_shire(hart, shire, bits(address, 0, 22), value)


@separate
def read_esr(hart: HartState, address: int) -> int:
    if address == BROADCAST_DATA or address == BROADCAST:  # noqa: SIM109
        return hart.shire.broadcast_data if address == BROADCAST_DATA else 0
    shire = _target_shire(hart, address, Cause.LOAD_FAULT)
    _require_modelled(hart, address, bits(address, 0, 22))
    note_poll(hart.port, address)
    offset = bits(address, 0, 22)
    value = read_in_shire(hart, shire, offset)
    if _is_barrier(offset) and shire < MAX_SHIRES:
        tell(hart.port, Observed.COUNTED_ARRIVALS, shire, 0, 0, offset - BARRIER_COUNTS >> 3)
    return value


@routine
def take_esr_message(shire: ShireState, message: Message) -> None:
    if kind_of(message) == Kind.ESR_WRITE:
        _apply_write(shire, message.subject, message.detail)
    else:
        release_delayed(shire.memory)
        shire.has_barrier_readers |= _is_barrier(message.subject)
        value = _value_of(shire, message.subject)
        send(shire.link, source_of(message), Kind.REPLY, tag_of(message), 0, value, 0)
