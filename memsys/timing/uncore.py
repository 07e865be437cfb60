"""What the shires share: mesh links, homes with their L3 slices, and DRAM. Times are true ones.

A request joins all its queues as it sets out, and waits for the longest. A delay is *marked*: its
low bits say what it is spent on.
"""

from typing import Annotated

from memsys.state import BANKS
from memsys.timing.costs import BACK, CONTROLLERS, DRAM_BANKS, OUT, Costs
from memsys.timing.dram import Dram, is_row_open, join_dram, memory_shire, read_row
from memsys.timing.homes import Home, note_atomic, sub_bank_at_home, warm_arrival
from memsys.timing.l3 import L3, drop, holds, use
from memsys.timing.queues import (
    ALL_REPLIES,
    FIRST_BANK,
    FIRST_CONTROLLER,
    FIRST_DRAM_BANK,
    FIRST_HOT_LINE,
    Queues,
    join,
    join_links,
    move_to,
)
from memsys.timing.records import HOMES, Spent, Trip, home_node, is_in_dram, lines_of
from memsys.timing.registers import RegisterChannel
from memsys.timing.tags import MISSING
from noc.mesh import NODES
from noc.native.primitives import bits, prefetch
from noc.native.routines import inlined, routine, separate
from noc.native.structs import INLINE, WORD, Struct, StructArray, Words

CAUSE_MASK = 7
# A date is a time, above the high bits of a line's number and a bit that is set for a write.
DATE_BITS, DATE_SHIFT = 16, 15


class Uncore(Struct):
    costs: Costs
    l3: L3
    jam: int  # how long the mesh holds up any request, in this span
    starved: int  # a mask of the homes that have yet to hear of it
    dram: Annotated[Dram, INLINE]
    queues: Annotated[Queues, INLINE]
    registers: Annotated[RegisterChannel, INLINE]
    homes: Annotated[StructArray[Home], HOMES + 1]
    traffic: Annotated[Words, NODES * NODES * 2]  # lines, by asker, home and direction
    # By a hash of the line: when it came from DRAM, or had a write that others may wait for.
    dates: Annotated[Words, 1 << DATE_BITS]


@inlined
def marked(time: int, cause: int) -> int:
    return time & ~CAUSE_MASK | cause & CAUSE_MASK


@inlined
def _place_of_date(line: int) -> int:
    return bits(line + (line >> DATE_BITS) * 0x9E37, 0, DATE_BITS)


@inlined
def _date(uncore: Uncore, line: int, time: int, is_write: int) -> None:
    uncore.dates[_place_of_date(line)] = time << DATE_SHIFT | line >> DATE_BITS << 1 | is_write


@inlined
def _time_of_date(uncore: Uncore, line: int) -> int:
    date = uncore.dates[_place_of_date(line)]
    return (date >> DATE_SHIFT) * (bits(date, 1, DATE_SHIFT - 1) == line >> DATE_BITS)


@inlined
def look_ahead(uncore: Uncore, shire: int, line: int) -> None:
    """Bring what a request will need into the host's cache."""
    warm_arrival(uncore.homes[shire], line)
    prefetch(uncore.l3.sets.pointer + (line & uncore.l3.set_mask) * WORD)
    prefetch(uncore.dates.pointer + _place_of_date(line) * WORD)


@inlined
def _at_dram(uncore: Uncore, line: int, direction: int, lines: int, offset: int) -> int:
    uncore.traffic[2 * ((line & HOMES - 1) * NODES + memory_shire(line)) + direction] += lines
    ahead = join_dram(uncore.dram, uncore.queues, uncore.costs, line, direction == OUT, lines)
    return marked(ahead - offset, Spent.DRAM)


@separate
def _atomic_at_home(uncore: Uncore, line: int, bank: int, time: int, offset: int) -> int:
    costs, queues, home = uncore.costs, uncore.queues, home_node(line)
    ahead = join(queues, bank, costs.home_bank_atomic)
    if line == uncore.homes[home].hot_line:
        ahead = max(ahead, join(queues, FIRST_HOT_LINE + home, costs.home_atomic))
    began = time - offset  # spans come in order, but the requests within one do not
    done = began + ahead + costs.home_atomic
    uncore.starved |= note_atomic(uncore.homes[home], line, began, done) << home
    return max(ahead, join(queues, ALL_REPLIES, costs.atomic_reply))


@inlined
def _on_the_way(uncore: Uncore, trip: int, shire: int, line: int, start: int, offset: int) -> int:
    """Only lines count towards a link's load."""
    costs, queues, home = uncore.costs, uncore.queues, home_node(line)
    is_read = trip <= Trip.FOLLOW
    route = 2 * (shire * NODES + home) + (BACK if is_read else OUT)
    uncore.traffic[route] += lines_of(trip)
    at_links = join_links(queues, costs.routes[route], lines_of(trip) * costs.link)
    bank = FIRST_BANK + home * BANKS + (sub_bank_at_home(line) & BANKS - 1)
    if trip >= Trip.ATOMIC:
        at_home = _atomic_at_home(uncore, line, bank, start, offset)
    elif is_in_dram(line):
        cost = costs.home_read if is_read else costs.home_write
        at_home = join(queues, bank, lines_of(trip) * cost)
    else:
        at_home = join(queues, bank, lines_of(trip) * (costs.bank if is_read else costs.bank_write))
    return max(0, max(marked(at_links - offset, Spent.MESH), marked(at_home - offset, Spent.L3)))


