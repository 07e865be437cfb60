"""A home serves other shires first, so their atomics can keep its own harts from a sub-bank."""

from memsys.ports import give_way
from memsys.timing.banks import SUB_BANKS
from memsys.timing.costs import CYCLE
from memsys.timing.records import Spent
from memsys.timing.requester import stall
from noc.native.routines import inlined, separate
from shires.state import HartState
from shires.timing.state import timer_of, true_time

# The weave knows only the past, so pollers are taken to go on for this long after it.
GOING_ON = 512 * CYCLE


@separate
def _starve(hart: HartState) -> None:
    """Each wait lets the pollers catch up, and the weave then says if they have gone on."""
    timer = timer_of(hart)
    me, limit = timer.me, timer.me.now + timer.me.cache.costs.starved
    while True:
        timer.must_be_first, me.cache.last_meeting = True, true_time(timer)
        give_way(hart.port)
        until = min(limit, me.cache.starved_until + GOING_ON - me.lag)
        if me.now >= until:
            break
        stall(me, until, Spent.POLLERS)
    if me.now < limit:
        me.cache.starved_until = 0


@inlined
def await_pollers(hart: HartState, line: int) -> None:
    """Call this before a line goes through the shire cache."""
    cache = timer_of(hart).me.cache
    if cache.starved_until and line & SUB_BANKS - 1 == cache.starved_sub_bank:
        _starve(hart)
