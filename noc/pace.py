"""Keeps the shires of a free run about level, as they are on a card.

Each shire has a time: how many instructions each of its working harts has run. A shire runs only
so far ahead of the slowest, and an outbox that others could notice is held until they catch up.
"""

from noc.messages import INSTRUCTION_TIME, NODES, SERVICE, UNNOTICED, Status
from noc.native.primitives import fill, lowest_bit
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, Words
from noc.router import Router, link_of, post

NEVER = 1 << 62
# A shire may reach so many times the slowest one's time, plus the lead. Every stop costs host time.
GROWTH = 4
LEAD = 8192 * INSTRUCTION_TIME
LONGEST_SPAN = 1 << 30
# Polling takes no time. A shire that goes on with it gets this much grace, doubled at each step.
FIRST_GRACE = 4 * INSTRUCTION_TIME
# More than this, waiting for the service, would be copied and leave the host's cache.
BATCH_BYTES = 1 << 16


@inlined
def _time_of(router: Router, shire: int) -> int:
    """What a shire does next may follow from anything that was posted, so it is no earlier."""
    return max(router.times[shire], router.posted_time)


@inlined
def _earliest_read(router: Router, shire: int) -> int:
    """A shire that only polls may be about to go on if it has news, or has asked for some."""
    if not router.polling >> shire & 1:
        return _time_of(router, shire)
    has_news = (router.asking | router.woken) >> shire & 1 or router.pending[shire].used
    return _time_of(router, shire) + router.graces[shire] if has_news else NEVER


@routine
def slowest_time(router: Router) -> int:
    """Of the shires that can go on without waiting for another."""
    shires = router.ready | router.running | router.held | router.asking
    shires &= router.shires & ~router.finished & ~router.napping
    slowest = NEVER
    while shires:
        slowest = min(slowest, _earliest_read(router, lowest_bit(shires)))
        shires &= shires - 1
    return slowest


@routine
def horizon(router: Router, slowest: int, is_pausing: bool) -> int:
    """The time that shires may run to. Before a pause, they only catch up with what is held."""
    settled = router.posted_time if slowest >= NEVER else slowest
    if (router.ready | router.running) >> SERVICE:
        settled = min(settled, router.posted_step_start)
    held, latest = router.held if is_pausing else 0, 0 if is_pausing else NEVER
    while held:
        latest = max(latest, router.due[lowest_bit(held)])
        held &= held - 1
    return min(GROWTH * min(settled, NEVER // GROWTH // 2) + LEAD, latest)


@routine
def startable(router: Router, limit: int) -> int:
    """The nodes that have work. A shire that is far ahead is left out, unless another needs it."""
    nodes = router.ready & ~(router.running | router.held | router.napping)
    shires = nodes & router.shires & ~(router.addressees | router.polling | router.finished)
    while shires:
        if _time_of(router, lowest_bit(shires)) >= limit:
            nodes &= ~(1 << lowest_bit(shires))
        shires &= shires - 1
    return nodes


@routine
def begin_span(router: Router, node: int, limit: int) -> int:
    """How much time the step that starts now may take."""
    router.times[node] = _time_of(router, node)
    router.woken |= (router.pending[node].used != 0) << node
    return max(1, min(limit - router.times[node], LONGEST_SPAN))


@routine
def _release(router: Router, shire: int) -> None:
    router.posted_time = _time_of(router, shire)
    router.posted_step_start = router.times[shire] - link_of(router, shire).elapsed
    if not router.polling >> shire & 1:
        fill(router.graces.pointer, 0, NODES * WORD)
    post(router, shire)
    router.held &= ~(1 << shire)


@routine
def post_or_hold(router: Router, node: int) -> None:
    """For a step that has just ended."""
    link, bit = link_of(router, node), 1 << node
    if node != SERVICE:
        # To wait for all of each step would let only one shire run at a time.
        tolerance = 0 if link.status == Status.FINISHED else link.elapsed // 2
        router.times[node] += link.elapsed
        router.due[node] = router.times[node] - tolerance
        router.woken &= ~bit
        router.asking = router.asking & ~bit | (bit if link.awaited else 0)
        router.polling = router.polling & ~bit | (0 if link.elapsed else bit)
        grace = min(2 * router.graces[node] + FIRST_GRACE, LONGEST_SPAN)
        router.graces[node] = 0 if link.elapsed else grace
    if node != SERVICE and link.kinds & ~UNNOTICED:
        router.held |= bit
        router.arrivals[node] = router.held_count
        router.held_count += 1
    else:
        post(router, node)


@routine
def _least(values: Words, shires: int) -> int:
    """The shire that has the least value."""
    least = lowest_bit(shires)
    while shires:
        if values[lowest_bit(shires)] < values[least]:
            least = lowest_bit(shires)
        shires &= shires - 1
    return least


@routine
def _awaited_by_slowest(router: Router, slowest: int) -> int:
    """The homes without whose answer the slowest shires cannot catch up."""
    stuck, homes = router.asking & ~(router.ready | router.running | router.held), 0
    while stuck:
        if _earliest_read(router, lowest_bit(stuck)) <= slowest:
            homes |= link_of(router, lowest_bit(stuck)).awaited
        stuck &= stuck - 1
    return homes


@routine
def release_due(router: Router, slowest: int) -> bool:
    """Post what the slowest shire has caught up with, as it came. Say if there was anything."""
    held = before = router.held
    due = _awaited_by_slowest(router, slowest) if held else 0
    while held:
        due |= (router.due[lowest_bit(held)] <= slowest) << lowest_bit(held)
        held &= held - 1
    while due & router.held and router.pending[SERVICE].used < BATCH_BYTES:
        _release(router, _least(router.arrivals, due & router.held))
    return router.held != before


@routine
def release_first(router: Router) -> None:
    """Post the held outbox that is due first, even if it is early."""
    _release(router, _least(router.due, router.held))
