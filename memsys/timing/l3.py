"""The tags of the L3, and the short list of runs in which they pass from launch to launch."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import LINE
from memsys.state import WAYS
from memsys.timing.records import HOMES
from memsys.timing.tags import DIRTY, NUMBER, STAMP_SHIFT, TagSet, enter
from noc.config import Config
from noc.native.routines import inlined, routine
from noc.native.structs import Struct, StructArray, Words, pointer_to, reserve, size_of

# Each row has a first line, the line after the last, and whether they are dirty. Oldest first.
LineRuns = NDArray[np.int64]
NO_RUNS: LineRuns = np.zeros((0, 3), np.int64)
# The lines of a run count as equally old, so no run is longer than 256 KB.
LONGEST_RUN = 4096
# Nothing is left of what entered the L3 before this many times its size.
TURNOVER = 4


class TaggedRun(Struct):
    first: int
    end: int
    is_dirty: int
    stamp: int  # of its newest line


class RunList(Struct):
    runs: StructArray[TaggedRun]
    count: int
    open: Annotated[Words, 2 * WAYS]  # the runs that reach the last even set, and the last odd one


def lines_in_l3(config: Config) -> int:
    return int(HOMES * config.timing["l3_bytes"] // LINE)


@routine
def _enter_runs(
    sets: StructArray[TagSet], set_mask: int, rows: Words, count: int, uses: int
) -> int:
    for row in range(0, 3 * count, 3):
        end = rows[row + 1]
        for line in range(max(rows[row], end - (set_mask + 1) * WAYS), end):
            ways = sets[line & set_mask]
            way = enter(ways, line, uses)
            ways.tags[way] = ways.tags[way] & ~DIRTY | DIRTY * rows[row + 2]
            uses += 1
    return uses


@inlined
def _run_for(found: RunList, index: int, line: int, is_dirty: int) -> int:
    """The number of the run that this line of a set goes on with, or of a new one."""
    for way in range(WAYS * (line % LONGEST_RUN != 0)):
        number = found.open[(~index & 1) * WAYS + way]
        if found.runs[number].end == line and found.runs[number].is_dirty == is_dirty:
            return number
    run = found.runs[found.count]
    run.first, run.is_dirty, run.stamp = line, is_dirty, 0
    found.count += 1
    return found.count - 1


@routine
def _take_runs(sets: StructArray[TagSet], set_count: int, found: RunList) -> None:
    for index in range(set_count):
        ways = sets[index]
        if not ways.tags[0] | ways.tags[1] | ways.tags[2] | ways.tags[3]:
            continue
        for way in range(WAYS):
            tag, ways.tags[way] = ways.tags[way], 0
            if tag:
                number = _run_for(found, index, tag & NUMBER, tag & DIRTY != 0)
                found.open[(index & 1) * WAYS + way], run = number, found.runs[number]
                run.end, run.stamp = (tag & NUMBER) + 1, max(run.stamp, tag >> STAMP_SHIFT)


class L3Tags:
    def __init__(self, config: Config) -> None:
        self._lines = lines_in_l3(config)
        self._memory = reserve(self._lines // WAYS * size_of(TagSet), huge_pages=True)
        self.sets = StructArray[TagSet](pointer_to(self._memory))
        self.set_mask, self._is_empty = self._lines // WAYS - 1, True

    def clear(self) -> None:
        if not self._is_empty:
            self._memory[:] = 0

    def enter(self, runs: LineRuns, uses: int = 0) -> int:
        """`uses` counts the accesses so far. Returns the new count."""
        sizes = np.minimum(runs[::-1, 1] - runs[::-1, 0], self._lines)
        kept = int(sizes.cumsum().searchsorted(TURNOVER * self._lines)) + 1
        rows, self._is_empty = np.ascontiguousarray(runs[-kept:], np.int64), False
        return _enter_runs(self.sets, self.set_mask, Words(pointer_to(rows)), len(rows), uses)

    def take_runs(self) -> LineRuns:
        """This leaves the L3 empty."""
        rows, memory = np.empty((self._lines, 4), np.int64), np.zeros(size_of(RunList), np.uint8)
        rows[0] = 0  # `open` starts by pointing here
        found = RunList(pointer_to(memory))
        found.runs = StructArray(pointer_to(rows))
        _take_runs(self.sets, self.set_mask + 1, found)
        rows, self._is_empty = rows[: found.count], True
        return rows[rows[:, 3].argsort(kind="stable"), :3]
