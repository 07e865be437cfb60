"""Settles a round: replays all harts' logs against the uncore in order of time, as zsim does.

Harts that wait for the same lines form a *convoy*. Its leader would escape where the others' logs
run out, so the round stops there, and keeps the rest of each log for the next one.
"""

from typing import Annotated

from memsys.state import HARTS_PER_SHIRE, MAX_HARTS
from memsys.timing.bills import Bills, bill_lag, bill_record
from memsys.timing.costs import CYCLE, ENDED, NEVER, OUT, over_mesh
from memsys.timing.floors import Floors, open_floors, take_floor, tell_floors
from memsys.timing.homes import fill_target, known_arrival, note_arrival, sub_bank_at_home
from memsys.timing.queues import SPAN, SPAN_BITS
from memsys.timing.records import (
    RECORD,
    SAMPLE,
    Note,
    Spent,
    TimingRecord,
    Trip,
    duration_of,
    holds_hart,
    home_node,
    is_in_dram,
    line_in,
    place_in,
    send_note,
    slot_of,
    trip_of,
)
from memsys.timing.registers import send_registers
from memsys.timing.strands import (
    Strand,
    add_to_log,
    catch_up,
    complete,
    keep_rest,
    lag_imposed,
    next_part,
    start_of,
    warm,
)
from memsys.timing.uncore import Uncore, enter_span, longest_fill, look_ahead, marked, serve
from noc.mesh import NODES
from noc.messages import HEADER, MAX_SHIRES, Link, Message, payload_of, source_of, tag_of
from noc.native.primitives import fill, lowest_bit, prefetch
from noc.native.routines import inlined, routine, separate
from noc.native.structs import INLINE, Counts, Struct, StructArray, Words, size_of

SPOKES = 1024
# A hart is calm after this many records in a round, if their mean delay was this at most.
FEWEST_CALM, CALM_DELAY = 16, 8 * CYCLE
LOOK_AHEAD = 4 * RECORD
STRAND_BYTES = size_of(Strand)
# A round stops once this part of its strands, and this many, have run out in a convoy.
RUN_OUT, FEWEST_RUN_OUT = 8, 16
KEPT_BYTES = 32 << 20


class Weave(Struct):
    link: Link
    bills: Bills  # only while a profile is taken
    kept: int  # room for the logs that this round leaves over
    last_kept: int
    queued: int
    cut_short: int  # a mask of the shires whose convoy has more to log
    must_finish: int  # a shire has ended or sleeps, and may cause no other round
    run_out: int
    last_done: Annotated[Words, MAX_SHIRES]  # when each shire's last request is acknowledged
    floors: Annotated[Floors, INLINE]
    arrivals: Annotated[Counts, MAX_HARTS]  # the strands that have a log in this round
    # A wheel of lists of strands, by the span of their next records. Each link is a number plus 1.
    spokes: Annotated[Counts, SPOKES]
    behind: Annotated[Counts, MAX_HARTS]
    uncore: Annotated[Uncore, INLINE]
    strands: Annotated[StructArray[Strand], MAX_HARTS]  # each is cleared as its hart starts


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
        if tag & 15 == Note.FLOOR:
            weave.cut_short = weave.cut_short & ~(1 << shire) | tag >> 4 << shire
            weave.must_finish |= message.detail >= ENDED
    else:
        number = shire * HARTS_PER_SHIRE + (tag >> 4)
        if add_to_log(weave.strands[number], message):
            weave.arrivals[weave.queued] = number
            weave.queued += 1


@inlined
def _follow(
    weave: Weave, strand: Strand, record: TimingRecord, start: int, arrival: int, round_trip: int
) -> None:
    """Wait for a line that another hart of the shire has asked for."""
    done, latest = (
        start + duration_of(record),
        start + round_trip + longest_fill(weave.uncore, line_in(record)),
    )
    delay = max(0, min(arrival, latest) - done)
    # A calm hart would wait for one trip too. One that needed no trip must not look calm for that.
    strand.delays += max(0, delay - round_trip) + CALM_DELAY
    cause = Spent.DRAM if delay > round_trip else Spent.L3
    done = marked(done + delay, cause if delay else strand.slots[slot_of(record)])
    complete(strand, record, done, done)


