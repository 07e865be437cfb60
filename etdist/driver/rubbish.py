"""Under a seed, what a card never clears starts as rubbish: stacks, L2SCPs, and some `.bss`.

It follows from the job and the memory, so a recording does not hold it.
"""

from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from etdist.check.line_sets import bytes_of, common
from etdist.jobs.job import Job
from etdist.jobs.regions import scratchpads_of
from memsys.addresses import DRAM_PLACE, EXTENT
from memsys.state import HARTS_PER_SHIRE
from memsys.storage.pool import host_pool
from memsys.storage.store import Extents, Store
from shires.firmware import STACK_TOP

# An engine sends its actors only the extents that have changed, so each store keeps its last one.
_latest: WeakKeyDictionary[Store, tuple[int, Extents]] = WeakKeyDictionary()


class Rubbish:
    """What one session has put into its store."""

    def __init__(self, store: Store) -> None:
        self._store, self._used = store, list[Extents]()

    def strew(self, job: Job) -> None:
        if job.schedule.seed is None or job.blanks is None:
            return
        self._used.append(rubbish := self._for_seed(job.schedule.seed))
        starts, ends = bytes_of(scratchpads_of(job.config)[: job.config.shires]).reshape(-1, 2).T
        numbers = np.concatenate(list(map(np.arange, starts // EXTENT, -(-ends // EXTENT))))
        self._point(numbers[self._store.table[numbers] == 0], rubbish.extents[0])
        top, each = job.entry.stack_top, HARTS_PER_SHIRE * job.entry.stack_bytes
        # A stack that the launch brings is a buffer, and so keeps its zeros.
        stacks = [(top - (shire + 1) * each, each) for shire in job.shires if top == STACK_TOP]
        kernel = bytes_of([(job.kernel.start, job.kernel.elf.size)])
        for flips in bytes_of(stacks), common(kernel, np.frombuffer(job.blanks, np.int64)):
            for start, end in flips.reshape(-1, 2).tolist():
                self._fill(start, end, rubbish)

    def sweep(self) -> None:
        """What nobody has written in the L2SCPs counts as untouched again."""
        for rubbish in self._used:
            table = self._store.table[: DRAM_PLACE // EXTENT]
            self._point(np.flatnonzero(table == rubbish.extents[0]), 0)

    def _for_seed(self, seed: int) -> Extents:
        known, rubbish = _latest.get(self._store, (None, None))
        if known != seed or rubbish is None:
            # A short period keeps records small.
            pattern = np.random.default_rng(seed % (1 << 64)).integers(1, 256, 1024, np.uint8)
            rubbish = Extents.copy_of(np.zeros(1, np.int64), np.tile(pattern, EXTENT // 1024))
            _latest[self._store] = seed, rubbish
        return rubbish

    def _fill(self, start: int, end: int, rubbish: Extents) -> None:
        [(_, data)] = rubbish
        first, last = -(-start // EXTENT), end // EXTENT
        self._point(np.arange(first, last), rubbish.extents[0])
        middle = min(first * EXTENT, end)
        for low, high in (start, middle), (max(last * EXTENT, middle), end):
            # This is no edit of the host's, so a store's listeners must not hear of it.
            Store.write(self._store, low, data[low % EXTENT :][: high - low])

    def _point(self, numbers: NDArray[np.int64], extent: int) -> None:
        extents = np.full(len(numbers), extent, np.int64)
        host_pool().add_users(extents, 1)
        self._store.adopt(Extents(numbers, extents))
