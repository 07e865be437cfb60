"""Finds a line that is polled so hard that its home shire gets no memory for its own harts.

A shire's cache serves one global atomic in 10 cycles, and other shires before its own harts.
"""

from etdist.check.arena import take
from etdist.check.findings import keep, report
from etdist.check.state import Agent, Checker, HotLine, Problem
from memsys.addresses import SCP_BITS, is_dram
from memsys.observation import Observation
from memsys.state import HARTS_PER_SHIRE
from noc.messages import MAX_SHIRES
from noc.native.primitives import bits
from noc.native.routines import inlined, routine
from noc.native.structs import size_of

HOT_LINE_BYTES = size_of(HotLine)
ROUND_TRIP = 216  # cycles
ONE_A_CYCLE = 1 << 20  # as a rate
# On a card, 24 pollers stop the home and 20 do not. A stopped shire still gets a few hundred lines.
STARVING_RATE = 22 * ONE_A_CYCLE // ROUND_TRIP
LEAST_MISSES = 512


@inlined
def _home_of(checker: Checker, place: int) -> int:
    """DRAM's lines are spread over the caches of a whole chip. A smaller one has no such map."""
    if is_dram(place):
        return bits(place, 6, 5) if checker.has_every_shire else MAX_SHIRES
    return place >> SCP_BITS


@routine
def _stop(agent: Agent) -> None:
    if agent.pointer and agent.polled.pointer:
        agent.polled.pollers -= 1
        agent.polled.rate -= agent.poll_rate
        agent.polled = HotLine(0)


@routine
def note_polling(checker: Checker, seen: Observation) -> None:
    agent, home = checker.actor, _home_of(checker, seen.place)
    _stop(agent)
    if not seen.place or home >= MAX_SHIRES or home == seen.hart >> 6:
        return
    line = HotLine(checker.hot_lines[home])
    while line.pointer and line.place != seen.place:
        line = line.next
    if not line.pointer:
        line = HotLine(take(checker.arena, HOT_LINE_BYTES))
        line.place, line.next = seen.place, HotLine(checker.hot_lines[home])
        checker.hot_lines[home] = line.pointer
    agent.polled, agent.poll_rate = line, ONE_A_CYCLE // (ROUND_TRIP + seen.detail)
    line.pollers += 1
    line.rate += agent.poll_rate
    if line.rate >= STARVING_RATE and line.pollers > line.most_pollers:
        line.most_pollers = line.pollers
        keep(line.poll, checker.now)


@routine
def settle_pollers(checker: Checker, seen: Observation) -> None:
    """A shire has ended. Report the lines whose homes are now known to have had work to do."""
    checker.misses[seen.hart >> 6] = seen.detail
    for hart in range(seen.hart, seen.hart + HARTS_PER_SHIRE):
        _stop(Agent(checker.agents[hart]))
    for home in range(MAX_SHIRES):
        line = HotLine(checker.hot_lines[home] if checker.misses[home] >= LEAST_MISSES else 0)
        while line.pointer:
            if line.most_pollers:
                keep(checker.now, line.poll)
                finding = report(checker, Problem.STARVED_HOME, line.place, line.poll)
                finding.needed, finding.got, line.most_pollers = home, line.most_pollers, 0
            line = line.next
