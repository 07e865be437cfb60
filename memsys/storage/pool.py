"""The host memory behind DRAM and the L2SCPs: reference-counted extents, shared until written.

An extent is named by its distance from one that stays all zeros. Extents are mapped a slab at a
time, so that the pool takes no more address space than it needs.
"""

import functools
import mmap
import os
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import EXTENT
from noc.native.address_space import madvise, map_aligned, out_of_memory, unmap
from noc.native.containers import ByteBuffer, length, push
from noc.native.locks import Lock, acquire, open_lock, unlock
from noc.native.primitives import copy, fill
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, WORD, Struct, Words, pointer_to, reserve, size_of

SLAB = 64 << 20
SLAB_EXTENTS = SLAB // EXTENT - 1  # the `Slab` itself takes the room of one
MADV_DONTNEED, MADV_NOHUGEPAGE = mmap.MADV_DONTNEED, mmap.MADV_NOHUGEPAGE


class Slab(Struct):
    taken: int  # how many of its extents have users
    users: Annotated[Words, SLAB_EXTENTS + 1]


class ExtentPool(Struct):
    lock: Annotated[Lock, INLINE]
    zeros: int
    spare: Annotated[ByteBuffer, INLINE]
    untouched: int  # this many of the first spare extents are zeros that cost no memory
    # A step cannot fail. So when the host has no more room, it gets this extent to write into,
    # and whoever sees the count of shortages rise throws the run away.
    sink: int
    shortages: int


@inlined
def _slab_of(pool: ExtentPool, extent: int) -> Slab:
    return Slab(pool.zeros + extent & -SLAB)


@inlined
def users_of(pool: ExtentPool, extent: int) -> Words:
    number = (pool.zeros + extent & SLAB - 1) >> 16
    return Words(_slab_of(pool, extent).users.pointer + number * WORD)


@routine
def _add_slab(pool: ExtentPool) -> None:
    slab = map_aligned(SLAB)
    if slab:
        for n in range(SLAB_EXTENTS):
            push(pool.spare, slab + (SLAB_EXTENTS - n) * EXTENT - pool.zeros)
        pool.untouched = SLAB_EXTENTS


@routine
def duplicate(pool: ExtentPool, source: int) -> int:
    """Return a new extent, with the bytes at `source` unless that is 0, or else the pool's sink."""
    acquire(pool.lock)
    if not pool.spare.used:
        _add_slab(pool)
    if not pool.spare.used:
        pool.shortages += 1
        users_of(pool, pool.sink)[0] += 1
        unlock(pool.lock)
        return pool.sink
    pool.spare.used -= WORD
    extent = pool.spare.data[length(pool.spare)]
    is_untouched = length(pool.spare) < pool.untouched
    pool.untouched = min(pool.untouched, length(pool.spare))
    users_of(pool, extent)[0] = 1
    _slab_of(pool, extent).taken += 1
    unlock(pool.lock)
    if source == pool.zeros:
        if not is_untouched:
            fill(pool.zeros + extent, 0, EXTENT)
    elif source:
        copy(pool.zeros + extent, source, EXTENT)
    return extent


@routine
def add_users(pool: ExtentPool, extents: Words, count: int, change: int) -> None:
    acquire(pool.lock)
    for n in range(count):
        if extents[n]:
            users = users_of(pool, extents[n])
            users[0] += change
            if users[0] == 0:
                _slab_of(pool, extents[n]).taken -= 1
                push(pool.spare, extents[n])
    unlock(pool.lock)


@routine
def _trim(pool: ExtentPool) -> None:
    acquire(pool.lock)
    kept = 0
    for n in range(length(pool.spare)):
        extent = pool.spare.data[n]
        slab = _slab_of(pool, extent)
        if slab.taken > 0:
            if n >= pool.untouched:
                madvise(pool.zeros + extent, EXTENT, MADV_DONTNEED)
                madvise(slab.pointer, SLAB, MADV_NOHUGEPAGE)  # or Linux soon fills the hole
            pool.spare.data[kept] = extent
            kept += 1
        else:
            slab.taken -= 1  # counts on down, to find the slab's last extent in the list
            if slab.taken == -SLAB_EXTENTS:
                unmap(slab.pointer, SLAB)
    pool.spare.used, pool.untouched = kept * WORD, kept
    unlock(pool.lock)


@routine
def _gather(pool: ExtentPool, extents: Words, count: int, target: int) -> None:
    for n in range(count):
        copy(target + n * EXTENT, pool.zeros + extents[n], EXTENT)


class HostPool:
    def __init__(self) -> None:
        self._state, self._zeros = reserve(size_of(ExtentPool)), reserve(EXTENT)
        self.state = state = ExtentPool(pointer_to(self._state))
        state.zeros = pointer_to(self._zeros)
        open_lock(state.lock)
        _add_slab(state)
        if not state.spare.used:
            raise out_of_memory()
        state.sink = duplicate(state, 0)
        os.register_at_fork(after_in_child=self._recover_from_fork)

    def add_users(self, extents: NDArray[np.int64], change: int) -> None:
        extents = np.ascontiguousarray(extents)
        add_users(self.state, Words(pointer_to(extents)), len(extents), change)

    def gather(self, extents: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Return a copy of the extents' bytes, one extent after another."""
        extents, data = np.ascontiguousarray(extents), np.empty(len(extents) * EXTENT, np.uint8)
        _gather(self.state, Words(pointer_to(extents)), len(extents), pointer_to(data))
        return data

    def require_no_shortage(self, earlier_shortages: int) -> None:
        if self.state.shortages != earlier_shortages:
            raise out_of_memory()

    def trim(self) -> None:
        """Give the memory of spare extents back to the host."""
        _trim(self.state)

    def _recover_from_fork(self) -> None:
        """One of the parent's threads may have held the lock, and been changing the list."""
        spare = self.state.spare
        spare.data = Words(0)
        spare.used = spare.capacity = self.state.untouched = 0
        open_lock(self.state.lock)


@functools.cache
def host_pool() -> HostPool:
    return HostPool()
