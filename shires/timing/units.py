"""What the timing of tensor loads and cache operations shares. Each unit works alone, in order."""

from memsys.state import BANKS
from memsys.timing.costs import CYCLE
from memsys.timing.records import BACKGROUND_SLOTS, SLOTS_EACH, LineQueue, Spent
from memsys.timing.requester import stall, take_slot
from noc.native.primitives import bits
from noc.native.routines import inlined
from shires.state import MINIONS_PER_SHIRE, HartState
from shires.tensor.issue import masked_rows
from shires.tensor.rows import counted_rows
from shires.timing.state import timer_of


@inlined
def rows_of(hart: HartState, control: int) -> int:
    return counted_rows(control, masked_rows(hart, control))


@inlined
def enter_unit(hart: HartState, queue: int) -> None:
    """A unit holds two operations, so the hart waits for the last but one."""
    timer = timer_of(hart)
    stall(timer.me, timer.admissions[queue], Spent.L2)
    for slot in range(queue * SLOTS_EACH, (queue + 1) * SLOTS_EACH):
        timer.admissions[queue] = max(timer.admissions[queue], timer.me.slots[slot])


@inlined
def enter_background(hart: HartState) -> None:
    """The unit for cache operations is done with one as soon as it has sent its requests."""
    timer = timer_of(hart)
    stall(timer.me, timer.admissions[LineQueue.BACKGROUND], Spent.L2)
    timer.admissions[LineQueue.BACKGROUND] = timer.cache_ops_free


@inlined
def most_in_flight(hart: HartState) -> int:
    """CacheOpMax, where 0 sets no limit."""
    return bits(hart.minion.cache_control, 6, 5)


@inlined
def may_flood(hart: HartState) -> bool:
    """Whether CacheOpMax lets a shire's minions ask for more lines than its banks have room for."""
    room = BANKS * timer_of(hart).me.cache.costs.bank_far_lines
    return not 0 < most_in_flight(hart) * MINIONS_PER_SHIRE <= room


@inlined
def send_request(hart: HartState) -> int:
    """Take a slot for one line of a cache operation. Its time becomes when the line sets out."""
    timer, rate = timer_of(hart), bits(hart.minion.cache_control, 2, 3)
    me, depth = timer.me, most_in_flight(hart) if most_in_flight(hart) else BACKGROUND_SLOTS
    slot = take_slot(me, LineQueue.BACKGROUND, min(depth, BACKGROUND_SLOTS))
    me.slots[slot] = max(max(me.now, timer.cache_ops_free), me.slots[slot])
    timer.cache_ops_free = me.slots[slot] + me.cache.costs.cache_op + (CYCLE << rate) * (rate != 0)
    return slot
