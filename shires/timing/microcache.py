"""Which lines of code the harts of four minions push out of the microcache that they share.

Harts take turns, so their fetches cannot be merged. Each keeps a microcache of its own, and now
and then a *survey* counts how often it enters each line. A line is *contested* if more than a
microcache of lines come between two of its uses. Harts in the same code fall into step behind
their misses, and so count as one *stream*.
"""

from memsys.state import HARTS_PER_SHIRE
from memsys.timing.costs import CYCLE
from noc.native.primitives import fill
from noc.native.routines import inlined, routine, separate
from noc.native.structs import Bytes
from shires.timing.state import (
    FETCHED_PLACES,
    HARTS_AT_MICROCACHE,
    MICROCACHE_LINES,
    MOST_ENTRIES,
    SURVEYED_LINES,
    Microcache,
    ShireTimer,
    Timer,
)

SURVEY, REST = 4096 * CYCLE, 12288 * CYCLE
THRASHING = 4  # with this many lines too many, all miss. With fewer, some find a gap
# Translated code does not find a line that is marked so, and tells of each entry.
WATCHED = 1 << 31


@inlined
def microcache_of(clock: ShireTimer, timer: Timer) -> Microcache:
    return clock.microcaches[timer.me.index // HARTS_AT_MICROCACHE]


@inlined
def excess_of(clock: ShireTimer, timer: Timer, number: int) -> int:
    """Return by how many lines this one is contested, up to `THRASHING`."""
    cache = microcache_of(clock, timer)
    return cache.excess[cache.entries[number & SURVEYED_LINES - 1]]


@inlined
def holds(timer: Timer, number: int) -> bool:
    return timer.fetched[number & FETCHED_PLACES - 1] & ~WATCHED == number


@inlined
def mark(clock: ShireTimer, timer: Timer, number: int) -> None:
    is_counted = clock.is_surveying and timer.entries[number & SURVEYED_LINES - 1] < MOST_ENTRIES
    is_watched = is_counted or excess_of(clock, timer, number) != 0
    timer.fetched[number & FETCHED_PLACES - 1] = number | WATCHED * is_watched


@inlined
def count_entry(clock: ShireTimer, timer: Timer, number: int) -> None:
    place = number & SURVEYED_LINES - 1
    timer.entries[place] = min(timer.entries[place] + clock.is_surveying, MOST_ENTRIES)


@inlined
def enter(timer: Timer, number: int) -> None:
    oldest = timer.microcache[timer.fetches & MICROCACHE_LINES - 1]
    if holds(timer, oldest):
        timer.fetched[oldest & FETCHED_PLACES - 1] = 0
    timer.microcache[timer.fetches & MICROCACHE_LINES - 1] = number
    timer.fetches += 1


@routine
def _lines_between(entries: Bytes, own: int) -> int:
    """Count those that come between two uses of a line that is entered so often."""
    between = 0
    for place in range(SURVEYED_LINES):
        between += min(entries[place], own)
    return between // own


@routine
def _gather(clock: ShireTimer, cache: Microcache, first: int) -> None:
    fill(cache.entries.pointer, 0, SURVEYED_LINES)
    fill(cache.users.pointer, 0, SURVEYED_LINES)
    for hart in range(HARTS_AT_MICROCACHE):
        own = clock.timers[first + hart].entries
        for place in range(SURVEYED_LINES):
            cache.entries[place] = max(cache.entries[place], own[place])
            cache.users[place] |= (own[place] != 0) << hart


@routine
def _are_together(cache: Microcache) -> bool:
    """Harts that all go from one loop to the next do not use both at the same time."""
    harts, common = 0, 0
    for place in range(SURVEYED_LINES):
        harts |= cache.users[place]
    for place in range(SURVEYED_LINES):
        common += cache.users[place] == harts
    return common > MICROCACHE_LINES


@routine
def _judge(clock: ShireTimer, first: int) -> int:
    cache, seen = microcache_of(clock, clock.timers[first]), 0
    _gather(clock, cache, first)
    cache.streams = 0
    fill(cache.excess.pointer, 0, MOST_ENTRIES)
    if _are_together(cache):
        return 0
    for entries in range(1, MOST_ENTRIES):
        excess = _lines_between(cache.entries, entries) - MICROCACHE_LINES
        if excess <= 0:
            break
        cache.excess[entries] = min(excess, THRASHING)
    for place in range(SURVEYED_LINES):
        if cache.excess[cache.entries[place]]:
            cache.streams += cache.users[place] & seen == 0
            seen |= cache.users[place]
    return cache.streams


@separate
def _switch_survey(clock: ShireTimer, floor: int) -> None:
    """While any line is contested, one survey follows another."""
    streams = 0
    if clock.is_surveying:
        for first in range(0, HARTS_PER_SHIRE, HARTS_AT_MICROCACHE):
            streams += _judge(clock, first)
    clock.is_surveying = streams != 0 or not clock.is_surveying
    clock.survey_began = floor
    for hart in range(HARTS_PER_SHIRE):
        timer = clock.timers[hart]
        fill(timer.entries.pointer, 0, SURVEYED_LINES)
        for n in range(min(timer.fetches, MICROCACHE_LINES)):
            if holds(timer, timer.microcache[n]):
                mark(clock, timer, timer.microcache[n])


@inlined
def plan_survey(clock: ShireTimer, floor: int) -> None:
    """Before a pass."""
    if floor - clock.survey_began >= (SURVEY if clock.is_surveying else REST):
        _switch_survey(clock, floor)
