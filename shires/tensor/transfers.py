"""Sending registers between minions. The receiver says that it is ready, then the data goes.

A hart's float registers stall while its transfer is pending, so a message can use them in place.
"""

from memsys.access import Cause
from memsys.observation import Observed, tell
from memsys.ports import end_hart, park, wake
from memsys.state import Wait
from noc.messages import MAX_SHIRES, Kind, Message, kind_of, payload_of, send, tag_of
from noc.native.primitives import bits, copy, count_bits
from noc.native.routines import external, inlined, routine
from shires.state import MINIONS_PER_SHIRE, NOBODY, REGISTER_BYTES, REGISTERS, HartState, ShireState
from shires.timing.sync import time_transfer_end, time_transfer_start

_combine = external("tensor_combine", 4)


@inlined
def register_at(hart: HartState, number: int) -> int:
    return hart.f.pointer + (number & REGISTERS - 1) * REGISTER_BYTES


@inlined
def count_of(control: int) -> int:
    return bits(control, 16, 7)


@inlined
def _hart_of(shire: ShireState, minion: int) -> HartState:
    return shire.harts[2 * (minion & MINIONS_PER_SHIRE - 1)]


@inlined
def _is_launched(hart: HartState, minion: int) -> bool:
    return minion >> 5 < MAX_SHIRES and hart.port.memory.launched >> (minion >> 5) & 1 != 0


@routine
def _finish(hart: HartState) -> None:
    hart.is_transferring = False
    if hart.shire.timer:
        time_transfer_end(hart)
    tell(hart.port, Observed.TRANSFER_ENDED, hart.minion.partner, 0, 0, 0)
    hart.port.memory.changes += 1
    wake(hart.port, Wait.TRANSFER)


@routine
def _receive(hart: HartState, count: int, registers: int, first: int, wrap: int) -> None:
    """Take in a transfer, whose nth register is number (first + n) & wrap of `registers`."""
    minion, control = hart.minion, hart.minion.transfer
    if count != count_of(control):
        minion.wrong_count = count
        wake(hart.port, Wait.TRANSFER)
        return
    for n in range(count):
        target = register_at(hart, bits(control, 57, 5) + n)
        source = registers + (first + n & wrap) * REGISTER_BYTES
        hart.fflags |= _combine(bits(control, 24, 4), minion.transfer_mode, target, source)
    _finish(hart)


@routine
def _send_if_ready(hart: HartState) -> None:
    minion, memory = hart.minion, hart.port.memory
    if not hart.is_transferring or not minion.is_sending or minion.second_receiver != NOBODY:
        return
    partner, distance = minion.partner, minion.partner ^ hart.id >> 1
    if minion.ready_from == partner:
        minion.ready_from = NOBODY
    elif count_bits(distance) == 1 and minion.tree_readies & distance:
        minion.tree_readies ^= distance
    else:
        return
    first, count = bits(minion.transfer, 57, 5), count_of(minion.transfer)
    if partner >> 5 == memory.index:
        _receive(_hart_of(hart.shire, partner), count, hart.f.pointer, first, REGISTERS - 1)
    else:
        memory.is_urgent = True
        nbytes = count * REGISTER_BYTES
        data = send(memory.link, partner >> 5, Kind.REGISTERS, 0, partner, count, nbytes)
        for n in range(count):
            copy(data + n * REGISTER_BYTES, register_at(hart, first + n), REGISTER_BYTES)
    _finish(hart)


@routine
def _take_ready(hart: HartState, receiver: int, is_tree: int) -> None:
    """Note that a receiver is ready. Trees have a bit for each level; other partners share one."""
    minion = hart.minion
    if is_tree:
        minion.tree_readies |= receiver ^ hart.id >> 1
    elif minion.ready_from == NOBODY:
        minion.ready_from = receiver
    else:
        minion.second_receiver = receiver
    _send_if_ready(hart)


@routine
def start_transfer(
    hart: HartState, control: int, partner: int, is_sending: bool, mode: int
) -> None:
    minion, memory, is_tree = hart.minion, hart.port.memory, control >> 1 & 1
    if hart.shire.timer:
        time_transfer_start(hart, partner)
    minion.transfer, minion.partner, minion.is_sending = control, partner, is_sending
    minion.transfer_mode = mode
    hart.is_transferring = True
    tell(hart.port, Observed.TRANSFER_STARTED, partner, 0, 0, not is_sending and not is_tree)
    if is_sending:
        _send_if_ready(hart)
    elif partner >> 5 == memory.index:
        _take_ready(_hart_of(hart.shire, partner), hart.id >> 1, is_tree)
    elif _is_launched(hart, partner):
        memory.is_urgent = True
        send(memory.link, partner >> 5, Kind.READY, is_tree, partner, hart.id >> 1, 0)


@routine
def await_transfer(hart: HartState) -> None:
    while hart.is_transferring:
        if hart.minion.wrong_count:
            end_hart(hart.port, Cause.TRANSFER_MISMATCH, hart.minion.wrong_count)
        park(hart.port, Wait.TRANSFER, hart.minion.partner)


@routine
def take_transfer_message(shire: ShireState, message: Message) -> None:
    hart = _hart_of(shire, message.subject)
    if kind_of(message) == Kind.READY:
        _take_ready(hart, message.detail, tag_of(message))
    else:
        _receive(hart, message.detail, payload_of(message), 0, -1)
