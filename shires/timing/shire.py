"""The timers, as a shire holds them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, WAYS
from memsys.timing.costs import CYCLE, NEVER, Costs, costs_of
from memsys.timing.records import CAUSES, Spent
from memsys.timing.requester import stall
from memsys.timing.shire_cache import take_used_group
from memsys.timing.tags import MISSING, TagSet
from noc.config import Config
from noc.native.primitives import fill
from noc.native.routines import routine
from noc.native.structs import WORD, StructArray, offset_of, pointer_to, reserve, size_of
from shires.state import HINTS, ShireState
from shires.timing.scheduler import floor_of
from shires.timing.state import ShireTimer, Timer, likely_time
from shires.timing.system import end_time

FIRST_DOUBT = 4096 * CYCLE  # until the weave has answered
# Harts have not met as they start, so their first turns are as long as after this much quiet.
FIRST_QUIET = 4096 * CYCLE
CLEARED_BYTES, SET_BYTES = offset_of(ShireTimer, "true_credit_times"), size_of(TagSet)
# A hart's row of totals has its own time, its lag, its time in issuing, and then two groups.
SPENT, IN_FLIGHT = slice(3, 3 + CAUSES), slice(3 + CAUSES, 3 + 2 * CAUSES)
_TOTALS = np.array(
    [
        offset_of(Timer, f"me.{name}") // WORD + index
        for name, count in {
            "now": 1,
            "lag": 1,
            "issued": 1,
            "spent": CAUSES,
            "in_flight": CAUSES,
        }.items()
        for index in range(count)
    ]
)


class ShireTimes(NamedTuple):
    floor: int  # NEVER if no hart can run
    latest: int  # the true time of the hart that has come furthest


@routine
def _open(
    shire: ShireState,
    clock: ShireTimer,
    costs: Costs,
    sets: StructArray[TagSet],
    mask: int,
    time: int,
) -> None:
    """A hart that starts late lags by that time from the first."""
    cache = clock.cache
    if take_used_group(cache) != MISSING:  # a launch that has ended leaves the L2 empty
        fill(sets.pointer, 0, (mask + 1) * SET_BYTES)
    fill(clock.pointer, 0, CLEARED_BYTES)
    cache.costs, cache.link = costs, shire.link
    cache.sets, cache.set_mask = sets, mask
    shire.timer, cache.rivals, cache.last_meeting = clock.pointer, 1, time - FIRST_QUIET
    cache.doubt = FIRST_DOUBT
    for index in range(HARTS_PER_SHIRE):
        hart, timer = shire.harts[index], clock.timers[index]
        hart.timer, timer.me.cache, timer.me.index = timer.pointer, clock.cache, index
        timer.share = timer.pace = timer.holding = timer.crowding = CYCLE
        timer.multiplier_pace = CYCLE
        timer.me.lag = timer.true_mark = clock.likely_times[index] = time
        fill(hart.hints.pointer, 0, HINTS)  # an earlier launch must leave no trace


@routine
def _resume(shire: ShireState, clock: ShireTimer, time: int) -> None:
    """Parked harts have been spinning all along, and the other shires may be new ones."""
    clock.others = 0
    for index in range(HARTS_PER_SHIRE):
        if shire.spinners >> index & 1:
            timer = clock.timers[index]
            stall(timer.me, time - timer.me.lag, Spent.BARRIER)
            clock.likely_times[index] = likely_time(timer)


class TimedShire:
    def __init__(self, config: Config, shire: ShireState) -> None:
        sets, self._shire = config.l2_bytes // (WAYS * LINE), shire
        self._memory = reserve(size_of(ShireTimer) + sets * SET_BYTES, huge_pages=True)
        self.clock, self._costs = ShireTimer(pointer_to(self._memory)), costs_of(config)
        tags = StructArray[TagSet](self.clock.pointer + size_of(ShireTimer))
        self._parts = Costs(pointer_to(self._costs)), tags, sets - 1
        words, first = HARTS_PER_SHIRE * size_of(Timer) // WORD, offset_of(ShireTimer, "timers")
        timers = np.frombuffer(self._memory, np.int64, words, first)
        self._timers = timers.reshape(HARTS_PER_SHIRE, -1)

    def begin(self, time: int) -> None:
        _open(self._shire, self.clock, *self._parts, time)

    def resume(self, time: int) -> None:
        _resume(self._shire, self.clock, time)

    def times(self) -> ShireTimes:
        floor = NEVER if self._shire.is_finished else floor_of(self._shire, self.clock)
        return ShireTimes(floor, end_time(self.clock))

    def totals(self) -> NDArray[np.int64]:
        """Return a row for each hart."""
        return self._timers.take(_TOTALS, axis=1)
