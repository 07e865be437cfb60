"""What the checker remembers."""

from enum import IntEnum
from typing import Annotated

from etdist.check.clocks import Blocks, Clock
from memsys.addresses import LINE
from memsys.state import MAX_HARTS
from noc.messages import MAX_SHIRES, Link
from noc.native.containers import ByteBuffer, Table
from noc.native.structs import INLINE, Bytes, Struct, StructArray, Words
from shires.state import BARRIERS, SCRATCHPAD_LINES

EVENTS = 16
READS_KEPT = 4
EVICTS_KEPT = 16
MOST_FINDINGS = 1024


class Problem(IntEnum):
    """Of two findings about the same pair of lines, the earlier in this list explains the other."""

    STACK_OVERFLOW = 0
    MIXED_ATOMICS = 1
    FALSE_SHARING = 2
    MISSING_FENCE = 3
    UNFENCED_STORE = 4
    MISSING_WAIT = 5
    UNAWAITED_EVICT = 6
    COALESCING = 7
    STALE_READ = 8
    STALE_POLL = 9
    DATA_RACE = 10
    LOST_WRITE = 11
    OUT_OF_BOUNDS = 12
    NEVER_WRITTEN = 13
    UNAWAITED_LOAD = 14
    SCRATCHPAD_IN_USE = 15
    MISALIGNED = 16
    BARRIER_COUNTS = 17
    BARRIER_REJOINED = 18
    TRANSFER_CONFLICT = 19


class Blame(IntEnum):
    """What a write has been reported for. The findings that follow from it are left out."""

    RACE = 1
    LOSS = 2


class Access(Struct):
    hart: int
    pc: int
    epoch: int
    mask: int
    act: int  # for a barrier, its count
    launch: int  # counted from 0, among those that shared the chip
    leg: int  # counted from 1


class Completion(Struct):
    """Something that is over once its hart has waited for an event."""

    hart: int
    pc: int  # 0 if there is nothing
    event: int
    ticket: int  # the number of that wait


class Write(Struct):
    """The latest write of some bytes of a line."""

    access: Annotated[Access, INLINE]
    copy: int
    level: int  # the furthest that it has got, before its shire ended
    blame: int
    unfenced_op: int  # the pc of a cache operation that followed it with no fence between
    itself: Annotated[Completion, INLINE]
    cache_ops: Annotated[StructArray[Completion], 2]  # the first to the L2, and to the home


class Line(Struct):
    """Each write gives its bytes the next version. Versions wrap."""

    latest: Annotated[Bytes, LINE]
    at_home: Annotated[Bytes, LINE]
    values: Annotated[Bytes, LINE]
    clock: Annotated[Clock, INLINE]  # released by its atomics and flags
    reads: Annotated[StructArray[Access], READS_KEPT]
    writes: Annotated[ByteBuffer, INLINE]
    flags: int  # masks of bytes: those that the kernel polls,
    outside: int  # those that belong to nothing,
    blank: int  # and those that nobody has written
    stack_owner: int
    version: int


class Copy(Struct):
    versions: Annotated[Bytes, LINE]
    last_write: Annotated[Access, INLINE]


class Evict(Struct):
    """An evict of a line that the hart's caches held."""

    place: int
    version: int  # the line's, and
    old: int  # a mask of the bytes that the copy lacked, at the time
    op: Annotated[Completion, INLINE]


class Finding(Struct):
    problem: int
    place: int
    first: Annotated[Access, INLINE]
    second: Annotated[Access, INLINE]
    times: int
    ordered_at: int
    level: int  # where the first access's data is
    needed: int  # the level, or the event, that the cure must name
    op_pc: int
    got: int
    written: int
    has_values: int
    is_on_its_way: int


class Credits(Struct):
    """What the givers of one counter's credits knew."""

    count: int
    oldest: Annotated[Clock, INLINE]
    others: Annotated[Clock, INLINE]


class Spin(Struct):
    """Reads of one flag that keep giving the same value."""

    place: int
    mask: int
    value: int
    count: int
    complaint: Finding  # withdrawn if the value changes after all


class Agent(Struct):
    """A hart."""

    clock: Annotated[Clock, INLINE]
    credits: Annotated[StructArray[Credits], 2]
    spin: Annotated[Spin, INLINE]
    transfer: Annotated[Clock, INLINE]
    epoch: int  # counts from 1, and moves on at a release
    has_acted: int  # in this epoch
    acquired_at: int  # a pc
    awaited: int  # a mask of the events that something needs a wait for
    waits: Annotated[StructArray[ByteBuffer], EVENTS]  # the epoch of each such wait
    evicts: Annotated[StructArray[Evict], EVICTS_KEPT]
    evict_count: int
    # Its minion's L1 scratchpad, as masks of lines.
    loading: Annotated[Words, 2]
    load_pcs: Annotated[Words, SCRATCHPAD_LINES]
    in_use: int
    user: Annotated[Completion, INLINE]
    scratchpad_load_event: int
    last_receiver: Annotated[Access, INLINE]


class Barrier(Struct):
    clock: Annotated[Clock, INLINE]
    members: int
    last: Annotated[Access, INLINE]
    other: Annotated[Access, INLINE]  # the last join with another count


class Checker(Struct):
    link: Annotated[Link, INLINE]
    blocks: Annotated[Blocks, INLINE]
    lines: Annotated[Table, INLINE]
    copies: Annotated[Table, INLINE]
    now: Annotated[Access, INLINE]  # what is being checked
    earlier: Annotated[Access, INLINE]  # scratch
    repeat: Annotated[Finding, INLINE]  # takes the details of a finding that is already known
    latest: Finding  # the one that was last reported or repeated
    stamp: Annotated[Bytes, LINE]  # scratch
    keeps_order: int  # if not, nothing is ordered, and findings are only suspicions
    ended: int  # a mask of shires
    leg: int
    launches: Annotated[Words, MAX_SHIRES]  # each shire's latest,
    first_legs: Annotated[Words, MAX_SHIRES]  # and the leg in which that began
    launch_ends: Annotated[ByteBuffer, INLINE]  # for each launch, the first leg after its end
    found: int
    index: Annotated[Words, 4 * MOST_FINDINGS]
    findings: Annotated[StructArray[Finding], MOST_FINDINGS]
    barriers: Annotated[StructArray[Barrier], MAX_SHIRES * BARRIERS]
    agents: Annotated[StructArray[Agent], MAX_HARTS]
