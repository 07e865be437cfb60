"""A hart's operations in flight. To *land* is to take effect in memory.

Each unit lands its own operations in order, and waits for no other unit. Without a seed, an
operation lands as it is issued. A seed can put that off until the hart waits for it.
"""

from enum import IntEnum

from memsys.ports import give_way, park, wake
from memsys.state import TICKS, Wait
from noc.dice import one_in, pick
from noc.native.primitives import bits, copy, lowest_bit
from noc.native.routines import inlined, routine, separate
from noc.native.structs import size_of
from shires.calls import LANDING, find_site
from shires.isa.csrs import Csr
from shires.state import QUEUE, HartState, QueuedOperation
from shires.tensor.rows import is_tenb, land_cache_op, land_load, land_scratchpad_load, land_store

OPERATION_BYTES = size_of(QueuedOperation)
EVENT_MASK = 15  # the bits that count in a write to tensor_wait
AT_ITS_WAIT = 1 << 62
SHORT_DELAY = 64 * TICKS


class Unit(IntEnum):
    LOAD = 0
    TENB_LOAD = 1
    SCRATCHPAD_LOAD = 2
    STORE = 3
    CACHE = 4
    PREFETCH = 5


class TensorEvent(IntEnum):
    """The events that tensor_wait can await. An operation with an id bit adds that to its event."""

    LOAD = 0
    SCRATCHPAD_LOAD = 2
    PREFETCH = 4
    CACHE_OP = 6
    MULTIPLY = 7
    STORE = 8
    TRANSFER = 9
    QUANTISE = 10
    TENB_LOAD = 16  # only its multiply waits for it


@inlined
def _land(hart: HartState, csr: int, control: int, x31: int, rows: int) -> None:
    if csr == Csr.TENSOR_LOAD:
        land_load(hart, control, x31, rows)
    elif csr == Csr.TENSOR_STORE:
        land_store(hart, control, x31)
    elif csr == Csr.TENSOR_LOAD_L2:
        land_scratchpad_load(hart, control, x31, rows)
    else:
        land_cache_op(hart, csr, control, x31, rows)


@inlined
def _is_cooperative(csr: int, control: int) -> bool:
    return csr == Csr.TENSOR_LOAD and control >> 62 & 1 != 0


@inlined
def _kind_of_load(control: int, x31: int) -> int:
    return 2 if is_tenb(control) else x31 & 1


@routine
def _awaits_members(hart: HartState, operation: QueuedOperation) -> bool:
    kind = _kind_of_load(operation.control, operation.x31)
    return _is_cooperative(operation.csr, operation.control) and hart.minion.pending_coop[kind] != 0


@routine
def _land_at(hart: HartState, position: int) -> None:
    operation, pc = hart.queue[position], hart.port.pc
    while _awaits_members(hart, operation):
        park(
            hart.port,
            Wait.COOPERATION,
            hart.minion.pending_coop[_kind_of_load(operation.control, operation.x31)],
        )
    hart.port.pc, hart.landing = operation.pc, operation.site | LANDING  # for reports to name
    _land(hart, operation.csr, operation.control, operation.x31, operation.rows)
    hart.port.pc, hart.landing = pc, 0
    hart.queued -= 1
    for later in range(position, hart.queued):
        copy(hart.queue[later].pointer, hart.queue[later + 1].pointer, OPERATION_BYTES)


@routine
def land_due(hart: HartState, now: int) -> None:
    position = stalled_units = 0
    while position < hart.queued:
        operation = hart.queue[position]
        is_stalled = stalled_units >> operation.unit & 1
        if is_stalled or operation.due > now or _awaits_members(hart, operation):
            stalled_units |= 1 << operation.unit
            position += 1
        else:
            _land_at(hart, position)


@routine
def land_what_can(hart: HartState) -> None:
    land_due(hart, AT_ITS_WAIT)


@routine
def land_everything(hart: HartState) -> None:
    while hart.queued:
        _land_at(hart, 0)


@separate
def _land_event(hart: HartState, event: int) -> None:
    position = 0
    while position < hart.queued:
        if hart.queue[position].event == event:
            first = 0
            while hart.queue[first].unit != hart.queue[position].unit:
                first += 1
            _land_at(hart, first)
            position = 0
        else:
            position += 1


@inlined
def land_event(hart: HartState, event: int) -> None:
    if hart.queued:
        _land_event(hart, event)


@routine
def _join_cooperative_load(hart: HartState, kind: int) -> None:
    """Join a cooperative load. The last member to come releases them all."""
    shire, group, members = hart.shire, hart.tensor_coop, 0
    for neighbourhood in range(4):
        members |= (group >> 16 + neighbourhood & 1) * bits(group, 8, 8) << 8 * neighbourhood
    hart.minion.pending_coop[kind] = group
    remaining = members
    while remaining:
        if shire.minions[lowest_bit(remaining)].pending_coop[kind] != group:
            return
        remaining &= remaining - 1
    hart.minion.pending_coop[kind] = 0
    while members:
        shire.minions[lowest_bit(members)].pending_coop[kind] = 0
        wake(shire.harts[2 * lowest_bit(members)].port, Wait.COOPERATION)
        members &= members - 1


@separate
def _enqueue(
    hart: HartState, unit: int, event: int, csr: int, control: int, x31: int, rows: int
) -> None:
    if unit == Unit.CACHE and one_in(hart.port.memory.dice, 4):
        # Let others run just before an evict, which is when a race is most likely to show.
        hart.has_polled = True
        give_way(hart.port)
    if hart.queued == QUEUE:
        _land_at(hart, 0)
    if _is_cooperative(csr, control):
        land_event(hart, event)
        _join_cooperative_load(hart, _kind_of_load(control, x31))
    operation = hart.queue[hart.queued]
    # Delays would keep a spin from ever repeating itself.
    delay = 0 if hart.port.is_spinning else pick(hart.port.memory.dice, 4)
    operation.csr, operation.control, operation.x31, operation.rows = csr, control, x31, rows
    operation.unit, operation.event, operation.pc = unit, event, hart.port.pc
    memory = hart.port.memory
    operation.site = find_site(hart) if memory.is_seeded or memory.is_observed else 0
    operation.due = AT_ITS_WAIT if delay > 1 else hart.port.clock + delay * SHORT_DELAY
    hart.queued += 1
    land_due(hart, hart.port.clock)


@inlined
def submit(
    hart: HartState, unit: int, event: int, csr: int, control: int, x31: int, rows: int
) -> None:
    if hart.queued or hart.port.memory.is_seeded or _is_cooperative(csr, control):
        _enqueue(hart, unit, event, csr, control, x31, rows)
    else:
        _land(hart, csr, control, x31, rows)
