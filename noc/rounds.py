"""Who steps in a seeded round, and for how long. Random delays drive the shires apart.

A delayed shire leaves a core idle, and each round costs a cluster a round trip. So delays stop
while most shires only compute, and all end together when no other node has anything to do.
"""

from noc.dice import one_in, pick, pick_bit
from noc.messages import SERVICE, Link, Status
from noc.naps import awake_nodes
from noc.native.primitives import count_bits, lowest_bit
from noc.native.routines import inlined, routine
from noc.router import Router, link_of
from noc.stragglers import not_held_up, review_hold

# Budgets start small and grow: short runs interleave finely, and long ones stay quick.
FIRST_BUDGET_BITS = 15
LAST_BUDGET_BITS = 24
BUDGET_CHOICES = 8
LONGEST_UNEVEN_BITS = 19
SHORTEST_EVEN_BUDGET = 1 << 20
# After a wait, shires are driven apart for this many instructions. Now and then it is far more.
SPELL, LONG_SPELL = 1 << 21, 1 << 24
LONG_SPELL_ODDS = 8
DELAY_ODDS = 4
DELAY_CHOICES = 6  # a delay lasts 1 to 32 rounds


@routine
def _stopped_at_work(router: Router, shires: int, status: int) -> int:
    """Those whose last step took time, and ended with that status."""
    stopped = 0
    while shires:
        link = link_of(router, lowest_bit(shires))
        stopped |= (link.elapsed != 0 and link.status == status) << lowest_bit(shires)
        shires &= shires - 1
    return stopped


@routine
def _are_far_apart(router: Router, computing: int) -> bool:
    """Tell whether the shires have been driven apart for long enough, since none was computing."""
    if not computing:
        router.computed = router.spell = 0
    elif computing & router.last_round:
        router.computed += router.round_budget
    if router.computed >= SPELL and not router.spell:
        router.spell = LONG_SPELL if one_in(router.dice, LONG_SPELL_ODDS) else SPELL
    return 0 < router.spell <= router.computed


@routine
def _is_service_awaited(router: Router) -> bool:
    shires = router.shires & ~router.ready & ~router.finished if router.ready >> SERVICE else 0
    while shires:
        if link_of(router, lowest_bit(shires)).awaited >> SERVICE:
            return True
        shires &= shires - 1
    return False


@inlined
def _has_waited(link: Link) -> bool:
    """For another shire, as at a barrier. What follows such a wait is most worth a delay."""
    return link.status <= Status.WATCHING and not link.awaited


@routine
def _not_delayed(router: Router, nodes: int) -> int:
    chosen, shires = nodes & 1 << SERVICE, nodes & router.shires
    while shires:
        shire = lowest_bit(shires)
        shires &= shires - 1
        if router.delayed_until[shire] > router.rounds:
            continue
        may_delay = router.rounds >= router.first_delay or _has_waited(link_of(router, shire))
        if may_delay and one_in(router.dice, DELAY_ODDS):
            router.delayed_until[shire] = router.rounds + (1 << pick(router.dice, DELAY_CHOICES))
        else:
            chosen |= 1 << shire
    return chosen


@routine
def _end_delays(router: Router, shires: int) -> int:
    """Two shires go on one at a time. More go on together, and for a while few are delayed."""
    if count_bits(shires) <= 2:
        return 1 << pick_bit(router.dice, shires)
    router.first_delay = router.rounds + count_bits(shires) // 2
    for shire in range(SERVICE):
        router.delayed_until[shire] = 0
    return shires


@inlined
def _uneven_budget(router: Router) -> int:
    most = min(FIRST_BUDGET_BITS + router.rounds // 8, LAST_BUDGET_BITS)
    return 1 << min(most - pick(router.dice, BUDGET_CHOICES), LONGEST_UNEVEN_BITS)


@inlined
def _even_budget(router: Router, eager: int) -> int:
    """It shrinks while shires stop early, since they then fall behind, or send much at once."""
    budget = router.round_budget // 2 if eager else router.round_budget * 2
    return min(max(budget, SHORTEST_EVEN_BUDGET), 1 << LAST_BUDGET_BITS)


@routine
def _choose_nodes(router: Router) -> int:
    """While stragglers are held back, there may be none."""
    router.rounds += 1
    if router.hold:
        review_hold(router)
    if router.hold:
        router.round_budget = _uneven_budget(router)
        return not_held_up(router)
    nodes = awake_nodes(router)
    shires = nodes & router.shires
    eager = _stopped_at_work(router, shires, Status.EAGER)
    computing = eager | _stopped_at_work(router, shires, Status.BUSY)
    undelayed = computing if _are_far_apart(router, computing) else 0
    if 2 * count_bits(undelayed) > count_bits(shires):
        router.round_budget = _even_budget(router, eager)
        return nodes
    router.round_budget = _uneven_budget(router)
    chosen = undelayed | _not_delayed(router, nodes & ~undelayed)
    return chosen if chosen else _end_delays(router, nodes)


@routine
def choose_round(router: Router) -> int:
    """Return a mask of the nodes that step next."""
    # The service answers between rounds, so that those who asked it need not miss one.
    if _is_service_awaited(router):
        return 1 << SERVICE
    router.last_round = _choose_nodes(router)
    while not router.last_round:
        router.last_round = _choose_nodes(router)
    return router.last_round
