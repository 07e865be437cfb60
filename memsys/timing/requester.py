"""A hart's own time, its requests in flight, and what it has waited for."""

from typing import Annotated

from memsys.state import BANKS
from memsys.timing.calendar import Calendar
from memsys.timing.costs import NEVER, Costs
from memsys.timing.records import (
    CAUSES,
    EVENTS,
    QUEUES,
    SLOTS,
    SLOTS_EACH,
    Note,
    Spent,
    send_note,
)
from memsys.timing.tags import TagSet
from noc.messages import SERVICE, Link
from noc.native.routines import inlined, routine
from noc.native.structs import Array, Struct, Words

SIGNAL_SETS = 64
RECENT_READS = 8192
SUB_BANKS = 4 * BANKS


class ShireCache(Struct):
    costs: Costs
    link: Link
    sets: Array[TagSet]
    set_mask: int
    last_signal: int
    rivals: int  # the harts at work, for each bank
    uses: Annotated[Words, BANKS]  # counts of the accesses that each read buffer has not served
    recent_reads: Annotated[Words, RECENT_READS]  # by time and line: the line, then the wait
    signals: Annotated[Array[TagSet], SIGNAL_SETS]  # lines of its L2SCP that were lately written
    banks: Annotated[Array[Calendar], BANKS]
    sub_banks: Annotated[Array[Calendar], SUB_BANKS]


class Requester(Struct):
    now: int
    lag: int
    cache: ShireCache
    index: int
    logged: int
    woven: int
    far_events: int  # a mask of those that the weave may delay
    charged_until: int
    waited: int
    spent: Annotated[Words, CAUSES]
    next_slots: Annotated[Words, QUEUES]
    slots: Annotated[Words, SLOTS]  # when each is free
    events: Annotated[Words, EVENTS]  # when each is over


@inlined
def log(me: Requester, note: int, slot: int, event: int, line: int, time: int, done: int) -> None:
    tag = note | me.index << 4 | slot << 10 | event << 16
    send_note(me.cache.link, SERVICE, tag, line | done - time << 30, time)
    me.logged += 1
    me.far_events |= 1 << event


@inlined
def take_slot(me: Requester, queue: int, depth: int) -> int:
    turn = me.next_slots[queue]
    me.next_slots[queue] = turn + 1 if turn + 1 < depth else 0
    return queue * SLOTS_EACH + turn


@inlined
def first_free_slot(me: Requester, queue: int, depth: int) -> int:
    first = NEVER
    for slot in range(queue * SLOTS_EACH, queue * SLOTS_EACH + depth):
        first = min(first, me.slots[slot] << 6 | slot)
    return first & 63


@inlined
def charge(me: Requester, until: int, cause: int) -> None:
    """Waits that overlap count once."""
    wait = max(0, until - max(me.now, me.charged_until))
    me.spent[cause] += wait
    me.waited += wait
    me.charged_until = max(me.charged_until, until)


@inlined
def stall(me: Requester, until: int, cause: int) -> None:
    charge(me, until, cause)
    me.now = max(me.now, until)


@inlined
def extend_event(me: Requester, event: int, time: int) -> None:
    me.events[event] = max(me.events[event], time)


@inlined
def depend_on(me: Requester, event: int, time: int) -> bool:
    """The hart lags if the event is not truly over by that time. Returns whether it might."""
    is_far = me.far_events >> event & 1 != 0
    if is_far:
        log(me, Note.WAIT, 0, event, 0, time, time)
        me.far_events &= ~(1 << event)
    return is_far


@routine
def await_event(me: Requester, event: int, cause: int) -> None:
    is_far = depend_on(me, event, max(me.now, me.events[event]))
    stall(me, me.events[event], Spent.L3 if is_far else cause)