@inlined
def _backlog(uncore: Uncore, line: int) -> int:
    return uncore.queues.span.work[FIRST_CONTROLLER + (line & CONTROLLERS - 1)]


@inlined
def _bank_backlog(uncore: Uncore, line: int) -> int:
    return uncore.queues.span.work[FIRST_DRAM_BANK + (line & DRAM_BANKS - 1)]


@inlined
def _room_for_misses(costs: Costs) -> int:
    """Return the work that a controller's homes can hold for it."""
    return HOMES // CONTROLLERS * BANKS * costs.home_miss_lines * costs.dram_line


@routine
def enter_span(uncore: Uncore, number: int) -> None:
    """The misses that a home has no room for wait in the mesh, where others need their links."""
    move_to(uncore.queues, number)
    costs, at_controller, at_bank = uncore.costs, 0, 0
    for controller in range(CONTROLLERS):
        at_controller = max(at_controller, _backlog(uncore, controller))
    for bank in range(DRAM_BANKS):
        at_bank = max(at_bank, _bank_backlog(uncore, bank))
    # The same bits of an address choose a DRAM bank and a home's bank, so it has only that room.
    at_bank -= costs.home_miss_lines * costs.dram_row_cycle
    excess = max(0, max(at_controller - _room_for_misses(costs), at_bank))
    uncore.jam = marked(excess * costs.jam_percent // 100, Spent.DRAM)


@inlined
def _behind_misses(uncore: Uncore, line: int, offset: int) -> int:
    """The misses that a controller's homes have no room for block their way in, for hits too."""
    return marked(_backlog(uncore, line) - _room_for_misses(uncore.costs) - offset, Spent.DRAM)


@inlined
def longest_fill(uncore: Uncore, line: int) -> int:
    """The request that fetched a line may have been woven in an earlier round, and yet be the later
    one. So no other waits longer for it than a trip to DRAM would take now."""
    at_dram = max(_backlog(uncore, line), _bank_backlog(uncore, line))
    return max(at_dram, uncore.jam) + 2 * uncore.costs.dram


@inlined
def _and_until(delay: int, arrival: int, time: int, cause: int) -> int:
    """The longer of the two waits names the cause."""
    return marked(time - arrival, cause if time - arrival > 2 * delay else delay)


@separate
def _await_line(uncore: Uncore, line: int, arrival: int, delay: int) -> int:
    time = _time_of_date(uncore, line)
    if uncore.dates[_place_of_date(line)] & 1:
        return _and_until(delay, arrival, time, Spent.BARRIER)
    time = min(time, arrival + delay + longest_fill(uncore, line))
    _date(uncore, line, time, False)
    return _and_until(delay, arrival, time, Spent.DRAM)


@separate
def _evict(uncore: Uncore, line: int, offset: int) -> int:
    if not drop(uncore.l3, line):
        return 0
    return marked(max(0, _at_dram(uncore, line, OUT, 1, offset)) + uncore.costs.dram, Spent.DRAM)


@inlined
def serve(
    uncore: Uncore, trip: int, shire: int, line: int, start: int, offset: int, arrival: int
) -> int:
    """The marked delay of a request that sets out at `start`, this far into the current span.

    On an idle chip, it would reach the line's home at `arrival`.
    """
    if trip == Trip.TO_DRAM:
        return _evict(uncore, line, offset)
    delay = _on_the_way(uncore, trip, shire, line, start, offset)
    if uncore.jam > CAUSE_MASK:
        delay = max(delay, uncore.jam)
    is_whole_write = trip == Trip.WRITE or trip == Trip.SIGNAL
    if is_in_dram(line):
        is_miss, victim = not holds(uncore.l3, line), use(uncore.l3, line, trip >= Trip.WRITE)
        if is_miss and not is_whole_write:
            was_open = is_row_open(uncore.dram, line)
            delay = max(delay, _at_dram(uncore, line, BACK, lines_of(trip), offset))
            filled = read_row(uncore.dram, uncore.costs, line, arrival + delay, was_open)
            _date(uncore, line, filled, False)
            delay = _and_until(delay, arrival, filled, Spent.DRAM)
        else:
            delay = max(delay, _behind_misses(uncore, line, offset))
        if victim != MISSING:
            delay = max(delay, _at_dram(uncore, victim, OUT, lines_of(trip), offset))
    waits = trip <= Trip.FOLLOW or trip == Trip.ATOMIC
    if waits and _time_of_date(uncore, line) > arrival + delay + CAUSE_MASK:
        delay = _await_line(uncore, line, arrival, delay)
    if trip > Trip.WRITE:
        _date(uncore, line, max(_time_of_date(uncore, line), arrival + delay), True)
    return delay
