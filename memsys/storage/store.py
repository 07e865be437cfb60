"""All memory between launches: DRAM and every L2SCP, as a table of extents."""

import functools
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import DRAM_PLACE, EXTENT
from memsys.storage.arrays import ArrayPool
from memsys.storage.leaves import LEAF, outdate_leaf, read_leaves, release_leaves, share_leaves
from memsys.storage.pool import ExtentPool, add_users, duplicate, host_pool, users_of
from noc.native.address_space import out_of_memory
from noc.native.interrupts import uninterrupted
from noc.native.primitives import copy, differ
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, Struct, Words, borrow, pointer_to, reserve

Bytes = NDArray[np.uint8]
Numbers = NDArray[np.int64]
PART_BYTES = 8 << 20
MOST_THREADS = 32  # their stacks must fit the address space's headroom


class MappedImage(Struct):
    """Memory as a launch found it. Each entry of the table is an extent's distance from `zeros`."""

    zeros: int
    table: Words


@inlined
def in_image(image: MappedImage, place: int) -> int:
    return image.zeros + image.table[place >> 16] + (place & EXTENT - 1)


@routine
def _write(
    pool: ExtentPool, table: Words, leaves: Words, place: int, source: int, nbytes: int
) -> None:
    """Write bytes, or zeros if `source` is 0. It stops early if the host runs out of memory."""
    done = 0
    while done < nbytes:
        number, offset = place + done >> 16, place + done & EXTENT - 1
        part, extent = min(nbytes - done, EXTENT - offset), table[number]
        start, done = source + done if source else pool.zeros, done + part
        # The firmware writes the same before each launch, which need not unshare anything.
        if (source or part < EXTENT) and extent:
            if not differ(pool.zeros + extent + offset, start, part):
                continue
        elif not source and not extent:
            continue
        outdate_leaf(pool, leaves, number)
        if not source and part == EXTENT:
            extent = 0
        elif not extent or users_of(pool, extent)[0] > 1:
            extent = duplicate(pool, 0 if part == EXTENT else pool.zeros + extent)
            if extent == pool.sink:
                return
        if extent != table[number]:
            add_users(pool, Words(table.pointer + number * WORD), 1, -1)
            table[number] = extent
        if extent:
            copy(pool.zeros + extent + offset, start, part)


@routine
def _adopt(
    pool: ExtentPool, table: Words, leaves: Words, numbers: Words, extents: Words, count: int
) -> None:
    add_users(pool, extents, count, 1)
    for n in range(count):
        outdate_leaf(pool, leaves, numbers[n])
        add_users(pool, Words(table.pointer + numbers[n] * WORD), 1, -1)
        table[numbers[n]] = extents[n]


@routine
def _read(pool: ExtentPool, table: Words, place: int, target: int, nbytes: int) -> None:
    done = 0
    while done < nbytes:
        offset = place + done & EXTENT - 1
        part = min(nbytes - done, EXTENT - offset)
        copy(target + done, pool.zeros + table[place + done >> 16] + offset, part)
        done += part


class Extents:
    """Some numbered extents, which stay as they are for as long as this object lives."""

    def __init__(self, numbers: NDArray[np.int64], extents: NDArray[np.int64]) -> None:
        """The new object takes over one reference to each extent."""
        self.numbers, self.extents = numbers, extents
        if len(extents):
            weakref.finalize(self, host_pool().add_users, extents, -1).atexit = False

    @classmethod
    def copy_of(cls, numbers: NDArray[np.int64], data: Bytes) -> "Extents":
        sources = range(pointer_to(data), pointer_to(data) + data.size, EXTENT)
        extents = [duplicate(host_pool().state, source) for source in sources]
        if host_pool().state.sink in extents:
            host_pool().add_users(np.array(extents, np.int64), -1)
            raise out_of_memory()
        return cls(numbers, np.array(extents, np.int64))

    def since(self, earlier: "Extents") -> "Extents":
        """Return the extents that turn an earlier snapshot into this one."""
        now, before = self._apart_from(earlier), earlier._apart_from(self)
        numbers = np.union1d(now[0], before[0])
        old, new = np.zeros((2, len(numbers)), np.int64)
        old[numbers.searchsorted(before[0])] = before[1]
        new[numbers.searchsorted(now[0])] = now[1]
        host_pool().add_users(new[new != old], 1)
        return Extents(numbers[new != old], new[new != old])

    def _apart_from(self, other: "Extents") -> tuple[Numbers, Numbers]:
        """Return the numbers and the extents, less any that the other is known to have too."""
        return self.numbers, self.extents

    def __iter__(self) -> Iterator[tuple[int, Bytes]]:
        zeros = host_pool().state.zeros
        for number, extent in zip(self.numbers.tolist(), self.extents.tolist(), strict=True):
            yield number, borrow(zeros + extent, EXTENT)


