"""A hart's own time, its requests in flight, and what it has waited for."""

from typing import Annotated

from memsys.state import BANKS
from memsys.timing.banks import Banks
from memsys.timing.costs import Costs
from memsys.timing.records import (
    CAUSES,
    EVENTS,
    QUEUES,
    RECORD,
    SLOTS,
    SLOTS_EACH,
    Note,
    Spent,
    TimingRecord,
    Trip,
    write_record,
)
from memsys.timing.tags import TagSet
from noc.messages import SERVICE, Kind, Link, send
from noc.native.primitives import copy
from noc.native.routines import inlined, routine, separate
from noc.native.structs import INLINE, Bytes, Struct, StructArray, Words

SIGNAL_SETS = 64
SET_GROUPS = 2048  # the sets of a larger L2 share them
MOST_UNSENT = 32


class ShireCache(Struct):
    costs: Costs
    link: Link
    sets: StructArray[TagSet]
    set_mask: int
    last_signal: int
    far_reads: int
    blind_follows: int  # in this step: reads of lines whose arrival only the weave can tell
    last_meeting: int  # of harts, or of a crowd of tensor loads at one sub-bank
    # While reads hardly wait at the banks, most passes book none and assume the last mean wait.
    skips_banks: int
    bank_reads: int
    bank_waits: int
    mean_bank_wait: int
    rivals: int  # the harts at work, for each bank
    doubt: int  # by how much the weave has lately moved a hart's time, in one round
    starved_until: int  # by other shires' atomics
    starved_sub_bank: int
    used_sets: Annotated[Words, SET_GROUPS // 64]  # a bit for each that has had a line
    uses: Annotated[Words, BANKS]  # counts of the accesses that each read buffer has not served
    signals: Annotated[StructArray[TagSet], SIGNAL_SETS]  # lines of its L2SCP, lately written
    banks: Annotated[Banks, INLINE]


class Requester(Struct):
    now: int
    lag: int
    deadline: int  # of its turn
    cache: ShireCache
    index: int
    logged: int
    sent: int
    woven: int
    is_calm: int
    lag_per_record: int  # in the last round
    far_events: int  # a mask of those that the weave may delay
    left_shire: int  # a mask of the events that have, since their last wait
    charged_until: int
    issued: int  # the time of its instructions and taken branches
    trips: int  # its misses, and its accesses round the L1
    trip_slot: int  # the latest one's
    trip_cause: int  # what to blame if the hart has to wait for it
    spent: Annotated[Words, CAUSES]  # in stalls, other than those for a register
    in_flight: Annotated[Words, CAUSES]  # with a register's value on its way, stalled or not
    next_slots: Annotated[Words, QUEUES]
    slots: Annotated[Words, SLOTS]  # when each is free
    slot_causes: Annotated[Bytes, SLOTS]  # the `trip_cause` of what holds each
    events: Annotated[Words, EVENTS]  # when each is over
    unsent: Annotated[StructArray[TimingRecord], MOST_UNSENT]


@separate
def send_log(me: Requester) -> None:
    count, me.sent = me.logged - me.sent, me.logged
    tag, nbytes = Note.LOG | me.index << 4, count * RECORD
    if count:
        payload = send(me.cache.link, SERVICE, Kind.TIMING, tag, count, 0, nbytes)
        copy(payload, me.unsent.pointer, nbytes)


@inlined
def log_into(
    me: Requester, place: int, trip: int, slot: int, event: int, line: int, time: int, done: int
) -> None:
    write_record(me.unsent[me.logged - me.sent], trip, slot, event, line, time, done, place)
    me.logged += 1
    me.far_events |= 1 << event
    me.left_shire |= 1 << event
    if me.logged - me.sent == MOST_UNSENT:
        send_log(me)


@inlined
def log(me: Requester, trip: int, slot: int, event: int, line: int, time: int, done: int) -> None:
    log_into(me, 0, trip, slot, event, line, time, done)


@inlined
def take_slot(me: Requester, queue: int, depth: int) -> int:
    turn = me.next_slots[queue]
    me.next_slots[queue] = turn + 1 if turn + 1 < depth else 0
    return queue * SLOTS_EACH + turn


@inlined
def first_free_slot(me: Requester, queue: int, depth: int) -> int:
    best = queue * SLOTS_EACH
    first = me.slots[best]
    # In a form that LLVM leaves scalar: a wide load would stall on the slot that was stored last.
    for slot in range(best + 1, best + depth):
        best, first = slot if me.slots[slot] < first else best, min(first, me.slots[slot])
    return best


@inlined
def charge(me: Requester, until: int, cause: int) -> None:
    """Note a value that is on its way. The hart goes on until it needs it."""
    me.in_flight[cause] += max(0, until - max(me.now, me.charged_until))
    me.charged_until = max(me.charged_until, until)


@inlined
def stall(me: Requester, until: int, cause: int) -> None:
    if until > me.now:
        me.spent[cause] += until - me.now
        me.now = until


@inlined
def extend_event(me: Requester, event: int, time: int) -> None:
    me.events[event] = max(me.events[event], time)


@inlined
def depend_on(me: Requester, event: int, time: int) -> None:
    """The hart lags if the event is not truly over by that time."""
    if me.far_events >> event & 1:
        log(me, Trip.WAIT, 0, event, 0, time, time)
        me.far_events &= ~(1 << event)


@inlined
def has_left_shire(me: Requester, event: int) -> bool:
    """Since this was last asked."""
    has_left = me.left_shire >> event & 1 != 0
    me.left_shire &= ~(1 << event)
    return has_left


@routine
def await_event(me: Requester, event: int, cause: int) -> None:
    depend_on(me, event, max(me.now, me.events[event]))
    stall(me, me.events[event], Spent.L3 if has_left_shire(me, event) else cause)
