"""What synchronisation orders before what, and the misuse of barriers and transfers."""

from etdist.check.arena import take
from etdist.check.clocks import Clock, advance, hand_over, join, time_of
from etdist.check.findings import keep, report
from etdist.check.launches import is_history
from etdist.check.state import Access, Agent, Barrier, Checker, Completion, Line, Problem
from memsys.observation import Observation, words_of
from memsys.state import HARTS_PER_SHIRE, MAX_HARTS
from noc.native.containers import length, push
from noc.native.primitives import bits, lowest_bit
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, size_of
from shires.state import BARRIERS

AGENT_BYTES, BARRIER_BYTES = size_of(Agent), size_of(Barrier)


@inlined
def agent_of(checker: Checker, hart: int) -> Agent:
    if not checker.agents[hart]:
        checker.agents[hart] = take(checker.arena, AGENT_BYTES)
        Agent(checker.agents[hart]).epoch = 1
    return Agent(checker.agents[hart])


@inlined
def barrier_of(checker: Checker, shire: int, number: int) -> Barrier:
    index = shire * BARRIERS + number
    if not checker.barriers[index]:
        checker.barriers[index] = take(checker.arena, BARRIER_BYTES)
    return Barrier(checker.barriers[index])


@inlined
def _knows(checker: Checker, hart: int, epoch: int) -> bool:
    return hart == checker.now.hart or time_of(checker.actor.clock, hart) >= epoch


@inlined
def is_ordered(checker: Checker, access: Access) -> bool:
    """Whether it comes before what is being checked."""
    return _knows(checker, access.hart, access.epoch) or is_history(checker, access)


@routine
def release(checker: Checker, target: Clock) -> None:
    """A hart's clock need not have its own time, so that harts can go on sharing one."""
    agent = checker.actor
    if checker.keeps_order:
        agent.epoch += agent.has_acted
        agent.has_acted = False
        join(checker.nodes, target, agent.clock)
        advance(checker.nodes, target, checker.now.hart, agent.epoch - 1)


@routine
def acquire(checker: Checker, source: Clock) -> None:
    join(checker.nodes, checker.actor.clock, source)
    checker.actor.acquired_at = checker.now.pc


@routine
def release_words(checker: Checker, line: Line, mask: int) -> None:
    words = words_of(mask)
    while words:
        release(checker, Clock(line.clocks.pointer + lowest_bit(words) * WORD))
        words &= words - 1


@routine
def acquire_words(checker: Checker, line: Line, mask: int) -> None:
    words = words_of(mask)
    while words:
        acquire(checker, Clock(line.clocks.pointer + lowest_bit(words) * WORD))
        words &= words - 1


@routine
def expect_wait(checker: Checker, completion: Completion, event: int) -> None:
    agent = checker.actor
    agent.awaited |= 1 << event
    completion.hart, completion.pc = checker.now.hart, checker.now.pc
    completion.event, completion.ticket = event, length(agent.waits[event])


@routine
def note_wait(checker: Checker, event: int) -> None:
    agent = checker.actor
    if agent.awaited >> event & 1:
        agent.awaited &= ~(1 << event)
        agent.has_acted = True
        push(agent.waits[event], agent.epoch)


@routine
def is_complete(checker: Checker, completion: Completion) -> bool:
    """Whether its wait is ordered before what is being checked."""
    if not completion.pc:
        return False
    waits = Agent(checker.agents[completion.hart]).waits[completion.event]
    if completion.ticket >= length(waits):
        return False
    return _knows(checker, completion.hart, waits.data[completion.ticket])


@routine
def join_barrier(checker: Checker, seen: Observation) -> None:
    number, now, bit = bits(seen.detail, 0, 5), checker.now, 1 << (seen.hart & HARTS_PER_SHIRE - 1)
    barrier = barrier_of(checker, seen.hart >> 6, number)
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
    checker.actor.has_acted = True
    release(checker, barrier.clock)
    if seen.copy:
        acquire(checker, barrier.clock)


@routine
def give_credits(checker: Checker, seen: Observation) -> None:
    minions = seen.mask if seen.place * HARTS_PER_SHIRE < MAX_HARTS else 0
    release(checker, checker.actor.clock)  # so that all who take them can share it
    while minions:
        hart = seen.place * HARTS_PER_SHIRE + 2 * lowest_bit(minions) + (seen.detail >> 1)
        minions &= minions - 1
        credits = agent_of(checker, hart).credits[seen.detail & 1]
        release(checker, credits.others if credits.count else credits.oldest)
        credits.count += 1


@routine
def take_credit(checker: Checker, counter: int) -> None:
    credits = checker.actor.credits[counter]
    acquire(checker, credits.oldest)
    credits.count -= 1
    if credits.count:
        hand_over(checker.nodes, credits.oldest, credits.others)


@routine
def count_credits(checker: Checker) -> None:
    for counter in range(2):
        credits = checker.actor.credits[counter]
        if credits.count:
            acquire(checker, credits.oldest)
            acquire(checker, credits.others)


@routine
def start_transfer(checker: Checker, seen: Observation) -> None:
    if 2 * seen.place >= MAX_HARTS:
        return
    partner = agent_of(checker, 2 * seen.place)
    if seen.detail:
        if partner.last_receiver.pc and not is_ordered(checker, partner.last_receiver):
            report(checker, Problem.TRANSFER_CONFLICT, seen.place, partner.last_receiver)
        keep(partner.last_receiver, checker.now)
        checker.actor.has_acted = True
    release(checker, partner.transfer)
