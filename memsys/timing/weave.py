"""Settles a round: replays all harts' logs against the uncore in order of time, as zsim does."""

from typing import Annotated

from memsys.state import HARTS
from memsys.timing.costs import NEVER, over_mesh
from memsys.timing.records import (
    CAUSES,
    EVENTS,
    RESULT,
    SLOTS,
    SLOTS_EACH,
    Note,
    Queue,
    home_node,
    is_in_dram,
    send_note,
)
from memsys.timing.tags import NUMBER
from memsys.timing.uncore import Uncore, home_set, serve
from noc.messages import HEADER, MAX_SHIRES, Link, Message, source_of, tag_of
from noc.native.containers import Buffer, extend, release
from noc.native.primitives import bits, copy, lowest_bit, prefetch
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, Array, Struct, Words

ALL_HARTS = MAX_SHIRES * HARTS
STRAND_BITS = 11
# A hart's records are replayed this many at a time; calendars forgive the disorder.
BATCH_BYTES = 16 * HEADER
# A true time here is a multiple of this, plus the cause of its delay.
CAUSE_MASK = 7


class Strand(Struct):
    """A hart."""

    position: int
    lag: int
    # Its last two results: when it expects them, and the lags that they impose from then on.
    expected: Annotated[Words, 2]
    imposed: Annotated[Words, 2]
    spent: Annotated[Words, CAUSES]
    slots: Annotated[Words, SLOTS]
    events: Annotated[Words, EVENTS]


class Weave(Struct):
    logs: Annotated[Array[Buffer], ALL_HARTS]
    # From here on, zeroed for a launch.
    link: Link
    last_done: int
    in_flight: int
    queued: int
    woven_shires: int  # a mask of those that await an answer
    floors: Annotated[Words, MAX_SHIRES]
    wanted: Annotated[Words, MAX_SHIRES]
    told: Annotated[Words, MAX_SHIRES]
    heap: Annotated[Words, ALL_HARTS + 1]  # from 1: the time of a next record, and then the strand
    strands: Annotated[Array[Strand], ALL_HARTS]
    uncore: Annotated[Uncore, INLINE]


@inlined
def _raise_lag(strand: Strand, marked_lag: int) -> None:
    lag = marked_lag & ~CAUSE_MASK
    if lag > strand.lag:
        strand.spent[marked_lag & CAUSE_MASK] += lag - strand.lag
        strand.lag = lag


@inlined
def _hold_until(strand: Strand, time: int, marked: int) -> None:
    _raise_lag(strand, (marked & ~CAUSE_MASK) - time & ~CAUSE_MASK | marked & CAUSE_MASK)


@inlined
def _need_results(strand: Strand, time: int) -> None:
    for n in range(2):
        if strand.expected[n] <= time:
            _raise_lag(strand, strand.imposed[n])


@inlined
def _start_of(strand: Strand, record: Message) -> int:
    tag, time = tag_of(record), record.detail
    slot = bits(tag, 10, 6)
    _need_results(strand, time)
    if tag & 15 == Note.WAIT:
        _hold_until(strand, time, strand.events[bits(tag, 16, 5)])
        return time + strand.lag
    if slot < Queue.LOAD * SLOTS_EACH:
        _hold_until(strand, time, strand.slots[slot])
    return max(time + strand.lag, strand.slots[slot] & ~CAUSE_MASK)


@inlined
def _replay(weave: Weave, number: int, record: Message, start: int) -> None:
    strand, uncore, tag = weave.strands[number], weave.uncore, tag_of(record)
    note, slot, event = tag & 15, bits(tag, 10, 6), bits(tag, 16, 5)
    line, duration, costs = record.subject & NUMBER, record.subject >> 30, uncore.costs
    shire, home = number // HARTS, home_node(line)
    one_way = costs.l2 + costs.l3 + over_mesh(costs, shire, home) >> 1
    # A follower's line set out before it asked.
    arrival = start + (max(0, duration - one_way) if note == Note.FOLLOW else one_way)
    served = serve(uncore, note, shire, line, arrival)
    done = start + duration + served - arrival
    cause = uncore.cause if uncore.longest else strand.slots[slot] & CAUSE_MASK
    strand.slots[slot] = done & ~CAUSE_MASK | cause
    if not duration:
        done += 2 * one_way
    weave.last_done = max(weave.last_done, done)
    strand.events[event] = max(strand.events[event], done & ~CAUSE_MASK | cause)
    if event == RESULT:
        _raise_lag(strand, strand.imposed[0])
        strand.expected[0], strand.imposed[0] = strand.expected[1], strand.imposed[1]
        strand.expected[1] = record.detail + duration
        strand.imposed[1] = done - strand.expected[1] & ~CAUSE_MASK | cause
    is_signal = Note.SIGNAL <= note <= Note.POSTED_ATOMIC
    if is_signal and not is_in_dram(line) and home < MAX_SHIRES and weave.wanted[home]:
        send_note(weave.link, home, Note.WRITTEN, line, served)


