"""The messages of a timed run, and the terms that both their ends use.

A hart counts time as if nothing beyond its shire were ever busy or missed. It logs what it asks of
the chip, and the weave answers with its *lag*: what to add to get the true time.
"""

from enum import IntEnum

from memsys.addresses import DRAM_PLACE, LINE, SCP_BITS
from noc.messages import Kind, Link, send
from noc.native.primitives import bits
from noc.native.routines import inlined

FIRST_DRAM_LINE = DRAM_PLACE // LINE
HOMES = 32


class Note(IntEnum):
    """The low 4 bits of a tag. The message's detail is a time."""

    # A hart's log, in its own time. The tag goes on with hart, 6 bits, slot, 6, and event, 5.
    # The subject is a line's number, and from bit 30 on how long the hart thinks it takes.
    READ = 0
    FOLLOW = 1  # a line that is already on its way to the L2
    WRITE = 2
    SIGNAL = 3  # a write that others may be waiting for
    ATOMIC = 4
    POSTED_ATOMIC = 5
    TO_DRAM = 6
    WAIT = 7
    # From a shire: its earliest hart's time. The subject is the others' floor that it waits for.
    FLOOR = 8
    IN_FLIGHT = 9  # the earliest time at which it may have woken another shire
    # From the weave.
    LAG = 10  # the tag goes on with the hart; the subject counts the records woven
    OTHERS = 11  # the floor of the other shires
    WRITTEN = 12  # the subject is a line of this shire's L2SCP
    # Between shires, ahead of the message that they date.
    CREDIT = 13
    TRANSFER = 14


class Queue(IntEnum):
    """Each has some slots for lines in flight. With one of the first three full, a hart stalls."""

    MISS = 0
    BYPASS = 1
    WRITE = 2
    LOAD = 3
    TENB = 4
    BACKGROUND = 5
    EVICTION = 6


QUEUES = len(Queue)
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


CAUSES = len(Spent)


@inlined
def is_in_dram(line: int) -> bool:
    return line >= FIRST_DRAM_LINE


@inlined
def home_node(line: int) -> int:
    return line & HOMES - 1 if is_in_dram(line) else bits(line, SCP_BITS - 6, 6)


@inlined
def send_note(link: Link, to: int, tag: int, subject: int, time: int) -> None:
    send(link, to, Kind.TIMING, tag, subject, time, 0)
