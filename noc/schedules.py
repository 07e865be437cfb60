"""Whom to step next: as work arrives, in seeded or timed rounds, or as a log says."""

from noc.dice import pick_bit
from noc.messages import NODES, SERVICE, Status
from noc.naps import awake_nodes, budget_beside_naps, follow_naps
from noc.native.containers import length
from noc.native.primitives import bits, lowest_bit, next_bit
from noc.native.routines import inlined, routine
from noc.pace import (
    NEVER,
    begin_span,
    horizon,
    post_or_hold,
    release_due,
    release_first,
    slowest_time,
    startable,
)
from noc.rounds import choose_round
from noc.router import (
    BUDGET_BITS,
    NODE_BITS,
    LogEvent,
    Router,
    Stop,
    Team,
    link_of,
    post,
    start,
    team_of,
)
from noc.stragglers import hold_for

WAIT = -1  # for a running step to end
OVER = -2  # nothing runs, and `router.stop` says why

# The other harts outlive a fault, as on the chip, but may well wait for the dead one forever.
GRACE_INSTRUCTIONS = 1 << 30
GRACE_STEPS = 20_000
TIMED_BUDGET = 1 << 23
LEAST_ROUNDS = 8  # in the first slice, since a pause undoes the fetches in flight


@routine
def _reason_of_team(router: Router, team: Team) -> int:
    if not team.shires & ~router.finished:
        return Stop.PAUSED
    if team.steps_at_fault and (
        team.retired > team.retired_at_fault + GRACE_INSTRUCTIONS
        or router.steps > team.steps_at_fault + GRACE_STEPS
    ):
        return Stop.FAULTED
    return Stop.INSTRUCTION_LIMIT if team.retired > team.max_instructions else Stop.NONE


@routine
def _reason_to_stop(router: Router) -> int:
    is_ending = router.is_aborted or router.finished == router.shires
    if not router.ready | router.running | router.held:
        return Stop.FINISHED if is_ending else Stop.HUNG
    if is_ending:
        return Stop.NONE
    for index in range(router.team_count):
        reason = _reason_of_team(router, router.teams[index])
        if reason:
            router.subject = index
            return reason
    if router.requested_stop:
        router.subject = router.requested_subject
        return router.requested_stop
    is_due = router.steps >= router.pause_at_step or router.retired >= router.pause_at_retired
    return Stop.PAUSED if is_due and router.rounds >= LEAST_ROUNDS else Stop.NONE


@routine
def _start(router: Router, node: int, budget: int, span: int) -> int:
    team = team_of(router, node)
    capped = max(1, min(budget_beside_naps(router, budget), team.max_instructions - team.retired))
    return start(router, node, 0 if router.is_aborted else capped, span, hold_for(router, node))


@inlined
def _start_one_of(router: Router, nodes: int, limit: int) -> int:
    own = nodes & router.favourites if nodes & router.favourites else nodes
    if nodes >> SERVICE:
        node = SERVICE
    elif own & router.eager:
        node = lowest_bit(own & router.eager)  # its state is still in the host's cache
    else:
        node = next_bit(own, router.cursor)
        router.cursor = node + 1
    router.spare = nodes & ~(1 << node)
    return _start(router, node, router.budget, begin_span(router, node, limit))


@routine
def _next_free(router: Router) -> int:
    while router.unposted & ~router.held:
        node = lowest_bit(router.unposted & ~router.held)
        follow_naps(router, node)
        post_or_hold(router, node)
    while True:
        awake_nodes(router)
        slowest = slowest_time(router)
        if release_due(router, slowest):
            continue
        reason = _reason_to_stop(router)
        # A pause posts everything, so it waits until nothing would be posted early.
        is_pausing = reason == Stop.PAUSED and router.held != 0
        limit = NEVER if router.is_aborted else horizon(router, slowest, is_pausing)
        nodes = startable(router, limit) if is_pausing or not reason else 0
        if nodes:
            return _start_one_of(router, nodes, limit)
        if router.running:
            return WAIT
        if not router.held:
            router.stop = reason
            return OVER
        release_first(router)


