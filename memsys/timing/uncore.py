"""What the shires share: mesh links, homes with their L3 slices, and DRAM. Times are true ones."""

from typing import Annotated

from memsys.state import BANKS, WAYS
from memsys.timing.calendar import Calendar, book, first_room
from memsys.timing.costs import CONTROLLERS, LINKS, LONGEST_ROUTE, Costs, over_mesh
from memsys.timing.records import HOMES, Note, Spent, home_node, is_in_dram
from memsys.timing.tags import DIRTY, MISSING, TagSet, clean, enter, oldest, replace, stamp, way_of
from noc.mesh import FIRST_MEMORY_SHIRE, NODES
from noc.native.primitives import bits, is_below, scramble
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Array, Struct, Words

DRAM_BANKS = 8 * CONTROLLERS
SIGNAL_SETS = 1024
OUT, BACK = 0, 1
# One request in this many, at random, books the links and the home's bank for all of them.
SAMPLE = 4


class Uncore(Struct):
    costs: Costs
    sets: Array[TagSet]
    set_mask: int
    uses: int
    # The last request's longest wait, and what for.
    longest: int
    cause: int
    refresh: int  # the start of the last one before the last read
    rows: Annotated[Words, DRAM_BANKS]  # the one that is open, until the refresh after `row_times`
    row_times: Annotated[Words, DRAM_BANKS]
    traffic: Annotated[Words, NODES * NODES * 2]  # lines, by asker, home and direction
    signals: Annotated[Array[TagSet], SIGNAL_SETS]  # L2SCP lines that were lately written
    links: Annotated[Array[Calendar], LINKS]
    banks: Annotated[Array[Calendar], (HOMES + 1) * BANKS]
    atomics: Annotated[Array[Calendar], HOMES + 1]
    controllers: Annotated[Array[Calendar], CONTROLLERS]


@inlined
def _wait(uncore: Uncore, time: int, until: int, cause: int) -> int:
    if until - time > uncore.longest:
        uncore.longest, uncore.cause = until - time, cause
    return max(time, until)


@separate
def _book_route(uncore: Uncore, pair: int, direction: int, line: int, time: int) -> int:
    """Only lines count towards a link's load. Returns the time plus the queueing."""
    costs, until, bank = uncore.costs, time, bits(line, 5, 2) if is_in_dram(line) else line & 3
    for n in range(costs.hops[pair]):
        link = uncore.links[costs.routes[pair * LONGEST_ROUTE + n] ^ direction]
        until = book(link, until, SAMPLE * costs.link)
    time = _wait(uncore, time, until, Spent.MESH)
    until = book(uncore.banks[home_node(line) * BANKS + bank], time, SAMPLE * costs.bank)
    return _wait(uncore, time, until, Spent.L3)


@routine
def _at_dram(uncore: Uncore, line: int, direction: int, time: int) -> int:
    """When the controller takes it."""
    memory_shire = FIRST_MEMORY_SHIRE + (line & 7)
    uncore.traffic[2 * (home_node(line) * NODES + memory_shire) + direction] += 1
    return book(uncore.controllers[line & CONTROLLERS - 1], time, uncore.costs.dram_line)


@routine
def _read_dram(uncore: Uncore, line: int, time: int) -> int:
    costs, bank, row = uncore.costs, line & DRAM_BANKS - 1, line >> 12
    time = _at_dram(uncore, line, BACK, time)
    if not is_below(time - uncore.refresh, costs.dram_refresh_period):
        uncore.refresh = time - time % max(1, costs.dram_refresh_period)
    refresh = uncore.refresh
    time, latency = max(time, refresh + costs.dram_refresh), costs.dram
    if uncore.row_times[bank] > refresh:
        is_open = uncore.rows[bank] == row
        latency += -min(latency, costs.dram_open_row_saves) if is_open else costs.dram_row_conflict
    uncore.rows[bank], uncore.row_times[bank] = row, time
    return time + latency + over_mesh(costs, home_node(line), FIRST_MEMORY_SHIRE + (line & 7))


@inlined
def home_set(uncore: Uncore, line: int) -> TagSet:
    if is_in_dram(line):
        return uncore.sets[line & uncore.set_mask]
    return uncore.signals[(line ^ line >> 17) & SIGNAL_SETS - 1]


@routine
def preload(uncore: Uncore, ranges: Words, count: int) -> None:
    """Pairs of place and size."""
    for n in range(count):
        end = ranges[2 * n] + ranges[2 * n + 1] + 63 >> 6
        for line in range(max(ranges[2 * n] >> 6, end - (uncore.set_mask + 1) * WAYS), end):
            enter(home_set(uncore, line), line, uncore.uses)
            uncore.uses += 1


@separate
def _wait_for_line(uncore: Uncore, ways: TagSet, way: int, line: int, time: int) -> int:
    if ways.tags[way] & DIRTY:
        return _wait(uncore, time, ways.times[way], Spent.BARRIER)
    # The request that filled it may have been woven first, and yet be the later one.
    own_fill = first_room(uncore.controllers[line & CONTROLLERS - 1], time) + 2 * uncore.costs.dram
    ways.times[way] = min(ways.times[way], own_fill)
    return _wait(uncore, time, ways.times[way], Spent.DRAM)


@inlined
def _at_home(uncore: Uncore, note: int, line: int, time: int) -> int:
    ways, is_write = home_set(uncore, line), note == Note.WRITE or note == Note.SIGNAL
    way = way_of(ways, line)
    if way == MISSING:
        way = oldest(ways)
        victim = replace(ways, way, line)
        if is_in_dram(victim):
            time = _wait(uncore, time, _at_dram(uncore, victim, OUT, time), Spent.DRAM)
        if is_in_dram(line) and not is_write:
            ways.times[way] = time = _wait(uncore, time, _read_dram(uncore, line, time), Spent.DRAM)
    uncore.uses += 1
    stamp(ways, way, uncore.uses)
    if ways.times[way] > time and not is_write and note != Note.POSTED_ATOMIC:
        time = _wait_for_line(uncore, ways, way, line, time)
    if note >= Note.WRITE:
        ways.tags[way] |= DIRTY
        ways.times[way] = max(ways.times[way], time) if note != Note.WRITE else 0
    return time


@inlined
def serve(uncore: Uncore, note: int, shire: int, line: int, time: int) -> int:
    """`time` is when the request would reach the line's home on an idle chip. Adds the waits."""
    costs, home = uncore.costs, home_node(line)
    uncore.longest, uncore.cause = 0, Spent.L3
    if note == Note.TO_DRAM:
        if clean(home_set(uncore, line), line, False):
            return _wait(uncore, time, _at_dram(uncore, line, OUT, time) + costs.dram, Spent.DRAM)
        return time
    if note != Note.FOLLOW:
        pair, direction = shire * NODES + home, BACK if note == Note.READ else OUT
        uncore.traffic[2 * pair + direction] += 1
        if not scramble(uncore.uses) >> 40 & SAMPLE - 1:
            time = _book_route(uncore, pair, direction, line, time)
    if note >= Note.ATOMIC:
        time = _wait(uncore, time, book(uncore.atomics[home], time, costs.home_atomic), Spent.L3)
    return _at_home(uncore, note, line, time)
