"""Memory as Ray objects: bundles of extents that travel once and that actors map without a copy."""

import itertools
from typing import Any, NamedTuple

import numpy as np
import ray
from numpy.typing import NDArray

from memsys.addresses import EXTENT
from memsys.storage.pool import host_pool
from memsys.storage.store import Bytes, Extents, new_table
from noc.native.structs import pointer_to

Indices = NDArray[np.int64]

BUNDLE_EXTENTS = 1024
# Ray copies a smaller object into every process that asks for it.
LEAST_EXTENTS = 2
MOST_SMALL_BUNDLES = 32


class Image(NamedTuple):
    """Where each numbered extent is: in which bundle, and at which position there."""

    bundles: dict[int, Any]  # references, by serial number
    numbers: Indices
    serials: Indices
    positions: Indices


class Parcel(NamedTuple):
    """Extents on their way out of a process."""

    numbers: Indices
    data: Bytes

    @classmethod
    def of(cls, extents: Extents) -> "Parcel":
        return cls(extents.numbers, host_pool().gather(extents.extents))

    def unpack(self) -> Extents:
        return Extents.copy_of(self.numbers, self.data)


class _Bundle(NamedTuple):
    # While held, an extent is never written in place: the same offset means the same bytes.
    held: Extents
    reference: Any


class Publisher:
    """The driver's side."""

    def __init__(self) -> None:
        self._bundles: dict[int, _Bundle] = {}
        self._serials = itertools.count()

    def publish(self, memory: Extents) -> Image:
        wanted, inverse = np.unique(memory.extents, return_inverse=True)
        serials, positions = np.full((2, wanted.size), -1)
        kept: dict[int, _Bundle] = {}
        for serial, bundle in self._bundles.items():
            _, here, there = np.intersect1d(wanted, bundle.held.extents, True, True)
            # A few live extents must not keep a large bundle alive, nor crumbs pile up.
            is_crumb = here.size < BUNDLE_EXTENTS // 8 and len(kept) >= MOST_SMALL_BUNDLES
            if 4 * here.size >= bundle.held.extents.size and not is_crumb:
                kept[serial] = bundle
                serials[here], positions[here] = serial, there
        self._bundles = kept

        missing = np.flatnonzero(serials < 0)
        for start in range(0, missing.size, BUNDLE_EXTENTS):
            part, serial = missing[start : start + BUNDLE_EXTENTS], next(self._serials)
            kept[serial] = self._bundle(wanted[part])
            serials[part], positions[part] = serial, np.arange(part.size)
        references = {serial: bundle.reference for serial, bundle in kept.items()}
        return Image(references, memory.numbers, serials[inverse], positions[inverse])

    def _bundle(self, extents: Indices) -> _Bundle:
        host_pool().add_users(extents, 1)
        held = Extents(np.arange(extents.size), extents)
        padded = np.resize(extents, max(extents.size, LEAST_EXTENTS))
        return _Bundle(held, ray.put(host_pool().gather(padded)))


class Mapper:
    """An actor's side."""

    def __init__(self, dram_bytes: int) -> None:
        self._table = new_table(dram_bytes)
        self._numbers: Indices = np.zeros(0, np.int64)
        self._mapped: dict[int, Bytes] = {}

    def map(self, image: Image) -> tuple[int, int]:
        """Pointers to an extent of zeros and to the table, which last until the next call."""
        self._mapped = {n: data for n, data in self._mapped.items() if n in image.bundles}
        new = [serial for serial in image.bundles if serial not in self._mapped]
        arrays = ray.get([image.bundles[serial] for serial in new])
        self._mapped.update(zip(new, arrays, strict=True))

        zeros, serials = host_pool().state.zeros, sorted(self._mapped)
        starts = np.array([pointer_to(self._mapped[n]) - zeros for n in serials], np.int64)
        self._table[self._numbers] = 0
        self._numbers = image.numbers.copy()
        distances = starts[np.searchsorted(serials, image.serials)] + image.positions * EXTENT
        self._table[self._numbers] = distances
        return zeros, pointer_to(self._table)
