"""The messages of a timed run, and the terms that both their ends use.

A hart counts time as if nothing beyond its shire were ever busy or missed. It logs what it asks of
the chip, and the weave answers with its *lag*: what to add to get the true time.
"""

from enum import IntEnum

from memsys.addresses import DRAM_PLACE, LINE, SCP_BITS
from noc.messages import Kind, Link, send
from noc.native.primitives import bits
from noc.native.routines import inlined
from noc.native.structs import Struct, size_of

FIRST_DRAM_LINE = DRAM_PLACE // LINE
HOMES = 32


# A hart is *calm* while nothing delays its reads. It then logs those of one line in this many.
SAMPLE = 8


class Trip(IntEnum):
    """What a `Record` tells of."""

    READ = 0
    SAMPLED_READ = 1
    FOLLOW = 2  # a line that is already on its way to the L2
    WRITE = 3
    SIGNAL = 4  # a write that others may be waiting for
    ATOMIC = 5
    POSTED_ATOMIC = 6
    TO_DRAM = 7
    WAIT = 8


class Note(IntEnum):
    """The low 4 bits of a tag. The message's detail is a time."""

    # From a shire. The tag goes on with the hart, and the subject counts the payload's records.
    LOG = 0
    # From a shire: its earliest hart's time. The subject is the others' floor that it waits for.
    FLOOR = 1
    IN_FLIGHT = 2  # the earliest time at which it may have woken another shire
    # From the weave.
    LAG = 3  # the tag goes on with the hart, and if it is calm. The subject counts its records
    OTHERS = 4  # the floor of the other shires
    WRITTEN = 5  # the subject is a line of this shire's L2SCP
    # Between shires, ahead of the message that they date.
    CREDIT = 6
    TRANSFER = 7


class TimingRecord(Struct):
    """An entry of a hart's log, in its own time."""

    head: int  # from the low end: trip 4 bits, slot 6, event 5, and the time
    subject: int  # a line's number, and then how long the hart thinks it takes


RECORD = size_of(TimingRecord)
LINE_BITS = 30


class LineQueue(IntEnum):
    """Each has some slots for lines in flight. Those that stall a hart when full come first."""

    MISS = 0
    SHARED_MISS = 1  # the sibling misses too, so a slot is taken for twice as long
    BYPASS = 2
    WRITE = 3
    LOAD = 4
    TENB = 5
    BACKGROUND = 6
    EVICTION = 7


QUEUES = len(LineQueue)
SLOTS_EACH = 8
SLOTS = QUEUES * SLOTS_EACH

# What a request counts towards: the tensor unit's events, 0 to 16, and these.
FENCE = 17
RESULT = 18  # a register, which the hart is taken to need as soon as it expects it
UNAWAITED = 19
EVENTS = 20


class Spent(IntEnum):
    """Where a hart's time goes, besides issuing instructions."""

    L1_MISS = 0
    L2 = 1
    L3 = 2
    DRAM = 3
    MESH = 4
    TENSOR = 5
    BARRIER = 6
    # The weave knows none of the rest.
    FETCH = 7
    POLLERS = 8


CAUSES, WOVEN_CAUSES = len(Spent), Spent.BARRIER + 1


@inlined
def write_record(
    record: TimingRecord, trip: int, slot: int, event: int, line: int, time: int, done: int
) -> None:
    record.head = trip | slot << 4 | event << 10 | time << 15
    record.subject = line | done - time << LINE_BITS


@inlined
def trip_of(record: TimingRecord) -> int:
    return bits(record.head, 0, 4)


@inlined
def slot_of(record: TimingRecord) -> int:
    return bits(record.head, 4, 6)


@inlined
def event_of(record: TimingRecord) -> int:
    return bits(record.head, 10, 5)


@inlined
def time_of(record: TimingRecord) -> int:
    return record.head >> 15


@inlined
def line_in(record: TimingRecord) -> int:
    return bits(record.subject, 0, LINE_BITS)


@inlined
def duration_of(record: TimingRecord) -> int:
    return record.subject >> LINE_BITS


@inlined
def holds_hart(slot: int) -> bool:
    """The other slots belong to units that work beside it."""
    return slot < LineQueue.LOAD * SLOTS_EACH


@inlined
def slot_free_at(slot: int, start: int, done: int) -> int:
    return done + (done - start) * (slot // SLOTS_EACH == LineQueue.SHARED_MISS)


@inlined
def is_sampled(line: int) -> bool:
    """By a hash, so that no stride hides from it, and all readers of a line agree."""
    return bits(line * 0x9E3779B9, 0, 32) < (1 << 32) // SAMPLE


@inlined
def lines_of(trip: int) -> int:
    return SAMPLE if trip == Trip.SAMPLED_READ else 1


@inlined
def is_in_dram(line: int) -> bool:
    return line >= FIRST_DRAM_LINE


@inlined
def home_node(line: int) -> int:
    return line & HOMES - 1 if is_in_dram(line) else bits(line, SCP_BITS - 6, 6)


@inlined
def send_note(link: Link, to: int, tag: int, subject: int, time: int) -> None:
    send(link, to, Kind.TIMING, tag, subject, time, 0)
