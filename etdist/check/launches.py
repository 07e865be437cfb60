"""Tells apart the launches that share the chip. One that has ended is history to later ones."""

from etdist.check.state import Access, Agent, Barrier, Checker, Finding
from memsys.state import HARTS_PER_SHIRE
from noc.messages import MAX_SHIRES
from noc.native.containers import length, push
from noc.native.routines import inlined, routine
from shires.state import BARRIERS

RUNNING = 1 << 62  # as the leg before which a launch ended


@inlined
def is_history(checker: Checker, access: Access) -> bool:
    """Whether its launch had ended when that of the access being checked began."""
    return checker.launch_ends.data[access.launch] <= checker.first_legs[checker.now.hart >> 6]


@inlined
def has_ended(checker: Checker, access: Access) -> bool:
    """Whether its shire has ended the launch, and so emptied its caches."""
    shire = access.hart >> 6
    return checker.ended >> shire & 1 != 0 or checker.launches[shire] != access.launch


@routine
def _start_shire(checker: Checker, shire: int) -> None:
    checker.launches[shire], checker.first_legs[shire] = length(checker.launch_ends), checker.leg
    checker.ended &= ~(1 << shire)
    checker.swept_at[shire], checker.misses[shire] = checker.moment, 0
    for hart in range(shire * HARTS_PER_SHIRE, (shire + 1) * HARTS_PER_SHIRE):
        agent = Agent(checker.agents[hart])
        if agent.pointer:
            agent.epoch += 1
            agent.credits[0].count = agent.credits[1].count = 0
            agent.loading[0] = agent.loading[1] = agent.in_use = agent.acquired_at = 0
            agent.spin.count, agent.spin.complaint = 0, Finding(0)
    for number in range(shire * BARRIERS, (shire + 1) * BARRIERS):
        if checker.barriers[number]:
            Barrier(checker.barriers[number]).members = 0


@routine
def begin_leg(checker: Checker, resumed: int) -> None:
    """The launches on the shires in this mask go on. All others have ended."""
    checker.leg += 1
    for shire in range(MAX_SHIRES):
        launch = checker.launches[shire]
        if checker.first_legs[shire] and not resumed >> shire & 1:
            checker.launch_ends.data[launch] = min(checker.launch_ends.data[launch], checker.leg)


@routine
def begin_launch(checker: Checker, shires: int) -> None:
    for shire in range(MAX_SHIRES):
        if shires >> shire & 1:
            _start_shire(checker, shire)
    push(checker.launch_ends, RUNNING)
