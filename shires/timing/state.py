"""The timers of a shire and its harts."""

from typing import Annotated

from memsys.ports import give_way
from memsys.state import HARTS_PER_SHIRE, L1_SLOTS, WAYS
from memsys.timing.calendar import Calendar
from memsys.timing.records import QUEUES, TARGETS
from memsys.timing.requester import Requester, ShireCache
from memsys.timing.tags import TagSet
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, Bytes, Counts, Struct, StructArray, Words
from shires.state import BARRIERS, MINIONS_PER_SHIRE, REGISTERS, HartState

FIRST_FLOAT, FIRST_MASK = REGISTERS, 2 * REGISTERS
MULTIPLIER = FIRST_MASK + 8  # instructions wait for it as for a register that they write
SCOREBOARD = MULTIPLIER + 1
CREDITS_DATED = 64
NEIGHBOURHOOD = 8  # minions
PASSING_WAY = L1_SLOTS  # for a line that one lane of a gather brings in, and another pushes out
REPLAY_ENTRIES = 8
MICROCACHE_LINES, FETCHED_PLACES, CODE_LINES = 16, 64, 512
MINIONS_AT_MICROCACHE = 4
HARTS_AT_MICROCACHE = 2 * MINIONS_AT_MICROCACHE
SURVEYED_LINES = 256
MOST_ENTRIES = 32  # a line that is entered this often in a survey is safe
ALL_MINIONS = 34 * MINIONS_PER_SHIRE


class Timer(Struct):
    """Times are the hart's own, unless their names say true."""

    me: Annotated[Requester, INLINE]
    pace: int  # the time that an issue slot takes it, with its sibling competing
    multiplier_pace: int  # the same for a slot of the multiplier
    rivalry: int  # the part of a cycle in which its sibling holds a miss handler
    crowding: int  # how many of every `CYCLE` misses find that the sibling has taken one
    crowded: int  # the sum of that over its misses
    missing: int  # how long its misses have held handlers, since `own_mark`
    ready: Annotated[Words, SCOREBOARD]  # when each register may be used
    # The L1 as it was before the access that is being timed. The first two go by the same hints.
    lines: Annotated[Words, PASSING_WAY + 1]
    quiet_from: Annotated[Words, PASSING_WAY + 1]  # when no hit has anything to wait for
    arrivals: Annotated[Words, PASSING_WAY + 1]
    dirty: Annotated[Words, PASSING_WAY + 1]
    displaced: Annotated[
        Words, PASSING_WAY + 1
    ]  # the line that each way had before, and until when
    displaced_at: Annotated[Words, PASSING_WAY + 1]
    waiting_store: int  # the address of the latest store that has had to wait, and until when
    store_done: int
    evicted_line: int  # that it has pushed out of the L2 to poll it, and has yet to read
    last_start: int  # of any miss
    miss_start: int  # when its latest miss got a handler, and what had held that
    cause_ahead: int
    slots: int  # how many it has filled since `own_mark`
    multiplier_slots: int
    share: int  # the part of a cycle in which it lately had a slot, or waited for one
    multiplier_share: int
    true_mark: int  # when that was measured
    own_mark: int
    holding: int  # how long it lately held miss handlers in each cycle
    replays: int  # counts the accesses that have waited for a line
    replay_queue: Annotated[Words, REPLAY_ENTRIES]  # a ring, of when their lines come
    load_lead: int  # how far a load that it has paused is ahead of it
    must_settle: int
    must_be_first: int
    atomic_line: int  # of its last atomic, and its lag before that
    atomic_lag: int
    leeway: int  # how far it may be from first even so
    multiplier_free: int
    multiplying: int  # how long it has kept the tensor unit at work
    last_row: int  # when the latest tensor store has read its registers
    admissions: Annotated[Words, QUEUES]  # when each unit will take another operation
    cache_ops_free: int  # when their unit can send its next request
    transfer_start: int
    fetch_pace: int  # the time that 32 bytes of code take it, with other harts competing
    last_jump: int  # when its latest taken branch had brought in its target
    last_fetch: int
    last_entry: int  # the pc at which it last told of a line of code
    fetches: int
    microcache: Annotated[Counts, MICROCACHE_LINES]  # a ring of lines of code
    fetched: Annotated[Counts, FETCHED_PLACES]  # the same lines, by their low bits
    credits_given: Annotated[Words, 2]
    credits_taken: Annotated[Words, 2]
    entries: Annotated[Bytes, SURVEYED_LINES]  # into lines of code, by their low bits


