"""The host memory behind DRAM and the L2SCPs: counted extents, shared until written.

An extent is named by its offset from the pool's first one, which stays all zeros.
"""

import functools
import mmap
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import EXTENT
from noc.native.containers import Buffer, length, push
from noc.native.locks import Lock, acquire, open_lock, unlock
from noc.native.primitives import copy, fill
from noc.native.routines import external, routine
from noc.native.structs import INLINE, WORD, Struct, Words, pointer_to, reserve, size_of

# Address space only: the host runs out of memory long before the pool does.
POOL_BYTES = 1 << 40

_madvise = external("madvise", 3)


class Pool(Struct):
    lock: Annotated[Lock, INLINE]
    zeros: int
    users: Words
    used: int
    spare: Annotated[Buffer, INLINE]


@routine
def duplicate(pool: Pool, source: int) -> int:
    """A new extent with the bytes at `source`, or with any bytes if that is 0."""
    acquire(pool.lock)
    is_fresh = pool.spare.used == 0
    if is_fresh:
        pool.used += EXTENT
        extent = pool.used
    else:
        pool.spare.used -= WORD
        extent = pool.spare.data[length(pool.spare)]
    pool.users[extent >> 16] = 1
    unlock(pool.lock)
    if source == pool.zeros:
        if not is_fresh:
            fill(pool.zeros + extent, 0, EXTENT)
    elif source:
        copy(pool.zeros + extent, source, EXTENT)
    return extent


@routine
def add_users(pool: Pool, extents: Words, count: int, change: int) -> None:
    acquire(pool.lock)
    for n in range(count):
        if extents[n]:
            pool.users[extents[n] >> 16] += change
            if pool.users[extents[n] >> 16] == 0:
                push(pool.spare, extents[n])
    unlock(pool.lock)


@routine
def _trim(pool: Pool, advice: int) -> None:
    acquire(pool.lock)
    for n in range(length(pool.spare)):
        _madvise(pool.zeros + pool.spare.data[n], EXTENT, advice)
    unlock(pool.lock)


class HostPool:
    def __init__(self) -> None:
        self.memory = reserve(POOL_BYTES, huge_pages=True)
        self._state, self._users = reserve(size_of(Pool)), reserve(POOL_BYTES // EXTENT * WORD)
        self.state = Pool(pointer_to(self._state))
        self.state.zeros = pointer_to(self.memory)
        self.state.users = Words(pointer_to(self._users))
        open_lock(self.state.lock)

    def add_users(self, extents: NDArray[np.int64], change: int) -> None:
        extents = np.ascontiguousarray(extents)
        add_users(self.state, Words(pointer_to(extents)), len(extents), change)

    def trim(self) -> None:
        """Give the memory of spare extents back to the host."""
        _trim(self.state, mmap.MADV_DONTNEED)


@functools.cache
def host_pool() -> HostPool:
    return HostPool()
