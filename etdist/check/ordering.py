"""What synchronisation orders before what, and the misuse of barriers and transfers."""

from etdist.check.clocks import Clock, hand_over, join, set_time, time_of
from etdist.check.findings import keep, report
from etdist.check.launches import is_history
from etdist.check.state import Access, Agent, Checker, Completion, Problem
from memsys.observation import Observation
from memsys.state import HARTS_PER_SHIRE, MAX_HARTS
from noc.native.containers import length, push
from noc.native.primitives import bits, lowest_bit
from noc.native.routines import inlined, routine
from shires.state import BARRIERS


@inlined
def actor(checker: Checker) -> Agent:
    return checker.agents[checker.now.hart]


@inlined
def _knows(checker: Checker, hart: int, epoch: int) -> bool:
    return hart == checker.now.hart or time_of(actor(checker).clock, hart) >= epoch


@inlined
def is_ordered(checker: Checker, access: Access) -> bool:
    """Whether it comes before what is being checked."""
    return is_history(checker, access) or _knows(checker, access.hart, access.epoch)


@routine
def release(checker: Checker, target: Clock) -> None:
    agent = actor(checker)
    if not checker.keeps_order:
        return
    if agent.has_acted:
        set_time(checker.blocks, agent.clock, checker.now.hart, agent.epoch)
        agent.epoch += 1
        agent.has_acted = False
    join(checker.blocks, target, agent.clock)


@routine
def acquire(checker: Checker, source: Clock) -> None:
    if checker.keeps_order:
        join(checker.blocks, actor(checker).clock, source)
    actor(checker).acquired_at = checker.now.pc


@routine
def expect_wait(checker: Checker, completion: Completion, event: int) -> None:
    agent = actor(checker)
    agent.awaited |= 1 << event
    completion.hart, completion.pc = checker.now.hart, checker.now.pc
    completion.event, completion.ticket = event, length(agent.waits[event])


@routine
def note_wait(checker: Checker, event: int) -> None:
    agent = actor(checker)
    if agent.awaited >> event & 1:
        agent.awaited &= ~(1 << event)
        agent.has_acted = True
        push(agent.waits[event], agent.epoch)


@routine
def is_complete(checker: Checker, completion: Completion) -> bool:
    """Whether its wait is ordered before what is being checked."""
    waits = checker.agents[completion.hart].waits[completion.event]
    if not completion.pc or completion.ticket >= length(waits):
        return False
    return _knows(checker, completion.hart, waits.data[completion.ticket])


@routine
def join_barrier(checker: Checker, seen: Observation) -> None:
    number, now, bit = bits(seen.detail, 0, 5), checker.now, 1 << (seen.hart & HARTS_PER_SHIRE - 1)
    barrier = checker.barriers[(seen.hart >> 6) * BARRIERS + number]
    now.act = bits(seen.detail, 5, 8) + 1
    if not seen.mask:
        barrier.members = 0
    is_changed = barrier.last.act != now.act
    if is_changed:
        keep(barrier.other, barrier.last)
    is_clash = is_changed and barrier.members != 0
    if barrier.other.act and (is_clash or not is_ordered(checker, barrier.other)):
        report(checker, Problem.BARRIER_COUNTS, number, barrier.other)
    elif barrier.members & bit:
        report(checker, Problem.BARRIER_REJOINED, number, barrier.last)
    barrier.members |= bit
    keep(barrier.last, now)
    actor(checker).has_acted = True
    release(checker, barrier.clock)
    if seen.copy:
        acquire(checker, barrier.clock)


@routine
def give_credits(checker: Checker, seen: Observation) -> None:
    minions = seen.mask
    while minions:
        hart = seen.place * HARTS_PER_SHIRE + 2 * lowest_bit(minions) + (seen.detail >> 1)
        minions &= minions - 1
        credits = checker.agents[hart].credits[seen.detail & 1]
        release(checker, credits.others if credits.count else credits.oldest)
        credits.count += 1


@routine
def take_credit(checker: Checker, counter: int) -> None:
    credits = actor(checker).credits[counter]
    acquire(checker, credits.oldest)
    credits.count -= 1
    if credits.count:
        hand_over(checker.blocks, credits.oldest, credits.others)


@routine
def count_credits(checker: Checker) -> None:
    for counter in range(2):
        credits = actor(checker).credits[counter]
        if credits.count:
            acquire(checker, credits.oldest)
            acquire(checker, credits.others)


@routine
def start_transfer(checker: Checker, seen: Observation) -> None:
    if 2 * seen.place >= MAX_HARTS:
        return
    partner = checker.agents[2 * seen.place]
    if seen.detail:
        if partner.last_receiver.pc and not is_ordered(checker, partner.last_receiver):
            report(checker, Problem.TRANSFER_CONFLICT, seen.place, partner.last_receiver)
        keep(partner.last_receiver, checker.now)
        actor(checker).has_acted = True
    release(checker, partner.transfer)