class Microcache(Struct):
    """What the last survey found."""

    streams: int
    excess: Annotated[Bytes, MOST_ENTRIES + 8]  # by a line's entries
    users: Annotated[Bytes, SURVEYED_LINES]  # masks of harts
    entries: Annotated[Bytes, SURVEYED_LINES]  # the most of any hart


class ShireTimer(Struct):
    others: int  # the earliest true time of a hart in another shire
    in_flight: int
    passes: int
    splits_loads: int  # turns are shorter than a tensor load that misses
    has_ended: int
    awaiting_memory: int  # masks of harts
    with_unsent: int
    likely_times: Annotated[Words, HARTS_PER_SHIRE]
    last_looks: Annotated[Words, HARTS_PER_SHIRE]  # the line that each polls, if it does
    wakes_until: int  # spinners look again after every pass, until the floor is here
    last_joins: Annotated[Words, BARRIERS]
    timers: Annotated[StructArray[Timer], HARTS_PER_SHIRE]
    cache: Annotated[ShireCache, INLINE]
    code: Annotated[Counts, CODE_LINES]  # the instruction cache, and when each line truly came
    code_times: Annotated[Words, CODE_LINES]
    is_surveying: int
    survey_began: int  # or the rest after it
    microcaches: Annotated[StructArray[Microcache], HARTS_PER_SHIRE // HARTS_AT_MICROCACHE]
    # Lines of the scratchpad that were lately filled. A true time's low bits say by which hart.
    targets: Annotated[StructArray[TagSet], TARGETS // WAYS]
    barriers: Annotated[Calendar, INLINE]
    crossbar: Annotated[Calendar, INLINE]
    store_ports: Annotated[StructArray[Calendar], MINIONS_PER_SHIRE // NEIGHBOURHOOD]
    # The rest is always written before it is read.
    true_credit_times: Annotated[Words, HARTS_PER_SHIRE * 2 * CREDITS_DATED]
    # By partner and then by minion, the true time at which the partner began their transfer.
    partner_starts: Annotated[Words, ALL_MINIONS * MINIONS_PER_SHIRE]


@inlined
def timer_of(hart: HartState) -> Timer:
    return Timer(hart.timer)


@inlined
def true_time(timer: Timer) -> int:
    return timer.me.now + timer.me.lag


@inlined
def likely_time(timer: Timer) -> int:
    """The true time, with a guess at what the weave has yet to add."""
    unwoven = timer.me.logged - timer.me.woven
    return true_time(timer) + timer.load_lead + unwoven * timer.me.lag_per_record


@inlined
def is_settled(timer: Timer) -> bool:
    return timer.me.logged == timer.me.woven


@routine
def settle_time(hart: HartState) -> int:
    """Wait to learn the true time, which another hart or the kernel itself is about to see."""
    timer = timer_of(hart)
    while not is_settled(timer):
        timer.must_settle = True
        give_way(hart.port)
    timer.must_settle = timer.me.is_calm = False
    timer.me.cache.last_meeting = true_time(timer)
    return true_time(timer)


@inlined
def note_in_flight(hart: HartState) -> None:
    """The hart may be waking another shire, which must not be left behind."""
    shire, time = ShireTimer(hart.shire.timer), true_time(timer_of(hart))
    shire.in_flight = min(shire.in_flight, time)


@routine
def end_timed_turn(hart: HartState) -> None:
    give_way(hart.port)
