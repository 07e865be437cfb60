"""How a minion's two harts share its issue slot and miss handlers, judged by their last turns."""

from memsys.timing.costs import CYCLE
from noc.native.routines import inlined
from shires.timing.state import MINIONS_AT_MICROCACHE, Timer, true_time

SHORTEST_MEASURE = 128 * CYCLE
BUSIEST = CYCLE * 15 // 16  # the most of each cycle that two harts keep a handler at work


@inlined
def _pace_beside(share: int) -> int:
    """Harts that delay each other fall into step, and so meet more often than by chance."""
    return CYCLE + share * (2 * CYCLE - share) // CYCLE


@inlined
def share_minion(timer: Timer, sibling: Timer, is_sibling_active: bool) -> None:
    is_alone = not is_sibling_active and true_time(sibling) <= true_time(timer)
    timer.pace = CYCLE if is_alone else _pace_beside(sibling.share)
    timer.multiplier_pace = CYCLE if is_alone else _pace_beside(sibling.multiplier_share)
    timer.rivalry = 0 if is_alone else min(sibling.holding, CYCLE)
    # The other minions at its port are taken to be as busy as this one.
    fetching = CYCLE if is_alone else 2 * CYCLE - timer.rivalry
    timer.fetch_pace = MINIONS_AT_MICROCACHE * fetching * timer.me.cache.costs.fetch_port // CYCLE
    timer.crowding *= not is_alone


@inlined
def measure_share(timer: Timer, sibling: Timer) -> None:
    """Measure how much of the time the hart wants each. A stall leaves the slot free."""
    elapsed = true_time(timer) - timer.true_mark
    # Slots are counted as a block ends, and a turn may end within one.
    if elapsed >= SHORTEST_MEASURE and timer.slots:
        timer.share = min(timer.slots * timer.pace * CYCLE // elapsed, CYCLE)
        wanted = timer.multiplier_slots * timer.multiplier_pace
        timer.multiplier_share = min(wanted * CYCLE // elapsed, CYCLE)
        lagged = (elapsed - timer.me.now + timer.own_mark) * (timer.missing != 0)
        timer.holding = (timer.missing + lagged) * CYCLE // elapsed
        # Harts fall into taking turns, so they crowd each other only as far as handlers run out.
        room = timer.me.cache.costs.misses_in_flight * BUSIEST
        crowding = timer.crowding + timer.holding + sibling.holding - room
        timer.crowding = min(max(crowding, 0), timer.rivalry)
        timer.true_mark, timer.own_mark = true_time(timer), timer.me.now
        timer.slots = timer.multiplier_slots = timer.missing = 0
