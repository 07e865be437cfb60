"""The timers of a shire and its harts."""

from typing import Annotated

from memsys.ports import give_way
from memsys.state import HARTS_PER_SHIRE, L1_SLOTS
from memsys.timing.calendar import Calendar
from memsys.timing.records import QUEUES
from memsys.timing.requester import Requester, ShireCache
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, Struct, StructArray, Words
from shires.state import BARRIERS, MINIONS_PER_SHIRE, REGISTERS, HartState

FIRST_FLOAT, FIRST_MASK = REGISTERS, 2 * REGISTERS
SCOREBOARD = FIRST_MASK + 8
CREDITS_DATED = 64
NEIGHBOURHOOD = 8  # minions
ALL_MINIONS = 34 * MINIONS_PER_SHIRE


class Timer(Struct):
    """Times are the hart's own, unless their names say true."""

    me: Annotated[Requester, INLINE]
    pace: int  # the time that an issue slot takes it, with its sibling competing
    miss_queue: int
    missing: int  # how long its misses have held handlers, since `own_mark`
    ready: Annotated[Words, SCOREBOARD]  # when each register may be used
    # The L1 as it was before the access that is being timed. The first two go by the same hints.
    lines: Annotated[Words, L1_SLOTS]
    arrivals: Annotated[Words, L1_SLOTS]
    dirty: Annotated[Words, L1_SLOTS]
    share: int  # the part of a cycle in which it lately was not waiting
    true_mark: int  # when that was measured, and how long it had been busy by then
    own_mark: int
    busy_mark: int
    misses_rarely: int
    load_lead: int  # how far a load that it has paused is ahead of it
    lag_per_record: int  # in the last round
    must_settle: int
    must_be_first: int
    multiplier_free: int
    multiplying: int  # how long it has kept the tensor unit at work
    store_unit_free: int
    admissions: Annotated[Words, QUEUES]  # when each unit will take another operation
    transfer_start: int
    credits_given: Annotated[Words, 2]
    credits_taken: Annotated[Words, 2]
    true_credit_times: Annotated[Words, 2 * CREDITS_DATED]


class ShireTimer(Struct):
    others: int  # the earliest true time of a hart in another shire
    in_flight: int
    passes: int
    splits_loads: int  # turns are shorter than a tensor load that misses
    has_ended: int
    awaiting_memory: int  # masks of harts
    with_unsent: int
    likely_times: Annotated[Words, HARTS_PER_SHIRE]
    last_joins: Annotated[Words, BARRIERS]
    timers: Annotated[StructArray[Timer], HARTS_PER_SHIRE]
    cache: Annotated[ShireCache, INLINE]
    barriers: Annotated[Calendar, INLINE]
    crossbar: Annotated[Calendar, INLINE]
    store_ports: Annotated[StructArray[Calendar], MINIONS_PER_SHIRE // NEIGHBOURHOOD]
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
    return true_time(timer) + timer.load_lead + unwoven * timer.lag_per_record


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
