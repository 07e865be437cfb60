"""The memory side of a shire: each hart's port and L1, the L2, and the view of other homes."""

from enum import IntEnum
from typing import Annotated

from memsys.addresses import LINE, PAGE, Geometry
from memsys.census import Census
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
MOST_L2_SETS = 1 << 15
FRAMES = 2048
POLLS = 4
POLLED_WORDS = 4
# A port's `polled_count` has this value when its turn did more than poll a few words.
NOT_JUST_POLLS = POLLED_WORDS + 1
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

    READ_OUTSIDE = 0  # a note's subject is the place, and its detail the size
    WRITE_OUTSIDE = 1
    TENSOR_ERROR = 2  # the subject is an address, and the detail the bit of tensor_error
    DROPPED_LINES = 3  # the subject is the place of one dirty line, and the detail their number
    NOT_COUNTED = 4  # the hart read a counter that is not modelled


class LapseNote(Struct):
    kind: int
    pc: int
    subject: int
    detail: int
    first_hart: int
    harts: int  # a mask of all that made this lapse


class L1(Struct):
    # Translated code tests these two. Each holds a line's address only while it may be used freely.
    read_tags: Annotated[Words, L1_SLOTS]
    write_tags: Annotated[Words, L1_SLOTS]
    stamps: Annotated[Words, L1_SLOTS]  # when each slot was last used
    lines: Annotated[Words, L1_SLOTS]  # each slot's address, or NO_LINE if it is empty
    places: Annotated[Words, L1_SLOTS]
    # The next three are masks of slots.
    dirty: int
    locked: int
    soft_locked: int  # these are replaced only if no other slot can be
    set_mask: int
    is_shared: int  # both harts use this L1, so stamps come from `shared_clock`
    shared_clock: int
    needs_slow_path: int  # the L1 is shared or observed, or has had a line locked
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
    polled_count: int  # how many of `words` this turn has polled
    memory: "ShireMemory"
    l1: L1
    index: int
    stack: int  # its host stack pointer, while it is not running
    waits_for: int
    subject: int  # the line, home or counter that it waits for
    cause: int  # why it ended
    culprit: int  # the address or value behind the cause
    is_spinning: int
    may_be_ahead: int  # in a free run, it has evicted no dirty line since its start or last credit
    store_homes: int  # a mask of the homes whose acknowledgements a fence must await
    cache_op_homes: int  # the same for a wait for cache operations
    owes_fence: int  # an observer waits to hear of its next fence
    last_poll: int  # a report on a hang shows this address and pc
    last_poll_pc: int
    last_noop_atomic: int  # the address of its last atomic, if that changed nothing
    replies_due: int
    kept_poll: int  # a poll that is remembered for longer than those in `polls`
    polls_since_kept: int
    l1_misses: int  # in this launch
    polls: Annotated[Words, POLLS]  # hashes of the address and pc of recent polls
    words: Annotated[StructArray[PolledWord], POLLED_WORDS]
    replies: Annotated[Words, LANES]
    line: Annotated[Bytes, LINE]  # a write is put together here
    own_l1: Annotated[L1, INLINE]


class Frame(Struct):
    """A page of another home's memory, as the shire last fetched it."""

    page: int
    is_fetching: int
    awaited: int  # a mask of the lines that harts wait to read
    overwritten: int  # a mask of the lines that this shire has written since the fetch went out
    readers: int  # a mask of the harts that wait to read
    writers: int  # a mask of the harts that wait to write
    data: Annotated[Bytes, PAGE]


class ShireMemory(Struct):
    link: Link
    index: int
    launched: int  # a mask of the shires in this launch
    geometry: Annotated[Geometry, INLINE]
    ports: Annotated[Words, HARTS_PER_SHIRE]
    dice: Annotated[Dice, INLINE]
    is_seeded: int

    scheduler_stack: int
    # The next four are masks of harts.
    runnable: int
    ack_waiters: int
    storing_harts: int
    fetched: int  # the line that these waited for has just come
    is_urgent: int  # someone waits for what is in the outbox
    changes: int  # grows with anything that a spinning hart might notice
    writer_spins: int  # the running hart is in a spin

    code_start: int
    code_bytes: int
    is_code: Bytes
    find_site: int  # a routine of the port, which `site_of` calls

    edges: Words  # the sorted starts and ends of the spans of places that the kernel may use
    edge_count: int
    span_starts: Annotated[Words, SPAN_HINTS]  # by a hash of the place, the span last found there
    span_bytes: Annotated[Words, SPAN_HINTS]
    lapses: Annotated[StructArray[LapseNote], MOST_LAPSES]
    lapse_count: int

    is_observed: int
    takes_census: int
    roles: Bytes  # for each halfword of code, that of the access which starts there
    watched: Annotated[Table, INLINE]

    body: int  # the L1s and then the L2's slots lie just after this pointer
    is_set_used: Bytes  # so that a short launch ends quickly
    l2_sets: int  # see `cache.l2_sets`
    l2_data: int
    l2_set_mask: int
    l2_clock: int  # counts uses
    has_coalesced: int  # a line may be partial
    coalescing: Annotated[Words, BANKS * COALESCING_ENTRIES]  # tags of partial lines
    next_displaced: int

    home: Annotated[Home, INLINE]
    pages: Annotated[Table, INLINE]
    frames: StructArray[Frame]
    frames_taken: int
    frames_fetching: int

    sent: Annotated[Words, NODES]  # how many requests have gone to each home
    acked: Annotated[Words, NODES]
    acked_before: Annotated[Words, NODES]  # under earlier images, as a home counts from 0 with each
    atomics_sent: Annotated[Words, NODES]  # `sent`, as of the last posted atomic
    unacked_homes: int
    unacked_atomic_homes: int
    delayed_writes: Annotated[ByteBuffer, INLINE]  # WRITE messages that the seed keeps back
    delayed_pages: int  # a Bloom filter of the pages that those touch
    census: Annotated[Census, INLINE]
