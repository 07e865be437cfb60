"""What the checker remembers."""

from enum import IntEnum
from typing import Annotated

from etdist.check.arena import Arena
from etdist.check.clocks import Clock, Nodes
from memsys.addresses import LINE
from memsys.state import MAX_HARTS
from noc.messages import MAX_SHIRES, Link
from noc.native.containers import ByteBuffer, Table
from noc.native.structs import INLINE, Bytes, Struct, StructArray, Words
from shires.state import BARRIERS, SCRATCHPAD_LINES

EVENTS = 16
TENB_READ = 13  # as the event of anything that a load into TenB must have ended before
TENSOR_READ = 14  # as the event of any wait that may have been for a tensor load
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
    UNAWAITED_READ = 7
    COALESCING = 8
    STALE_READ = 9
    STALE_POLL = 10
    DATA_RACE = 11
    LOST_WRITE = 12
    OUT_OF_BOUNDS = 13
    NEVER_WRITTEN = 14
    UNAWAITED_LOAD = 15
    SCRATCHPAD_IN_USE = 16
    MISALIGNED = 17
    BARRIER_COUNTS = 18
    BARRIER_REJOINED = 19
    TRANSFER_CONFLICT = 20
    STARVED_HOME = 21
    FEW_ROWS = 22
    MISUSE = 23  # of a register or a mask, which the shire has found itself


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
    moment: int
    level: int  # the furthest that it has got, before its shire ended
    blame: int
    unfenced_op: int  # the pc of a cache operation that followed it with no fence between
    complaint: "Finding"  # withdrawn if a cache operation follows after all
    itself: Annotated[Completion, INLINE]
    cache_ops: Annotated[StructArray[Completion], 2]  # the first to the L2, and to the home


class Trace(Struct):
    """An earlier access that no `Write` stands for, and that a later one may race with."""

    access: Annotated[Access, INLINE]
    wait: Annotated[Completion, INLINE]  # of a tensor load
    complaint: "Finding"  # withdrawn if it lost a race to the write that it needed
    chain: "Chain"  # null while it is in none
    next: "Trace"  # in that chain
    next_own: "Trace"  # of the same visitor


class Chain(Struct):
    first: Trace
    known_to: int  # the serial of a clock that is after all of them


class Line(Struct):
    """Each write gives its bytes the next version. Versions wrap."""

    latest: Annotated[Bytes, LINE]
    at_home: Annotated[Bytes, LINE]
    values: Annotated[Bytes, LINE]
    place: int
    clocks: Words  # a `Clock` of what each word has released, if any is a signal
    writes: Annotated[ByteBuffer, INLINE]
    reads: Annotated[Chain, INLINE]  # with the stores that updates have replaced
    updates: Annotated[Chain, INLINE]  # that later ones have replaced
    # The next six are masks of bytes.
    flags: int
    heard: int  # a load of them decides something, and a write may be meant as a signal
    outside: int  # they belong to nothing
    blank: int  # nobody has written them
    twins: int  # several harts have stored the same there, in no order
    crowded: int  # too many to keep
    stack_owner: int  # or -1
    is_ruined: int  # by a stack overflow, from which all the rest follows
    is_doubtful: int  # with other bytes or other values, the same accesses might race
    has_finding: int
    version: int


class Copy(Struct):
    versions: Annotated[Bytes, LINE]
    last_write: Annotated[Access, INLINE]


class Age(Struct):
    """The moments at which a copy's bytes left the L2, and the home. 0 stands for no copy."""

    in_l1: int
    in_l2: int


class Visitor(Struct):
    """A hart, or a shire's L2, at one line. Its copy is one that only an evict removes."""

    line: Line
    who: int
    next: "Visitor"  # in its bucket
    l2: "Visitor"
    age: Annotated[Age, INLINE]
    evicted: Annotated[Age, INLINE]  # of the copy that `evict` removes
    evict: Annotated[Completion, INLINE]
    traces: Trace
    stored: int  # a mask of bytes
    lacks: int  # a mask of the bytes that its copy spoils, unless it stores the same to them
    last_write: Access
    next_debtor: "Visitor"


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
    is_luck: int  # a line that happened to be displaced kept it from doing harm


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


class HotLine(Struct):
    """A line that harts poll from other shires."""

    place: int
    pollers: int
    rate: int  # of their polls
    most_pollers: int  # at once, if those were too many
    poll: Annotated[Access, INLINE]
    next: "HotLine"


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
    asked: int  # a mask of the bytes that its last atomic acquires
    polled: "HotLine"
    poll_rate: int
    # Its minion's L1 scratchpad, as masks of lines.
    loading: Annotated[Words, 2]
    load_pcs: Annotated[Words, SCRATCHPAD_LINES]
    in_use: int
    user: Annotated[Completion, INLINE]
    scratchpad_load_event: int
    tenb_pc: int  # of its latest load into TenB
    last_receiver: Annotated[Access, INLINE]


class Barrier(Struct):
    clock: Annotated[Clock, INLINE]
    members: int
    last: Annotated[Access, INLINE]
    other: Annotated[Access, INLINE]  # the last join with another count


class Checker(Struct):
    link: Annotated[Link, INLINE]
    arena: Annotated[Arena, INLINE]
    nodes: Annotated[Nodes, INLINE]
    lines: Annotated[Table, INLINE]  # pointers
    copies: Annotated[Table, INLINE]
    visitors: Words  # buckets
    bucket_mask: int
    debtors: Visitor  # those that lack some bytes
    hot_lines: Annotated[Words, MAX_SHIRES]  # a list for each home
    has_every_shire: int
    moment: int  # counts accesses
    actor: Agent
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
    swept_at: Annotated[Words, MAX_SHIRES]  # the moment at which its caches may have been emptied
    misses: Annotated[Words, MAX_SHIRES]  # of its L1s, once it has ended
    launch_ends: Annotated[ByteBuffer, INLINE]  # for each launch, the first leg after its end
    found: int
    barriers: Annotated[Words, MAX_SHIRES * BARRIERS]  # these two are made on first use
    agents: Annotated[Words, MAX_HARTS]
    index: Annotated[Words, 4 * MOST_FINDINGS]
    findings: Annotated[StructArray[Finding], MOST_FINDINGS]
