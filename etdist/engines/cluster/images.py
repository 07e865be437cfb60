"""Each machine's copy of memory, which all its actors map. Only changed pages are written to it.

An image is an extent of zeros, a table of offsets, and the extents. All are alike byte for byte, so
what changes in the driver's machine's image is the patch for the others.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from etdist.engines.serving import TABLE, copy_pages
from memsys.addresses import DRAM_PLACE, EXTENT, PAGE
from memsys.storage.pool import host_pool
from memsys.storage.store import NO_EXTENTS, Bytes, Extents, Numbers
from noc.native.sharing import SharedMemory
from noc.native.structs import WORD, Words, pointer_to

PATCH_EXTENTS = 256
PAGES_PER_EXTENT = EXTENT // PAGE
GROWTH_BYTES = 32 << 20

_versions = itertools.count(1)


class Patch(NamedTuple):
    version: int  # that the image has afterwards; 0 while it is not whole
    image_bytes: int
    numbers: Numbers  # these entries of the table get these offsets
    offsets: Numbers
    pages: Numbers
    data: Bytes


class Image:
    def __init__(self, dram_bytes: int) -> None:
        self._memory = SharedMemory(1)
        self.name, self.version = self._memory.name, 0
        self._count = -(-(DRAM_PLACE + dram_bytes) // EXTENT)
        self._grow(TABLE + self._count * WORD)

    def apply(self, patch: Patch) -> None:
        self._grow(patch.image_bytes)
        self._table[patch.numbers], self._pages[patch.pages] = patch.offsets, patch.data
        self.version = patch.version

    def _grow(self, nbytes: int) -> None:
        self.nbytes = nbytes + -nbytes % GROWTH_BYTES
        memory = self._memory.array(self.nbytes)
        self._table = memory[TABLE:][: self._count * WORD].view(np.int64)
        self._pages = memory.reshape(-1, PAGE)


class HomeImage(Image):
    """The one on the driver's machine."""

    def __init__(self, dram_bytes: int) -> None:
        super().__init__(dram_bytes)
        self.version = next(_versions)
        # While this is held, its extents are never written in place. None during an update.
        self._held: Extents | None = NO_EXTENTS
        self._first = self._end = TABLE + self._table.nbytes + -self._table.nbytes % EXTENT
        self._spare: list[int] = []
        self._changed = np.empty(PATCH_EXTENTS * PAGES_PER_EXTENT, np.int64)

    @property
    def is_whole(self) -> bool:
        return self._held is not None

    def update(self, memory: Extents, *, gives_patches: bool) -> Iterator[Patch]:
        """Become this snapshot. No actor may be in a step."""
        assert self._held is not None
        changes, self._held = memory.since(self._held), None
        offsets = self._place(changes)
        for start in range(0, len(offsets), PATCH_EXTENTS):
            part = slice(start, start + PATCH_EXTENTS)
            pages = self._copy(changes.extents[part], offsets[part])
            self.version = next(_versions)
            if gives_patches:
                yield self._patch(self.version, changes.numbers[part], offsets[part], pages)
        self._held = memory

    def patches_from_nothing(self) -> Iterator[Patch]:
        nothing, step = np.empty(0, np.int64), PATCH_EXTENTS * PAGES_PER_EXTENT
        pages = np.arange(self._first // PAGE, self._end // PAGE)
        for start in range(0, len(pages), step):
            yield self._patch(0, nothing, nothing, pages[start : start + step])
        numbers = np.flatnonzero(self._table)
        yield self._patch(self.version, numbers, self._table[numbers], nothing)

    def _place(self, changes: Extents) -> Numbers:
        """Enter the changes in the table. Spare extents go first, as actors have them mapped."""
        offsets, is_zeros = self._table[changes.numbers], changes.extents == 0
        self._spare += offsets[is_zeros][::-1].tolist()
        offsets[is_zeros] = 0
        is_new = (offsets == 0) & ~is_zeros
        if count := int(is_new.sum()):
            taken, end = self._spare[: -count - 1 : -1], self._end
            del self._spare[-count:]
            self._end += (count - len(taken)) * EXTENT
            offsets[is_new] = [*taken, *range(end, self._end, EXTENT)]
        if self._end > self.nbytes:
            self._grow(self._end)
        self._table[changes.numbers] = offsets
        return offsets

    def _copy(self, extents: Numbers, offsets: Numbers) -> Numbers:
        source = host_pool().state.zeros, Words(pointer_to(extents))
        target = self._memory.windows[0].start, Words(pointer_to(offsets))
        count = copy_pages(*source, *target, len(extents), Words(pointer_to(self._changed)))
        return self._changed[:count]

    def _patch(self, version: int, numbers: Numbers, offsets: Numbers, pages: Numbers) -> Patch:
        return Patch(version, self.nbytes, numbers, offsets, pages.copy(), self._pages[pages])
