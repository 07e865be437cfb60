"""Settles a round: replays all harts' logs against the uncore in order of time, as zsim does."""

from typing import Annotated

from memsys.state import HARTS_PER_SHIRE, MAX_HARTS
from memsys.timing.bills import Bills, bill_lag, bill_record
from memsys.timing.costs import CYCLE, NEVER, over_mesh
from memsys.timing.floors import Floors, open_floors, take_floor, tell_floors
from memsys.timing.queues import SPAN, SPAN_BITS, move_to
from memsys.timing.records import (
    RECORD,
    SAMPLE,
    Note,
    TimingRecord,
    Trip,
    duration_of,
    holds_hart,
    home_node,
    is_in_dram,
    line_in,
    send_note,
    slot_of,
    trip_of,
)
from memsys.timing.strands import (
    Strand,
    add_to_log,
    catch_up,
    complete,
    lag_imposed,
    next_part,
    start_of,
    warm,
)
from memsys.timing.uncore import Uncore, home_set, marked, serve
from noc.messages import MAX_SHIRES, Link, Message, source_of, tag_of
from noc.native.primitives import fill, prefetch
from noc.native.routines import inlined, routine, separate
from noc.native.structs import INLINE, Counts, Struct, StructArray, Words, size_of

SPOKES = 1024
# A hart is calm after this many records in a round, if their mean delay was this at most.
FEWEST_CALM, CALM_DELAY = 16, 8 * CYCLE
LOOK_AHEAD = 4 * RECORD
STRAND_BYTES = size_of(Strand)


class Weave(Struct):
    link: Link
    bills: Bills  # only while a profile is taken
    queued: int
    last_done: Annotated[Words, MAX_SHIRES]  # when each shire's last request is acknowledged
    floors: Annotated[Floors, INLINE]
    arrivals: Annotated[Counts, MAX_HARTS]  # the strands that have a log in this round
    # A wheel of lists of strands, by the span of their next records. Each link is a number plus 1.
    spokes: Annotated[Counts, SPOKES]
    behind: Annotated[Counts, MAX_HARTS]
    strands: Annotated[StructArray[Strand], MAX_HARTS]
    uncore: Annotated[Uncore, INLINE]


@routine
def begin_leg(weave: Weave, launched: int, starting: int, time: int) -> None:
    """Both are masks of shires. A hart that starts late lags by that time from the first."""
    open_floors(weave.floors, launched)
    for number in range(MAX_HARTS):
        if starting >> number // HARTS_PER_SHIRE & 1:
            fill(weave.strands[number].pointer, 0, STRAND_BYTES)
            weave.strands[number].lag = time


@inlined
def take_note(weave: Weave, message: Message) -> None:
    shire, tag = source_of(message), tag_of(message)
    if tag & 15 != Note.LOG:
        take_floor(weave.floors, message)
    else:
        number = shire * HARTS_PER_SHIRE + (tag >> 4)
        if add_to_log(weave.strands[number], message):
            weave.arrivals[weave.queued] = number
            weave.queued += 1


