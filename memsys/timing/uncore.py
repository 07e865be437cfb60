"""What the shires share: mesh links, homes with their L3 slices, and DRAM. Times are true ones.

A request joins all its queues as it sets out, and waits for the longest. A delay is *marked*: its
low bits say what it is spent on.
"""

from typing import Annotated

from memsys.state import BANKS
from memsys.timing.costs import BACK, CONTROLLERS, OUT, Costs
from memsys.timing.dram import Dram, join_controller, memory_shire, read_row
from memsys.timing.queues import (
    FIRST_ATOMIC_UNIT,
    FIRST_BANK,
    FIRST_CONTROLLER,
    Queues,
    join,
    join_links,
)
from memsys.timing.records import HOMES, Spent, Trip, home_node, is_in_dram, lines_of
from memsys.timing.tags import DIRTY, MISSING, TagSet, clean, oldest, replace, stamp, way_of
from noc.mesh import NODES
from noc.native.primitives import bits
from noc.native.routines import inlined, separate
from noc.native.structs import INLINE, Struct, StructArray, Words

SIGNAL_SETS = 1024
CAUSE_MASK = 7


class Uncore(Struct):
    costs: Costs
    sets: StructArray[TagSet]
    set_mask: int
    uses: int
    dram: Annotated[Dram, INLINE]
    queues: Annotated[Queues, INLINE]
    traffic: Annotated[Words, NODES * NODES * 2]  # lines, by asker, home and direction
    signals: Annotated[StructArray[TagSet], SIGNAL_SETS]  # L2SCP lines that were lately written


@inlined
def marked(time: int, cause: int) -> int:
    return time & ~CAUSE_MASK | cause & CAUSE_MASK


@inlined
def home_set(uncore: Uncore, line: int) -> TagSet:
    if is_in_dram(line):
        return uncore.sets[line & uncore.set_mask]
    return uncore.signals[(line ^ line >> 17) & SIGNAL_SETS - 1]


@inlined
def _at_dram(uncore: Uncore, line: int, direction: int, lines: int, offset: int) -> int:
    uncore.traffic[2 * ((line & HOMES - 1) * NODES + memory_shire(line)) + direction] += lines
    ahead = join_controller(uncore.dram, uncore.queues, uncore.costs, line, direction == OUT, lines)
    return marked(ahead - offset, Spent.DRAM)


@inlined
def _on_the_way(uncore: Uncore, trip: int, shire: int, line: int, offset: int) -> int:
    """Only lines count towards a link's load."""
    costs, queues, home = uncore.costs, uncore.queues, home_node(line)
    route = 2 * (shire * NODES + home) + (BACK if trip <= Trip.SAMPLED_READ else OUT)
    uncore.traffic[route] += lines_of(trip)
    at_links = join_links(queues, costs.routes[route], lines_of(trip) * costs.link)
    bank = bits(line, 5, 2) if is_in_dram(line) else line & BANKS - 1
    at_home = join(queues, FIRST_BANK + home * BANKS + bank, lines_of(trip) * costs.bank)
    if trip >= Trip.ATOMIC:
        at_home = max(at_home, join(queues, FIRST_ATOMIC_UNIT + home, costs.home_atomic))
    return max(0, max(marked(at_links - offset, Spent.MESH), marked(at_home - offset, Spent.L3)))


@inlined
def _and_until(delay: int, arrival: int, time: int, cause: int) -> int:
    """The longer of the two waits names the cause."""
    return marked(time - arrival, cause if time - arrival > 2 * delay else delay)


@separate
def _await_line(uncore: Uncore, ways: TagSet, way: int, line: int, arrival: int, delay: int) -> int:
    if ways.tags[way] & DIRTY:
        return _and_until(delay, arrival, ways.times[way], Spent.BARRIER)
    # The request that filled it may have been woven in an earlier round, and yet be the later one.
    queue = uncore.queues.span.work[FIRST_CONTROLLER + (line & CONTROLLERS - 1)]
    ways.times[way] = min(ways.times[way], arrival + delay + queue + 2 * uncore.costs.dram)
    return _and_until(delay, arrival, ways.times[way], Spent.DRAM)


@separate
def _evict(uncore: Uncore, line: int, offset: int) -> int:
    if not clean(home_set(uncore, line), line, False):
        return 0
    return marked(max(0, _at_dram(uncore, line, OUT, 1, offset)) + uncore.costs.dram, Spent.DRAM)


@inlined
def serve(uncore: Uncore, trip: int, shire: int, line: int, offset: int, arrival: int) -> int:
    """The marked delay of a request that sets out at this offset in the current span.

    On an idle chip, it would reach the line's home at `arrival`.
    """
    if trip == Trip.TO_DRAM:
        return _evict(uncore, line, offset)
    delay = 0 if trip == Trip.FOLLOW else _on_the_way(uncore, trip, shire, line, offset)
    ways, is_write = home_set(uncore, line), trip == Trip.WRITE or trip == Trip.SIGNAL
    way = way_of(ways, line)
    if way == MISSING:
        way = oldest(ways)
        victim = replace(ways, way, line)
        if is_in_dram(victim):
            delay = max(delay, _at_dram(uncore, victim, OUT, lines_of(trip), offset))
        if is_in_dram(line) and not is_write:
            delay = max(delay, _at_dram(uncore, line, BACK, lines_of(trip), offset))
            ways.times[way] = read_row(uncore.dram, uncore.costs, line, arrival + delay)
            delay = _and_until(delay, arrival, ways.times[way], Spent.DRAM)
    elif ways.times[way] > arrival + delay and not is_write and trip != Trip.POSTED_ATOMIC:
        delay = _await_line(uncore, ways, way, line, arrival, delay)
    uncore.uses += 1
    stamp(ways, way, uncore.uses)
    if trip >= Trip.WRITE:
        ways.tags[way] |= DIRTY
        ways.times[way] = max(ways.times[way], arrival + delay) if trip != Trip.WRITE else 0
    return delay
