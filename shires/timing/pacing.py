"""How a minion's two harts share its issue slot and miss handlers, judged by their last turns."""

from memsys.timing.costs import CYCLE
from noc.native.routines import inlined
from shires.timing.state import Timer, true_time

SHORTEST_MEASURE = 128 * CYCLE


@inlined
def share_minion(timer: Timer, sibling: Timer, is_sibling_active: bool) -> None:
    is_alone = not is_sibling_active and true_time(sibling) <= true_time(timer)
    timer.pace = CYCLE if is_alone else CYCLE + sibling.share
    timer.crowding = 0 if is_alone else sibling.holding


@inlined
def measure_share(timer: Timer) -> None:
    """Measure how much of the time the hart wants the slot. Only its waits leave the slot free."""
    elapsed, busy = true_time(timer) - timer.true_mark, timer.me.now - timer.me.waited
    if elapsed >= SHORTEST_MEASURE:
        timer.share = min(max((busy - timer.busy_mark) * CYCLE // elapsed, 0), CYCLE)
        lagged = (elapsed - timer.me.now + timer.own_mark) * (timer.missing != 0)
        timer.holding = min((timer.missing + lagged) * CYCLE // elapsed, CYCLE)
        timer.true_mark, timer.own_mark = true_time(timer), timer.me.now
        timer.busy_mark, timer.missing = busy, 0
