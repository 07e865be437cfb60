"""The chain of harts that decides when a kernel ends, from samples of every hart."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsys.timing.bills import CAUSE_BITS, SAMPLES
from memsys.timing.records import Spent


class Samples(NamedTuple):
    """Each hart has a row, and each of the evenly spaced moments of the kernel a column."""

    doing: NDArray[np.uint32]  # an item above a cause
    awaited: NDArray[np.int64]  # the row of the hart that it waits for, or -1
    counts: NDArray[np.int64]  # of the moments before each hart ended

    @property
    def is_running(self) -> NDArray[np.bool_]:
        return np.arange(SAMPLES) < self.counts[:, None]

    @property
    def is_waiting(self) -> NDArray[np.bool_]:
        is_barrier: NDArray[np.bool_] = self.doing & (1 << CAUSE_BITS) - 1 == Spent.BARRIER
        return is_barrier & self.is_running


class CriticalPath(NamedTuple):
    """The moments that it lacks are those of the write-backs after the last hart's end."""

    rows: NDArray[np.int64]  # of the hart that is on the path, at each moment
    samples: NDArray[np.uint32]  # what that hart does

    def shares(self) -> list[tuple[int, float]]:
        """Return each row on the path with its share of the kernel's time, the greatest first."""
        return [(row, n / SAMPLES) for row, n in Counter(self.rows.tolist()).most_common()]


def follow(samples: Samples, last: int) -> CriticalPath:
    """Go back from the hart that ends last. Where it waits, go on with the one it waits for."""
    is_waiting, rows, row = samples.is_waiting, [], last
    for moment in reversed(range(samples.counts[last])):
        seen = {-1, row}
        while is_waiting[row, moment]:
            other = int(samples.awaited[row, moment])
            if other in seen or moment >= samples.counts[other]:
                break
            seen.add(row := other)
        rows.append(row)
    path = np.array(rows[::-1], np.int64)
    return CriticalPath(path, samples.doing[path, np.arange(len(path))])
