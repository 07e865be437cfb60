"""A Device's memory, which launches borrow and give back.

A launch sees memory as it began. It borrows the store itself, and the Device moves to a copy only
if it needs memory meanwhile. Then the launch's changes are merged into that copy.
"""

import threading
from dataclasses import dataclass

import numpy as np

from etdist.job import Job
from memsys.addresses import EXTENT, LINE, place_of
from memsys.pool import host_pool
from memsys.store import Extents, Store

Span = tuple[int, int]  # an address and a size


@dataclass(eq=False)
class Loan:
    job: Job
    store: Store
    unwanted: list[Span]  # what the launch writes here is not merged


class Memory:
    def __init__(self, dram_bytes: int, threads: int) -> None:
        self._store = Store(dram_bytes, threads)
        self.loans: list[Loan] = []
        self.lock = threading.Condition(threading.RLock())  # for every use, and for its Device

    @property
    def store(self) -> Store:
        for loan in self.loans:
            if loan.store is self._store:
                self._store = loan.job.new_store()
        return self._store

    def lend(self, job: Job, private: list[Span]) -> Loan:
        """`job.memory` is a snapshot of the store as it is now."""
        self.loans.append(Loan(job, self.store, private))
        return self.loans[-1]

    def discard(self, address: int, nbytes: int) -> None:
        """Zero a block that is freed. No launch that is still running can write to it."""
        self.store.clear(place_of(address), nbytes)
        for loan in self.loans:
            loan.unwanted.append((address, nbytes))

    def take_back(self, loan: Loan, *, despite_clash: bool) -> bool:
        """Keep a launch's changes, unless another has changed one of the same lines meanwhile."""
        self.loans.remove(loan)
        if loan.store is self._store:
            return True
        before, after, now = loan.job.new_store(), loan.store, self.store
        for address, nbytes in loan.unwanted:
            before.clear(place_of(address), nbytes)
            after.clear(place_of(address), nbytes)
        return _merge(before, after, now, despite_clash)


def _merge(before: Store, after: Store, now: Store, despite_clash: bool) -> bool:
    changed = np.flatnonzero(after.table != before.table)
    is_contested = now.table[changed] != before.table[changed]
    merged = {}
    for place in (changed[is_contested] * EXTENT).tolist():
        old, ours, theirs = (
            each.read(place, EXTENT).reshape(-1, LINE) for each in (before, after, now)
        )
        is_ours = ours != old
        if not despite_clash and (theirs != old)[is_ours.any(axis=1)].any():
            return False
        merged[place] = np.where(is_ours, ours, theirs)
    for place, data in merged.items():
        now.write(place, data)
    whole = changed[~is_contested]
    host_pool().add_users(after.table[whole], 1)
    now.adopt(Extents(whole, after.table[whole]))
    return True
