"""A stopped shire's state, as plain Python values."""

from typing import NamedTuple

from memsys.access import Cause
from memsys.addresses import LINE, NO_LINE, SCP_BITS
from memsys.cache.l2_sets import DIRTY, NO_WAY, PARTIAL, bytes_of, find_any, set_of
from memsys.ports import PC_MASK
from memsys.state import HARTS_PER_SHIRE, L1, L1_SLOTS, TICKS, WAYS, Lapse, ShireMemory, Wait
from memsys.storage.home import at_home
from noc.native.structs import borrow
from shires.calls import callers_at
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
    l1: int  # the hart whose L1 it uses
    is_runnable: bool
    credits: int  # as fccnb gives them
    queue: list[tuple[int, int, int]]  # the CSR, the value and x31 of what has yet to land
    issued_by: tuple[int, ...] | None  # if it stopped as an operation landed, that one's callers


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
    callers: tuple[int, ...]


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
    callers: tuple[int, ...] = ()

    @property
    def bottom(self) -> int:
        return self.top + -self.top % LINE - self.line_count * LINE


def lapses_in(memory: ShireMemory) -> list[LapseReport]:
    first = memory.index * HARTS_PER_SHIRE
    return [
        LapseReport(
            Lapse(note.kind),
            note.pc & PC_MASK,
            note.subject,
            note.detail,
            first + note.first_hart,
            [first + index for index in range(HARTS_PER_SHIRE) if note.harts >> index & 1],
            callers_at(note.pc),
        )
        for note in (memory.lapses[n] for n in range(memory.lapse_count))
    ]


def stack_use(shire: ShireState, index: int) -> StackUse:
    stack = shire.stacks[index]
    lines = borrow(stack.lines.pointer, FOLLOWED_STACK_LINES // 8).tobytes()
    return StackUse(
        shire.memory.index * HARTS_PER_SHIRE + index,
        stack.top,
        stack.line_count,
        int.from_bytes(lines, "little"),
        stack.pc & PC_MASK,
        stack.deepened_at,
        stack.busy_at,
        stack.retired,
        stack.clock // TICKS,
        callers_at(stack.pc),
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
    queue = (hart.queue[position] for position in range(hart.queued))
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
        hart.id ^ (port.l1.pointer != port.own_l1.pointer),
        bool(port.memory.runnable >> port.index & 1),
        hart.credits[0] | hart.credits[1] << 16,
        [(each.csr, each.control, each.x31) for each in queue],
        callers_at(hart.landing) if hart.landing else None,
    )


def l1_copies(shire: ShireState) -> dict[int, list[LineCopy]]:
    """List every line in the shire's L1s, by its place."""
    copies: dict[int, list[LineCopy]] = {}
    for index in range(0 if shire.is_finished else HARTS_PER_SHIRE):
        l1, owner = shire.harts[index].port.own_l1, shire.memory.index * HARTS_PER_SHIRE + index
        data, dirty = borrow(l1.data.pointer, L1_SLOTS * LINE).tobytes(), l1.dirty
        for slot, (_, address, place) in enumerate(_lines(l1)):
            if address != NO_LINE:
                copy = LineCopy("L1", owner, bool(dirty >> slot & 1), data[slot * LINE :][:LINE])
                copies.setdefault(place, []).append(copy)
    return copies


def copies_below_l1s(shire: ShireState, line: int) -> list[LineCopy]:
    memory, copies = shire.memory, []
    ways = set_of(memory, line)
    if not shire.is_finished and (way := find_any(ways, line)) != NO_WAY:
        word = ways[way]
        data = borrow(bytes_of(memory, line, word), LINE).tobytes()
        pieces = word & DIRTY if word & PARTIAL else DIRTY
        copies.append(LineCopy("L2", memory.index, bool(word & DIRTY), data, pieces))
    if line >> SCP_BITS == memory.index:
        data = borrow(at_home(memory.home, line), LINE).tobytes()
        copies.append(LineCopy("home", memory.index, False, data))
    return copies