@inlined
def _replay(weave: Weave, strand: Strand, shire: int, record: TimingRecord, start: int) -> None:
    costs, trip, line = weave.uncore.costs, trip_of(record), line_in(record)
    duration, home = duration_of(record), home_node(line)
    round_trip = costs.l2 + costs.l3 + over_mesh(costs, shire, home)
    one_way = round_trip >> 1
    # A follower's line set out before it asked.
    arrival = start + (max(0, duration - one_way) if trip == Trip.FOLLOW else one_way)
    delay = serve(weave.uncore, trip, shire, line, start & SPAN - 1, arrival)
    strand.delays += delay
    if trip == Trip.SAMPLED_READ:
        # It suffers for the lines that it stands for, which a unit would spread over its slots.
        slots = 1 if holds_hart(slot_of(record)) else costs.tensor_lines_in_flight
        delay = marked(delay * SAMPLE // slots, delay)
    done = marked(start + duration + delay, delay if delay else strand.slots[slot_of(record)])
    acknowledged = done if duration else done + round_trip
    weave.last_done[shire] = max(weave.last_done[shire], acknowledged)
    complete(strand, record, start, done, acknowledged)
    if not is_in_dram(line) and Trip.SIGNAL <= trip <= Trip.POSTED_ATOMIC:
        _tell_owner(weave, line, arrival + delay)


@separate
def _tell_owner(weave: Weave, line: int, time: int) -> None:
    if home_node(line) < MAX_SHIRES and weave.floors.wanted[home_node(line)]:
        send_note(weave.link, home_node(line), Note.WRITTEN, line, time)


@inlined
def _put_on_wheel(weave: Weave, number: int) -> None:
    spoke = weave.strands[number].start >> SPAN_BITS & SPOKES - 1
    weave.behind[number], weave.spokes[spoke] = weave.spokes[spoke], number + 1


@separate
def _finish(weave: Weave, number: int) -> None:
    strand, shire = weave.strands[number], number // HARTS_PER_SHIRE
    catch_up(strand, lag_imposed(strand, NEVER))
    if weave.bills.pointer:
        bill_lag(weave.bills, number, strand, 0)
    is_calm = strand.records >= FEWEST_CALM and strand.delays <= strand.records * CALM_DELAY
    tag = Note.LAG | number % HARTS_PER_SHIRE << 4 | is_calm << 10
    send_note(weave.link, shire, tag, strand.records, strand.lag)
    weave.floors.owed |= 1 << shire
    strand.records = strand.delays = 0
    weave.queued -= 1


@routine
def _enter_part(weave: Weave, strand: Strand) -> TimingRecord:
    first = next_part(strand)
    for pointer in range(first.pointer, min(first.pointer + LOOK_AHEAD, strand.end), RECORD):
        prefetch(home_set(weave.uncore, line_in(TimingRecord(pointer))).pointer)
    return first


@inlined
def _advance(weave: Weave, number: int, until: int) -> None:
    strand = weave.strands[number]
    record, start = strand.record, strand.start
    while start < until:
        coming = TimingRecord(min(record.pointer + LOOK_AHEAD, strand.end - RECORD))
        prefetch(home_set(weave.uncore, line_in(coming)).pointer)
        beyond = record.pointer + 2 * LOOK_AHEAD - strand.end
        prefetch(beyond + (strand.end if beyond < 0 else strand.next_part.pointer))
        if trip_of(record) != Trip.WAIT:
            _replay(weave, strand, number // HARTS_PER_SHIRE, record, start)
        if weave.bills.pointer:
            bill_record(weave.bills, number, strand, record, start)
        record = TimingRecord(record.pointer + RECORD)
        if record.pointer == strand.end:
            if not strand.next_part.pointer:
                _finish(weave, number)
                return
            record = _enter_part(weave, strand)
        start = start_of(strand, record)
    strand.record, strand.start = record, start
    _put_on_wheel(weave, number)


@routine
def _first_span(weave: Weave) -> int:
    first = NEVER
    for n in range(weave.queued):
        number = weave.arrivals[n]
        strand = weave.strands[number]
        strand.record = _enter_part(weave, strand)
        strand.start = start_of(strand, strand.record)
        first = min(first, strand.start)
        _put_on_wheel(weave, number)
    return first >> SPAN_BITS


@routine
def _replay_logs(weave: Weave) -> None:
    span = _first_span(weave)
    while weave.queued:
        link, weave.spokes[span & SPOKES - 1] = weave.spokes[span & SPOKES - 1], 0
        if link:
            move_to(weave.uncore.queues, span)
        span += 1
        while link:
            number, link = link - 1, weave.behind[link - 1]
            next_number = max(0, link - 1)
            prefetch(weave.strands[next_number].record.pointer + LOOK_AHEAD)
            warm(weave.strands[max(0, weave.behind[next_number] - 1)])
            _advance(weave, number, span << SPAN_BITS)


@routine
def end_round(weave: Weave) -> None:
    _replay_logs(weave)
    tell_floors(weave.floors, weave.link)
