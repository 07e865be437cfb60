"""Under some seeds one hart in nine is a straggler: it runs only when all the others wait.

Random delays seldom make one hart later than all the rest, as a consumer that waits for too few
producers needs. Nine has no factor in common with the strides that kernels use. So nine producers
all straggle under different seeds, and 20 seeds in a row try each of them.
"""

from noc.messages import NODES, SERVICE, Status
from noc.native.primitives import lowest_bit
from noc.native.routines import inlined, routine
from noc.router import Router, link_of

GROUPS = 9  # a hart or a shire is in the group of its number's remainder
SEEDS = 20  # of which the last have stragglers
EVERY_NINTH = sum(1 << index for index in range(0, 64, GROUPS)) - (1 << 64)
# A step's `hold` is its stragglers' group plus 1, and this if each of them gets one turn.
ONE_TURN = 16
# The others are taken to wait once they have only polled for this many rounds.
QUIET_ROUNDS = 8
# A wait can look like work. So stragglers get some turns anyway, and are soon let go for good.
ROUNDS_FOR_A_TURN = 64
MOST_ROUNDS, MOST_INSTRUCTIONS = 1 << 11, 1 << 26


def hold_of(seed: int) -> int:
    return max(0, seed % SEEDS - (SEEDS - GROUPS) + 1)


@inlined
def stragglers_of(shire: int, hold: int) -> int:
    """A mask of its harts. As 64 leaves a remainder of 1, its first hart is in its own group."""
    return EVERY_NINTH << (hold % ONE_TURN - 1 + 4 * GROUPS - shire) % GROUPS


@routine
def review_hold(router: Router) -> None:
    """Call this between rounds, when all that were stepped have been posted."""
    has_worked, has_news = router.rounds == 1, False
    for node in range(NODES):
        if router.last_round >> node & 1:
            has_worked |= node != SERVICE and link_of(router, node).elapsed != 0
            has_news |= link_of(router, node).status == Status.EAGER
        if router.ready >> node & 1:
            has_news |= router.pending[node].used != 0
    quiet_rounds = router.quiet_rounds + (1 if has_news else QUIET_ROUNDS)
    router.quiet_rounds = 0 if has_worked else quiet_rounds
    if router.rounds > MOST_ROUNDS or router.retired > MOST_INSTRUCTIONS:
        router.hold = 0


@routine
def hold_for(router: Router, node: int) -> int:
    """The shires of the group are later still, in case a whole shire is one producer."""
    if not router.hold or node == SERVICE:
        return 0
    patience = QUIET_ROUNDS * (2 if node % GROUPS == router.hold - 1 else 1)
    is_due = router.quiet_rounds >= patience or router.rounds % ROUNDS_FOR_A_TURN == 0
    return router.hold + (ONE_TURN if is_due else 0)


@routine
def not_held_up(router: Router) -> int:
    """The nodes that are ready, less the shires in which only stragglers could run."""
    nodes, shires = router.ready, router.ready & router.shires
    while shires:
        shire = lowest_bit(shires)
        shires &= shires - 1
        link = link_of(router, shire)
        is_held_up = link.status == Status.BUSY and not link.retired | router.pending[shire].used
        if is_held_up and hold_for(router, shire) < ONE_TURN:
            nodes &= ~(1 << shire)
    return nodes