@inlined
def _sink(weave: Weave, position: int, entry: int) -> None:
    heap = weave.heap
    while 2 * position <= weave.queued:
        child = 2 * position
        child += heap[min(child + 1, weave.queued)] < heap[child]
        if entry <= heap[child]:
            break
        heap[position], position = heap[child], child
    heap[position] = entry


@inlined
def take_note(weave: Weave, message: Message) -> None:
    shire, tag = source_of(message), tag_of(message)
    if tag == Note.FLOOR:
        weave.floors[shire], weave.wanted[shire] = message.detail, message.subject
        if message.detail == NEVER:
            weave.told[shire] = 0  # as the shire itself assumes, once it wakes
    elif tag == Note.IN_FLIGHT:
        weave.in_flight = min(weave.in_flight, message.detail)
        weave.woven_shires |= 1 << shire
    else:
        number = shire * HARTS + bits(tag, 4, 6)
        strand = weave.strands[number]
        if not weave.logs[number].used:
            weave.queued += 1
            weave.heap[weave.queued] = message.detail + strand.lag << STRAND_BITS | number
        copy(extend(weave.logs[number], HEADER), message.pointer, HEADER)


@inlined
def _finish(weave: Weave, number: int) -> None:
    strand, shire = weave.strands[number], number // HARTS
    _need_results(strand, NEVER)
    tag = Note.LAG | number % HARTS << 4
    send_note(weave.link, shire, tag, weave.logs[number].used // HEADER, strand.lag)
    weave.woven_shires |= 1 << shire
    weave.logs[number].used = strand.position = 0


@routine
def _replay_logs(weave: Weave) -> None:
    heap = weave.heap
    for position in range(weave.queued // 2, 0, -1):
        _sink(weave, position, heap[position])
    while weave.queued:
        number = bits(heap[1], 0, STRAND_BITS)
        strand = weave.strands[number]
        first, end = strand.position, min(strand.position + BATCH_BYTES, weave.logs[number].used)
        log, strand.position = weave.logs[number].data.pointer, end
        for position in range(first, end, HEADER):
            prefetch(home_set(weave.uncore, Message(log + position).subject & NUMBER).pointer)
        for position in range(first, end, HEADER):
            record = Message(log + position)
            start = _start_of(strand, record)
            if tag_of(record) & 15 != Note.WAIT:
                _replay(weave, number, record, start)
        if end < weave.logs[number].used:
            _sink(weave, 1, _start_of(strand, Message(log + end)) << STRAND_BITS | number)
        else:
            _finish(weave, number)
            weave.queued -= 1
            _sink(weave, 1, heap[weave.queued + 1])


@routine
def _tell_floors(weave: Weave) -> None:
    """Only to the shires that it holds back or lets go, so that a hang is still silence."""
    lowest = second = weave.in_flight
    for shire in range(MAX_SHIRES):
        second = min(second, max(lowest, weave.floors[shire]))
        lowest = min(lowest, weave.floors[shire])
    for shire in range(MAX_SHIRES):
        others = second if weave.floors[shire] == lowest else lowest
        is_news = others < weave.told[shire] or others >= weave.wanted[shire] < NEVER
        if weave.floors[shire] < NEVER and (is_news or weave.woven_shires >> shire & 1):
            weave.told[shire] = others
            send_note(weave.link, shire, Note.OTHERS, 0, others)


@routine
def end_round(weave: Weave) -> None:
    _replay_logs(weave)
    _tell_floors(weave)
    weave.in_flight, weave.woven_shires = NEVER, 0


@routine
def open_weave(weave: Weave, launched: int) -> None:
    weave.in_flight = NEVER
    for number in range(ALL_HARTS):
        weave.logs[number].used = 0
    for shire in range(MAX_SHIRES):
        weave.floors[shire] = NEVER
    while launched:
        weave.wanted[lowest_bit(launched)] = NEVER  # 0 marks a shire that is not launched
        launched &= launched - 1


@routine
def close_weave(weave: Weave) -> None:
    for number in range(ALL_HARTS):
        release(weave.logs[number])
