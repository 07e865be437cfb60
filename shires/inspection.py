"""A stopped shire's state, as plain Python values."""

from typing import NamedTuple

from memsys.access import Cause
from memsys.addresses import LINE, SCP_BITS
from memsys.cache.l1 import NO_LINE
from memsys.cache.l2 import DIRTY, PARTIAL
from memsys.state import HARTS_PER_SHIRE, L1, TICKS, WAYS, Lapse, ShireMemory, Wait
from memsys.storage.home import at_home
from noc.native.structs import borrow
from shires.state import FOLLOWED_STACK_LINES, NOBODY, REGISTERS, HartState, ShireState


class BarrierUse(NamedTuple):
    number: int
    participants: int
    pc: int
    arrived: int


class TensorTransfer(NamedTuple):
    is_sending: bool
    partner: int
    receivers: tuple[int, int] | None


class HartReport(NamedTuple):
    hart: int
    pc: int
    retired: int
    x: list[int]  # as of the start of the block that it is in
    waits_for: Wait
    subject: int
    cause: Cause
    culprit: int
    barrier: BarrierUse | None  # the barrier that it has joined and still waits at
    transfer: TensorTransfer | None
    polled: int
    polled_at: int
    lines: list[int]  # the addresses in its L1, the most recent first


class LineCopy(NamedTuple):
    level: str  # L1, L2 or home
    owner: int  # a hart or a shire
    is_dirty: bool
    data: bytes
    pieces: int = DIRTY  # a mask of the quarters that are there; a coalescing line lacks some


class LapseReport(NamedTuple):
    kind: Lapse
    pc: int
    subject: int
    detail: int
    first_hart: int
    harts: list[int]


class StackUse(NamedTuple):
    """How a hart that has stopped used its stack. `Stack` explains the fields."""

    hart: int
    top: int
    line_count: int
    lines: int
    pc: int
    deepened_at: int
    busy_at: int
    retired_when_deepened: int
    retired: int

    @property
    def bottom(self) -> int:
        return self.top + -self.top % LINE - self.line_count * LINE


def lapses_in(memory: ShireMemory) -> list[LapseReport]:
    first = memory.index * HARTS_PER_SHIRE
    return [
        LapseReport(
            Lapse(note.kind),
            note.pc,
            note.subject,
            note.detail,
            first + note.first_hart,
            [first + index for index in range(HARTS_PER_SHIRE) if note.harts >> index & 1],
        )
        for note in (memory.lapses[n] for n in range(memory.lapse_count))
    ]


def stack_use(hart: HartState) -> StackUse:
    stack = hart.stack
    lines = borrow(stack.lines.pointer, FOLLOWED_STACK_LINES // 8).tobytes()
    return StackUse(
        hart.id,
        stack.top,
        stack.line_count,
        int.from_bytes(lines, "little"),
        stack.pc,
        stack.deepened_at,
        stack.busy_at,
        stack.retired,
        hart.port.clock // TICKS,
    )


def barrier_use(shire: ShireState, join: int) -> BarrierUse:
    return BarrierUse(join & 31, (join >> 5 & 255) + 1, join >> 13, shire.barriers[join & 31])


def _lines(l1: L1) -> list[tuple[int, int, int]]:
    """List the stamp, address and place of each slot."""
    count = (l1.set_mask + 1) * WAYS
    columns = (
        borrow(each.pointer, 8 * count).view("i8").tolist()
        for each in (l1.stamps, l1.lines, l1.places)
    )
    return list(zip(*columns, strict=True))


def report_on(hart: HartState) -> HartReport:
    port, minion, transfer = hart.port, hart.minion, None
    if hart.is_transferring:
        ready = minion.ready_from, minion.second_receiver
        receivers = ready if minion.second_receiver != NOBODY else None
        transfer = TensorTransfer(bool(minion.is_sending), minion.partner, receivers)
    return HartReport(
        hart.id,
        port.pc,
        port.clock // TICKS,
        borrow(hart.x.pointer, 8 * REGISTERS).view("u8").tolist(),
        Wait(port.waits_for),
        port.subject,
        Cause(port.cause),
        port.culprit,
        barrier_use(hart.shire, hart.last_join) if hart.last_join else None,
        transfer,
        port.last_poll,
        port.last_poll_pc,
        [line for _, line, _ in sorted(_lines(port.l1), reverse=True) if line != NO_LINE],
    )


def copies_in(shire: ShireState, line: int) -> list[LineCopy]:
    memory, copies = shire.memory, []
    for index in range(HARTS_PER_SHIRE):
        l1 = shire.harts[index].port.own_l1
        for slot, (_, address, place) in enumerate(_lines(l1)):
            if place == line and address != NO_LINE:
                data = borrow(l1.data.pointer + slot * LINE, LINE).tobytes()
                owner = memory.index * HARTS_PER_SHIRE + index
                copies.append(LineCopy("L1", owner, bool(l1.dirty >> slot & 1), data))
    number = line // LINE & memory.l2_set_mask
    for way in range(WAYS):
        if memory.l2_sets[number].tags[way] == line + 1:
            data = borrow(memory.l2_data + (number * WAYS + way) * LINE, LINE).tobytes()
            flags = memory.l2_sets[number].states[way]
            pieces = flags & DIRTY if flags & PARTIAL else DIRTY
            copies.append(LineCopy("L2", memory.index, bool(flags & DIRTY), data, pieces))
    if line >> SCP_BITS == memory.index:
        data = borrow(at_home(memory.home, line), LINE).tobytes()
        copies.append(LineCopy("home", memory.index, False, data))
    return copies
