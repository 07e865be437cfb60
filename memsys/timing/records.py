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
    FILL = 2  # a read into a line of the scratchpad that other harts fill too
    FOLLOW = 3  # a line that may still be on its way to the L2
    WRITE = 4
    SIGNAL = 5  # a write that others may be waiting for
    GLOBAL_STORE = 6  # the same for part of a line, whose rest the home must have
    ATOMIC = 7
    POSTED_ATOMIC = 8
    TO_DRAM = 9
    REGISTERS = 10  # in place of a line, it has their count above the shire that sends them
    WAIT = 11


class Note(IntEnum):
    """The low 4 bits of a tag. The message's detail is a time."""

    # From a shire. The tag goes on with the hart, and the subject counts the payload's records.
    LOG = 0
    # From a shire: its earliest hart's time. The subject is the others' floor that it waits for.
    # The tag goes on with whether its harts are in a convoy, and could have logged more.
    FLOOR = 1
    IN_FLIGHT = 2  # the earliest time at which it may have woken another shire
    # From the weave.
    # Its tag goes on with the hart, if it is calm, and if it waited for another hart's write.
    LAG = 3  # the subject counts its records
    OTHERS = 4  # the floor of the other shires
    WRITTEN = 5  # the subject is a line of this shire's L2SCP
    # Between shires, ahead of the message that they date.
    CREDIT = 6
    TRANSFER = 7
    STARVED = 8  # from the weave: the subject is a sub-bank that pollers keep busy until then


class TimingRecord(Struct):
    """An entry of a hart's log, in its own time."""

    head: int  # from the low end: trip 4 bits, slot 6, event 5, and the time
    subject: int  # a line's number, how long the hart thinks it takes, and its place


RECORD = size_of(TimingRecord)
LINE_BITS, DURATION_BITS, PLACE_BITS = 30, 27, 7
# A *place* says where a line goes. For a read or a follower, it is a way of the L2 plus 1, or 0.
# For a fill, it is one of these targets.
TARGETS = 64


class LineQueue(IntEnum):
    """Each has some slots for lines in flight. Those that stall a hart when full come first."""

    MISS = 0
    BYPASS = 1
    WRITE = 2
    LOAD = 3
    TENB = 4
    EVICTION = 5
    BACKGROUND = 6  # cache operations and fills of the scratchpad


QUEUES = len(LineQueue)
SLOTS_EACH, BACKGROUND_SLOTS = 8, 16
SLOTS = LineQueue.BACKGROUND * SLOTS_EACH + BACKGROUND_SLOTS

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
    record: TimingRecord,
    trip: int,
    slot: int,
    event: int,
    line: int,
    time: int,
    done: int,
    place: int,
) -> None:
    record.head = trip | slot << 4 | event << 10 | time << 15
    record.subject = line | (done - time | place << DURATION_BITS) << LINE_BITS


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
    return bits(record.subject, LINE_BITS, DURATION_BITS)


@inlined
def place_in(record: TimingRecord) -> int:
    return bits(record.subject, LINE_BITS + DURATION_BITS, PLACE_BITS)


@inlined
def holds_hart(slot: int) -> bool:
    """The other slots belong to units that work beside it."""
    return slot < LineQueue.LOAD * SLOTS_EACH


@inlined
def is_sampled(line: int) -> bool:
    """By a hash of its set in the L3, so that no stride hides from it, and all readers agree."""
    return bits(bits(line, 0, 17) * 0x9E3779B9, 0, 32) < (1 << 32) // SAMPLE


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
