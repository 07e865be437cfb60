"""A shire that notices keep waking in vain takes a nap, in which only its own messages wake it.

Without naps, each write under a contended lock would step every shire that waits for the lock. A
nap is about as long as a poll of a contended line takes on a card. It ends early when no other
node has anything to do, so it never makes a hang.
"""

from noc.messages import INSTRUCTION_TIME, SERVICE, Status
from noc.native.primitives import lowest_bit
from noc.native.routines import inlined, routine
from noc.router import Router, link_of

FIRST_NAP = 4 * INSTRUCTION_TIME
LONGEST_NAP = 1024 * INSTRUCTION_TIME
# A step beside a nap is short, so that the shire that ends a barrier does not run on alone.
BUDGET_BESIDE_NAP = 1 << 16


@routine
def follow_naps(router: Router, node: int) -> None:
    """For a step that has just ended. Even polling moves the clock, so every nap ends."""
    link = link_of(router, node)
    if node == SERVICE:
        return
    if link.elapsed:
        router.naps[node] = 0
    if link.status != Status.WATCHING or link.elapsed:
        router.nap_clock += max(link.elapsed, link.retired) + INSTRUCTION_TIME
    if link.status == Status.WATCHING:
        router.wakes_at[node] = router.nap_clock + router.naps[node]
        router.naps[node] = min(max(2 * router.naps[node], FIRST_NAP), LONGEST_NAP)


@routine
def napping(router: Router) -> int:
    """The shires that have notices, but are not to be stepped for them yet."""
    shires = 0 if router.is_aborted else router.ready & router.watching & ~router.addressees
    asleep = 0
    while shires:
        asleep |= (router.wakes_at[lowest_bit(shires)] > router.nap_clock) << lowest_bit(shires)
        shires &= shires - 1
    return asleep


@routine
def awake_nodes(router: Router) -> int:
    """The nodes that are ready, less those in a nap."""
    router.napping = napping(router)
    if router.napping and not router.ready & ~router.napping | router.running | router.held:
        router.nap_clock += LONGEST_NAP
        router.napping = 0
    return router.ready & ~router.napping


@inlined
def budget_beside_naps(router: Router, budget: int) -> int:
    return min(budget, BUDGET_BESIDE_NAP) if router.napping else budget