@routine
def _are_busy(router: Router, nodes: int) -> bool:
    for node in range(NODES):
        if nodes >> node & 1 and link_of(router, node).status != Status.BUSY:
            return False
    return True


@routine
def _next_seeded(router: Router) -> int:
    if not router.chosen:
        if router.running:
            return WAIT
        while router.unposted:
            node = pick_bit(router.dice, router.unposted)
            follow_naps(router, node)
            post(router, node)
        router.stop = _reason_to_stop(router)
        if router.stop:
            return OVER
        router.chosen = choose_round(router)
    node = lowest_bit(router.chosen)
    router.chosen &= router.chosen - 1
    return _start(router, node, router.round_budget, 0)


@routine
def _next_timed(router: Router) -> int:
    """The shires and the service alternate, so that the service sees a whole round at once.

    While no shire needs its answer, the service settles one round as they run the next.
    """
    if not router.chosen:
        if router.running:
            return WAIT
        while router.unposted:
            post(router, lowest_bit(router.unposted))
        router.stop = _reason_to_stop(router)
        if router.stop:
            return OVER
        router.rounds += 1
        shires = (router.ready | router.last_round) & router.shires
        must_wait = router.ready >> SERVICE and not _are_busy(router, shires)
        router.chosen = router.last_round = 1 << SERVICE if must_wait else router.ready
    node = next_bit(router.chosen, SERVICE)
    router.chosen &= ~(1 << node)
    return _start(router, node, TIMED_BUDGET, 0)


@routine
def _leave_script(router: Router) -> int:
    """A replay that is stopped early finds its own way to the end."""
    if router.running:
        return WAIT
    while router.unposted:
        post(router, lowest_bit(router.unposted))
    router.is_replay = router.is_seeded = router.hold = False
    return _next_free(router)


@routine
def _next_scripted(router: Router) -> int:
    """The new log repeats the script, so its length is the position in the script."""
    while True:
        position = length(router.log)
        if position >= length(router.script):
            ended = _reason_to_stop(router) == Stop.FINISHED
            reason: int = Stop.FINISHED if ended else Stop.DIVERGED
            break
        head, value = router.script.data[position], router.script.data[position + 1]
        event, node, hold = head & 255, bits(head, 8, NODE_BITS), head >> 8 + NODE_BITS
        if event == LogEvent.ABORT:
            router.subject = min(node, router.team_count - 1)
            is_false = value == Stop.FAULTED and not router.teams[router.subject].steps_at_fault
            is_false |= node != router.subject or (value == Stop.HUNG and router.ready != 0)
            reason = Stop.DIVERGED if is_false else value
            break
        if router.requested_stop and not router.is_aborted:
            return _leave_script(router)
        if event == LogEvent.START and not (router.running | router.unposted) >> node & 1:
            return start(router, node, bits(value, 0, BUDGET_BITS), value >> BUDGET_BITS, hold)
        if event == LogEvent.POST and router.running >> node & 1:
            return WAIT
        reason = Stop.DIVERGED
        if event == LogEvent.START or not router.unposted >> node & 1:
            break
        if (link_of(router, node).digest ^ value) & router.compared_bits:
            break
        post(router, node)
    if router.running:
        return WAIT
    router.stop = reason
    return OVER


@routine
def next_step(router: Router) -> int:
    """A node whose inbox is now on its link, or WAIT, or OVER."""
    if router.stop:
        return OVER
    if router.is_replay:
        return _next_scripted(router)
    if router.is_timed:
        return _next_timed(router)
    return _next_seeded(router) if router.is_seeded else _next_free(router)


@routine
def end_step(router: Router, node: int) -> None:
    """The node's outbox is on its link."""
    router.running &= ~(1 << node)
    router.unposted |= 1 << node
