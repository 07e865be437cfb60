"""All memory between launches: DRAM and every L2SCP, as a table of extents."""

import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import DRAM_PLACE, EXTENT
from memsys.storage.pool import ExtentPool, add_users, duplicate, host_pool, users_of
from noc.native.address_space import out_of_memory
from noc.native.interrupts import uninterrupted
from noc.native.primitives import copy, fill
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, Struct, Words, borrow, pointer_to, reserve

Bytes = NDArray[np.uint8]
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
def _write(pool: ExtentPool, table: Words, place: int, source: int, nbytes: int) -> None:
    """Write bytes, or zeros if `source` is 0. It stops early if the host runs out of memory."""
    done = 0
    while done < nbytes:
        number, offset = place + done >> 16, place + done & EXTENT - 1
        part, extent = min(nbytes - done, EXTENT - offset), table[number]
        if not source and (part == EXTENT or not extent):
            extent = 0
        elif not extent or users_of(pool, extent)[0] > 1:
            extent = duplicate(pool, 0 if part == EXTENT else pool.zeros + extent)
            if extent == pool.sink:
                return
        if extent != table[number]:
            add_users(pool, Words(table.pointer + number * WORD), 1, -1)
            table[number] = extent
        if source:
            copy(pool.zeros + extent + offset, source + done, part)
        elif extent:
            fill(pool.zeros + extent + offset, 0, part)
        done += part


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
        numbers = np.union1d(self.numbers, earlier.numbers)
        old, new = np.zeros((2, len(numbers)), np.int64)
        old[numbers.searchsorted(earlier.numbers)] = earlier.extents
        new[numbers.searchsorted(self.numbers)] = self.extents
        host_pool().add_users(new[new != old], 1)
        return Extents(numbers[new != old], new[new != old])

    def __iter__(self) -> Iterator[tuple[int, Bytes]]:
        zeros = host_pool().state.zeros
        for number, extent in zip(self.numbers.tolist(), self.extents.tolist(), strict=True):
            yield number, borrow(zeros + extent, EXTENT)


NO_EXTENTS = Extents(np.empty(0, np.int64), np.empty(0, np.int64))


def new_table(dram_bytes: int) -> NDArray[np.int64]:
    return reserve(-(-(DRAM_PLACE + dram_bytes) // EXTENT) * WORD).view(np.int64)


class Store:
    def __init__(self, dram_bytes: int, threads: int = 1) -> None:
        self._pool, self._threads = host_pool(), min(threads, MOST_THREADS)
        self.table = new_table(dram_bytes)
        self._table = Words(pointer_to(self.table))
        self.zeros = self._pool.state.zeros
        self._release = weakref.finalize(self, self._pool.add_users, self.table, -1)
        self._release.atexit = False

    def write(self, place: int, data: Bytes) -> None:
        self._check(place, data.size)
        shortages = self._pool.state.shortages
        self._copy(_write, place, data)
        self._pool.require_no_shortage(shortages)

    def clear(self, place: int, nbytes: int) -> None:
        self._check(place, nbytes)
        shortages = self._pool.state.shortages
        _write(self._pool.state, self._table, place, 0, nbytes)
        self._pool.require_no_shortage(shortages)

    def read(self, place: int, nbytes: int) -> Bytes:
        self._check(place, nbytes)
        data = np.empty(nbytes, np.uint8)
        self._copy(_read, place, data)
        return data

    def snapshot(self) -> Extents:
        numbers = np.flatnonzero(self.table != 0)
        extents = self.table[numbers]
        self._pool.add_users(extents, 1)
        return Extents(numbers, extents)

    def adopt(self, changes: Extents) -> None:
        if not len(changes.numbers):
            return
        # In this order, Ctrl-C cannot leave a freed extent in the table.
        replaced = self.table[changes.numbers]
        self._pool.add_users(changes.extents, 1)
        self.table[changes.numbers] = changes.extents
        self._pool.add_users(replaced, -1)

    def close(self) -> None:
        self._release()
        self._pool.trim()

    def _copy(self, copy_part: Callable[..., None], place: int, data: Bytes) -> None:
        """Threads take parts that end on extents, so that no two touch the same one."""

        def part(start: int, end: int) -> None:
            host = pointer_to(data) + start - place
            copy_part(self._pool.state, self._table, start, host, end - start)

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
