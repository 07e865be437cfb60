"""The memory side of a shire: each hart's port and L1, the L2, and the view of other homes."""

from enum import IntEnum
from typing import Annotated

from memsys.addresses import LINE, PAGE, Geometry
from memsys.storage.home import Home
from noc.dice import Dice
from noc.messages import MAX_SHIRES, NODES, Link
from noc.native.containers import ByteBuffer, Table
from noc.native.structs import INLINE, Bytes, Struct, StructArray, Words

HARTS_PER_SHIRE = 64
MAX_HARTS = MAX_SHIRES * HARTS_PER_SHIRE
EVERY_HART_MASK = -1
WAYS = 4
L1_SLOTS = 16 * WAYS
BANKS = 4
COALESCING_ENTRIES = 32
FRAMES = 2048
POLLS = 4
POLLED_WORDS = 4
ANYTHING = POLLED_WORDS + 1  # as a count of those: the hart does more than read them
LANES = 8
MOST_LAPSES = 64
SPAN_HINTS = 64
# A port's clock counts this much per instruction, which leaves room to order a gather's lanes.
TICKS = 16


class Wait(IntEnum):
    """What a hart is parked for."""

    NOTHING = 0
    LINE = 1
    ACK = 2
    REPLY = 3
    CREDIT = 4
    COOPERATION = 5
    TRANSFER = 6
    CHANGE = 7  # it spins, and nothing that it could see has changed
    INTERRUPT = 8
    ENDED = 9


class Lapse(IntEnum):
    """A mistake that a card lets pass in silence."""

    READ_OUTSIDE = 0  # the subject is a place, and the detail a size
    WRITE_OUTSIDE = 1
    TENSOR_ERROR = 2  # an address, and the bit of tensor_error
    DROPPED_LINES = 3  # the place of one, and their number
    NOT_COUNTED = 4  # it read a counter that is not modelled


class LapseNote(Struct):
    kind: int
    pc: int
    subject: int
    detail: int
    first_hart: int
    harts: int  # a mask


class L1(Struct):
    # Translated code tests these two. Each holds a line's address only while it may be used freely.
    read_tags: Annotated[Words, L1_SLOTS]
    write_tags: Annotated[Words, L1_SLOTS]
    stamps: Annotated[Words, L1_SLOTS]
    lines: Annotated[Words, L1_SLOTS]  # addresses; NO_LINE if empty
    places: Annotated[Words, L1_SLOTS]
    dirty: int  # masks of slots
    locked: int
    soft_locked: int  # replaced only if nothing else can be
    set_mask: int
    is_shared: int  # by both harts, whose clocks then cannot serve as stamps
    shared_clock: int
    is_unusual: int  # shared, observed, or once locked
    data: Annotated[Bytes, L1_SLOTS * LINE]


class PolledWord(Struct):
    place: int
    size: int
    value: int
    pc: int


class Port(Struct):
    """A hart, as the memory system sees it."""

    pc: int
    clock: int
    limit: int  # the clock at which its turn ends
    word_count: int  # of those read in this turn
    memory: "ShireMemory"
    l1: L1
    index: int
    stack: int
    waits_for: int
    subject: int  # of the wait
    cause: int
    culprit: int  # the address or value behind the cause
    is_spinning: int
    may_lead: int  # in a free run, it has published nothing since it was let go
    store_homes: int  # masks of the homes that a fence, or a wait for cache operations, must hear
    cache_op_homes: int
    owes_fence: int  # an observer waits to hear of its next fence
    last_poll: int  # the address, and the pc, for a report on a hang
    last_poll_pc: int
    fruitless_atomic: int
    replies_due: int
    kept_poll: int
    polls_since_kept: int
    l1_misses: int  # in this launch
    polls: Annotated[Words, POLLS]
    words: Annotated[StructArray[PolledWord], POLLED_WORDS]
    replies: Annotated[Words, LANES]
    line: Annotated[Bytes, LINE]  # scratch, to compose a write in
    own_l1: Annotated[L1, INLINE]


class L2Set(Struct):
    tags: Annotated[Words, WAYS]  # place + 1; 0 if empty
    states: Annotated[Words, WAYS]  # the time of last use, times 256, plus the flags of `l2`


class Frame(Struct):
    """A page of another home's memory, as last fetched."""

    page: int
    is_fetching: int
    awaited: int  # masks of lines
    overwritten: int  # by this shire, since the fetch went out
    readers: int  # masks of the harts that wait
    writers: int
    data: Annotated[Bytes, PAGE]


class ShireMemory(Struct):
    link: Link
    index: int
    launched: int  # the mask of shires
    geometry: Annotated[Geometry, INLINE]
    ports: Annotated[Words, HARTS_PER_SHIRE]
    dice: Annotated[Dice, INLINE]
    is_seeded: int

    scheduler_stack: int
    runnable: int  # masks of harts
    ack_waiters: int
    storing_harts: int
    fetched: int  # those whose line has just come
    is_urgent: int  # someone waits for what is in the outbox
    changes: int  # grows with anything that a spinning hart might notice
    writer_spins: int  # the running hart is in a spin

    code_start: int
    code_bytes: int
    is_code: Bytes

    edges: Words  # sorted places, at which being in memory that the kernel may use flips
    edge_count: int
    span_starts: Annotated[Words, SPAN_HINTS]  # by a hash of the place, the span last found there
    span_bytes: Annotated[Words, SPAN_HINTS]
    lapses: Annotated[StructArray[LapseNote], MOST_LAPSES]
    lapse_count: int

    is_observed: int
    takes_census: int
    is_poll: Bytes  # like is_code: the loads with which the kernel waits for a change
    census: Annotated[Table, INLINE]
    watched: Annotated[Table, INLINE]

    l2_sets: StructArray[L2Set]
    l2_data: int
    l2_set_mask: int
    l2_clock: int
    coalescing: Annotated[Words, BANKS * COALESCING_ENTRIES]  # tags of partial lines
    next_displaced: int

    home: Annotated[Home, INLINE]
    pages: Annotated[Table, INLINE]
    frames: StructArray[Frame]
    frames_taken: int
    frames_fetching: int

    sent: Annotated[Words, NODES]  # requests to each home
    acked: Annotated[Words, NODES]
    acked_before: Annotated[Words, NODES]  # a home counts from 0 with each new image
    atomics_sent: Annotated[Words, NODES]  # `sent`, as of the last posted atomic
    unacked_homes: int
    unacked_atomic_homes: int
    held: Annotated[ByteBuffer, INLINE]  # writes that the seed delays
    held_pages: int  # a filter
