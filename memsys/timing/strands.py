"""A hart as the weave sees it: its log, and how far it lags. True times here are marked."""

from typing import Annotated

from memsys.timing.records import (
    EVENTS,
    RECORD,
    RESULT,
    SLOTS,
    WOVEN_CAUSES,
    TimingRecord,
    Trip,
    duration_of,
    event_of,
    holds_hart,
    slot_of,
    time_of,
    trip_of,
)
from memsys.timing.uncore import CAUSE_MASK, marked
from noc.messages import Message, payload_of
from noc.native.primitives import copy, prefetch
from noc.native.routines import inlined, routine
from noc.native.structs import HOST_LINE, Struct, Words


class Strand(Struct):
    record: TimingRecord  # the next one
    end: int  # of its part of the log
    start: int  # of that record
    lag: int
    # Its last two results: when it expects them, and the lags that they impose from then on.
    expected: Annotated[Words, 2]
    imposed: Annotated[Words, 2]
    delays: int  # in this round
    spent: Annotated[Words, WOVEN_CAUSES]
    slots: Annotated[Words, SLOTS]
    events: Annotated[Words, EVENTS]
    # The parts lie where they came, in the inbox, and each one's detail points to the next.
    next_part: Message
    last_part: Message
    records: int
    waited: int  # for other harts, as of its last answer


@inlined
def add_to_log(strand: Strand, part: Message) -> bool:
    """Whether it is the first of this round."""
    is_first = not strand.records
    if is_first:
        strand.next_part = part
    else:
        strand.last_part.detail = part.pointer
    strand.last_part = part
    strand.records += part.subject
    return is_first


@inlined
def next_part(strand: Strand) -> TimingRecord:
    part = strand.next_part
    strand.next_part, strand.end = Message(part.detail), payload_of(part) + part.subject * RECORD
    return TimingRecord(payload_of(part))


@routine
def keep_rest(strand: Strand, part: Message) -> None:
    """Copy the records that have yet to be replayed into this part, which outlasts the inbox."""
    target, record = payload_of(part), strand.record
    while True:
        copy(target, record.pointer, strand.end - record.pointer)
        target += strand.end - record.pointer
        if not strand.next_part.pointer:
            break
        record = next_part(strand)
    part.subject, part.detail = (target - payload_of(part)) // RECORD, 0
    strand.next_part = strand.last_part = part


@inlined
def warm(strand: Strand) -> None:
    for offset in range(0, 4 * HOST_LINE, HOST_LINE):
        prefetch(strand.pointer + offset)


@inlined
def _raise_lag(strand: Strand, marked_lag: int) -> None:
    lag = max(strand.lag, marked_lag & ~CAUSE_MASK)
    strand.spent[marked_lag & CAUSE_MASK] += lag - strand.lag
    strand.lag = lag


@inlined
def lag_imposed(strand: Strand, time: int) -> int:
    older = strand.imposed[0] * (strand.expected[0] <= time)
    return max(older, strand.imposed[1] * (strand.expected[1] <= time))


@inlined
def catch_up(strand: Strand, marked_lag: int) -> None:
    if marked_lag > strand.lag + CAUSE_MASK:
        _raise_lag(strand, marked_lag)


@inlined
def start_of(strand: Strand, record: TimingRecord) -> int:
    """Brings the lag up to this record."""
    time, slot = time_of(record), slot_of(record)
    is_wait = trip_of(record) == Trip.WAIT
    free = strand.events[event_of(record)] if is_wait else strand.slots[slot]
    stalls = is_wait or holds_hart(slot)
    catch_up(strand, max(lag_imposed(strand, time), marked(free - time, free) * stalls))
    return max(time + strand.lag, free & ~CAUSE_MASK)


@inlined
def complete(strand: Strand, record: TimingRecord, done: int, acknowledged: int) -> None:
    event = event_of(record)
    strand.slots[slot_of(record)] = done
    if event != RESULT:
        strand.events[event] = max(strand.events[event], marked(acknowledged, done))
        return
    catch_up(strand, strand.imposed[0])
    strand.expected[0], strand.imposed[0] = strand.expected[1], strand.imposed[1]
    strand.expected[1] = time_of(record) + duration_of(record)
    strand.imposed[1] = marked(done - strand.expected[1], done)