NO_EXTENTS = Extents(np.empty(0, np.int64), np.empty(0, np.int64))


class Snapshot(Extents):
    """All of a store's extents. They are listed only if someone asks, which few do."""

    def __init__(self, leaves: Numbers) -> None:
        self._leaves = leaves
        weakref.finalize(self, _release_leaves, leaves).atexit = False

    @functools.cached_property
    def numbers(self) -> Numbers:  # type: ignore[override]
        return self._listed(self._leaves != 0)[0]

    @functools.cached_property
    def extents(self) -> Numbers:  # type: ignore[override]
        return self._listed(self._leaves != 0)[1]

    def _apart_from(self, other: Extents) -> tuple[Numbers, Numbers]:
        if not isinstance(other, Snapshot) or len(other._leaves) != len(self._leaves):
            return self.numbers, self.extents
        return self._listed((self._leaves != other._leaves) & (self._leaves != 0))

    def _listed(self, is_wanted: NDArray[np.bool_]) -> tuple[Numbers, Numbers]:
        [indices] = is_wanted.nonzero()
        leaves, table = self._leaves[indices], np.empty((len(indices), LEAF), np.int64)
        read_leaves(Words(pointer_to(leaves)), len(leaves), pointer_to(table))
        rows, columns = table.nonzero()
        return indices[rows] * LEAF + columns, table[rows, columns]


def _release_leaves(leaves: Numbers) -> None:
    release_leaves(host_pool().state, Words(pointer_to(leaves)), len(leaves))


def _release_table(table: Numbers, leaves: Numbers) -> None:
    _release_leaves(leaves)
    host_pool().add_users(table, -1)


def new_table(dram_bytes: int) -> Numbers:
    """It has room for whole leaves after its end."""
    count = -(-(DRAM_PLACE + dram_bytes) // EXTENT)
    return reserve((count + LEAF) * WORD).view(np.int64)[:count]


class Store:
    def __init__(self, dram_bytes: int, threads: int = 1) -> None:
        self._pool, self._threads = host_pool(), min(threads, MOST_THREADS)
        self._arrays = ArrayPool()
        self.table = new_table(dram_bytes)
        self._leaves = np.zeros(-(-len(self.table) // LEAF), np.int64)
        self.zeros, self.table_pointer = self._pool.state.zeros, pointer_to(self.table)
        self._tables = self._pool.state, Words(self.table_pointer), Words(pointer_to(self._leaves))
        self._release = weakref.finalize(self, _release_table, self.table, self._leaves)
        self._release.atexit = False

    def write(self, place: int, data: Bytes) -> None:
        self._check(place, data.size)
        shortages = self._pool.state.shortages
        self._copy(functools.partial(_write, *self._tables), place, data)
        self._pool.require_no_shortage(shortages)

    def clear(self, place: int, nbytes: int) -> None:
        self._check(place, nbytes)
        shortages = self._pool.state.shortages
        _write(*self._tables, place, 0, nbytes)
        self._pool.require_no_shortage(shortages)

    def read(self, place: int, nbytes: int) -> Bytes:
        self._check(place, nbytes)
        data = self._arrays.empty(nbytes)
        self._copy(functools.partial(_read, *self._tables[:2]), place, data)
        return data

    def snapshot(self) -> Extents:
        leaves = np.empty_like(self._leaves)
        share_leaves(*self._tables, len(leaves), Words(pointer_to(leaves)))
        return Snapshot(leaves)

    def adopt(self, changes: Extents) -> None:
        if count := len(changes.numbers):
            numbers, extents = map(np.ascontiguousarray, (changes.numbers, changes.extents))
            self._check(0, (int(numbers.max()) + 1) * EXTENT)
            _adopt(*self._tables, Words(pointer_to(numbers)), Words(pointer_to(extents)), count)

    def close(self) -> None:
        self._release()
        self._arrays = ArrayPool()  # the spares go with the old one
        self._pool.trim()

    def _copy(self, copy_part: Callable[..., None], place: int, data: Bytes) -> None:
        """Threads take parts that end on extents, so that no two touch the same one."""

        def part(start: int, end: int) -> None:
            copy_part(start, pointer_to(data) + start - place, end - start)

        end = place + data.size
        if data.size < 2 * PART_BYTES:
            part(place, end)
            return
        cuts = [place, *range((place & -EXTENT) + PART_BYTES, end, PART_BYTES), end]
        with uninterrupted(), ThreadPoolExecutor(self._threads) as workers:
            list(workers.map(part, cuts, cuts[1:]))

    def _check(self, place: int, nbytes: int) -> None:
        if not self._release.alive or not 0 <= place <= place + nbytes <= self.table.size * EXTENT:
            raise ValueError(f"{nbytes} bytes at {place:#x} are not in the store")