@inlined
def _replay(weave: Weave, strand: Strand, shire: int, record: TimingRecord, start: int) -> None:
    costs, trip, line = weave.uncore.costs, trip_of(record), line_in(record)
    duration, place, own = duration_of(record), place_in(record), weave.uncore.homes[shire]
    round_trip = costs.l2 + costs.l3 + over_mesh(costs, shire, home_node(line))
    is_follower, fills_l2 = trip == Trip.FOLLOW, place != 0 and trip != Trip.FILL
    known = known_arrival(own, line, place, is_follower) if fills_l2 else 0
    if known:
        if not is_follower:
            note_arrival(own, line, place, known, False)
        _follow(weave, strand, record, start, known, round_trip)
        return
    arrival = start + (round_trip >> 1)
    delay = serve(weave.uncore, trip, shire, line, start, start & SPAN - 1, arrival)
    if trip == Trip.FILL:
        delay = _await_target(weave, shire, place, start, duration, delay)
    strand.delays += delay
    if is_follower:
        cause = delay if delay > round_trip >> 1 else Spent.L3
        delay = marked(delay + max(0, round_trip - duration), cause)
    if fills_l2:
        note_arrival(own, line, place, start + duration + delay, is_follower)
    if trip == Trip.SAMPLED_READ:
        # It suffers for the lines that it stands for, which a unit would spread over its slots.
        slots = 1 if holds_hart(slot_of(record)) else costs.tensor_lines_in_flight
        delay = marked(delay * SAMPLE // slots, delay)
    done = marked(start + duration + delay, delay if delay else strand.slots[slot_of(record)])
    acknowledged = done if duration else done + round_trip
    weave.last_done[shire] = max(weave.last_done[shire], acknowledged)
    complete(strand, record, done, acknowledged)
    if not is_in_dram(line) and Trip.SIGNAL <= trip <= Trip.POSTED_ATOMIC:
        _tell_owner(weave, line, arrival + delay)


@separate
def _await_target(
    weave: Weave, shire: int, place: int, start: int, duration: int, delay: int
) -> int:
    costs, home = weave.uncore.costs, weave.uncore.homes[shire]
    # The next fill waits in the bank, so it is spared the way from its minion and back.
    latency = duration - (costs.l2 >> 1) + min(delay, 2 * costs.dram)
    done = start + duration + delay
    later = fill_target(home, place, done, latency) - done
    return marked(delay + later, Spent.L2 if later > delay else delay)


@separate
def _replay_registers(
    weave: Weave, strand: Strand, shire: int, record: TimingRecord, start: int
) -> None:
    uncore, sender, count = (
        weave.uncore,
        line_in(record) % MAX_SHIRES,
        line_in(record) // MAX_SHIRES,
    )
    uncore.traffic[2 * (sender * NODES + shire) + OUT] += count + 1 >> 1
    done = send_registers(uncore.registers, uncore.costs, sender, shire, count, start)
    done = marked(max(done, start + duration_of(record)), Spent.MESH)
    complete(strand, record, done, done)


@separate
def _tell_owner(weave: Weave, line: int, time: int) -> None:
    if home_node(line) < MAX_SHIRES and weave.floors.wanted[home_node(line)]:
        send_note(weave.link, home_node(line), Note.WRITTEN, line, time)


@inlined
def _put_on_wheel(weave: Weave, number: int) -> None:
    spoke = weave.strands[number].start >> SPAN_BITS & SPOKES - 1
    weave.behind[number], weave.spokes[spoke] = weave.spokes[spoke], number + 1


@routine
def _answer(weave: Weave, number: int, records: int) -> None:
    """Tell a hart its lag after so many more records."""
    strand, shire = weave.strands[number], number // HARTS_PER_SHIRE
    is_calm = records >= FEWEST_CALM and strand.delays <= records * CALM_DELAY
    has_met = strand.spent[Spent.BARRIER] > strand.waited
    strand.waited = strand.spent[Spent.BARRIER]
    tag = Note.LAG | number % HARTS_PER_SHIRE << 4 | is_calm << 10 | has_met << 11
    send_note(weave.link, shire, tag, records, strand.lag)
    weave.floors.owed |= 1 << shire
    strand.records, strand.delays = strand.records - records, 0


@separate
def _finish(weave: Weave, number: int) -> None:
    strand = weave.strands[number]
    catch_up(strand, lag_imposed(strand, NEVER))
    if weave.bills.pointer:
        bill_lag(weave.bills, number, strand, 0)
    _answer(weave, number, strand.records)
    weave.run_out += weave.cut_short >> number // HARTS_PER_SHIRE & 1
    weave.queued -= 1


@routine
def _keep_leftovers(weave: Weave, strands: int) -> None:
    part, weave.queued = Message(weave.kept), 0
    weave.kept, weave.last_kept = weave.last_kept, weave.kept
    for spoke in range(SPOKES):
        weave.spokes[spoke] = 0
    for n in range(strands):
        number = weave.arrivals[n]
        strand = weave.strands[number]
        if strand.records:
            keep_rest(strand, part)
            if part.subject < strand.records:
                _answer(weave, number, strand.records - part.subject)
            weave.arrivals[weave.queued] = number
            weave.queued += 1
            part = Message(payload_of(part) + part.subject * RECORD)


@routine
def _enter_part(weave: Weave, number: int) -> TimingRecord:
    strand = weave.strands[number]
    first = next_part(strand)
    for pointer in range(first.pointer, min(first.pointer + LOOK_AHEAD, strand.end), RECORD):
        look_ahead(weave.uncore, number // HARTS_PER_SHIRE, line_in(TimingRecord(pointer)))
    return first


@inlined
def _advance(weave: Weave, number: int, until: int) -> None:
    strand = weave.strands[number]
    record, start = strand.record, strand.start
    while start < until:
        coming = TimingRecord(min(record.pointer + LOOK_AHEAD, strand.end - RECORD))
        look_ahead(weave.uncore, number // HARTS_PER_SHIRE, line_in(coming))
        beyond = record.pointer + 2 * LOOK_AHEAD - strand.end
        prefetch(beyond + (strand.end if beyond < 0 else strand.next_part.pointer))
        if trip_of(record) < Trip.REGISTERS:
            _replay(weave, strand, number // HARTS_PER_SHIRE, record, start)
        elif trip_of(record) == Trip.REGISTERS:
            _replay_registers(weave, strand, number // HARTS_PER_SHIRE, record, start)
        if weave.bills.pointer:
            bill_record(weave.bills, number, strand, record, start)
        record = TimingRecord(record.pointer + RECORD)
        if record.pointer == strand.end:
            if not strand.next_part.pointer:
                _finish(weave, number)
                return
            record = _enter_part(weave, number)
        start = start_of(strand, record)
    strand.record, strand.start = record, start
    _put_on_wheel(weave, number)


@routine
def _first_span(weave: Weave) -> int:
    first = NEVER
    for n in range(weave.queued):
        number = weave.arrivals[n]
        strand = weave.strands[number]
        strand.record = _enter_part(weave, number)
        strand.start = start_of(strand, strand.record)
        first = min(first, strand.start)
        _put_on_wheel(weave, number)
    return first >> SPAN_BITS


@inlined
def _most_run_out(weave: Weave) -> int:
    nbytes = 0
    for n in range(weave.queued):
        nbytes += HEADER + weave.strands[weave.arrivals[n]].records * RECORD
    if weave.must_finish or nbytes > KEPT_BYTES:
        return NEVER
    return max(weave.queued // RUN_OUT, FEWEST_RUN_OUT)


@routine
def _replay_logs(weave: Weave) -> None:
    strands, most_run_out = weave.queued, _most_run_out(weave)
    span, weave.run_out, weave.must_finish = _first_span(weave), 0, False
    while weave.queued and weave.run_out < most_run_out:
        link, weave.spokes[span & SPOKES - 1] = weave.spokes[span & SPOKES - 1], 0
        if link:
            enter_span(weave.uncore, span)
        span += 1
        while link:
            number, link = link - 1, weave.behind[link - 1]
            next_number = max(0, link - 1)
            prefetch(weave.strands[next_number].record.pointer + LOOK_AHEAD)
            warm(weave.strands[max(0, weave.behind[next_number] - 1)])
            _advance(weave, number, span << SPAN_BITS)
    if weave.queued:
        _keep_leftovers(weave, strands)


@inlined
def _tell_starved(weave: Weave) -> None:
    while weave.uncore.starved:
        shire = lowest_bit(weave.uncore.starved)
        home = weave.uncore.homes[shire]
        weave.uncore.starved &= weave.uncore.starved - 1
        if shire < MAX_SHIRES and weave.floors.wanted[shire]:
            sub_bank = sub_bank_at_home(home.hot_line)
            send_note(weave.link, shire, Note.STARVED, sub_bank, home.busy_until)


@routine
def end_round(weave: Weave) -> None:
    _replay_logs(weave)
    _tell_starved(weave)
    tell_floors(weave.floors, weave.link)
