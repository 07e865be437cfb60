"""Snapshots share leaves and extents with their store, and reads share arrays with earlier ones."""

import numpy as np
import pytest

from etdist.engines import runtime
from memsys.addresses import EXTENT
from memsys.storage.arrays import ArrayPool
from memsys.storage.leaves import LEAF
from memsys.storage.store import Store
from noc.native.structs import HUGE_PAGE, pointer_to

DRAM_BYTES = 1 << 28
# A window of three extents lies across the edge between two leaves.
START, NBYTES = (LEAF - 1) * EXTENT, 3 * EXTENT


@pytest.fixture(autouse=True)
def loaded_runtime():
    runtime.load()


def window_of(*layers):
    store = Store(DRAM_BYTES)
    for extents in layers:
        store.adopt(extents)
    return store.read(START, NBYTES)


@pytest.mark.parametrize("seed", range(4))
def test_snapshots_keep_their_bytes_whatever_follows(seed):
    rng, store, model = np.random.default_rng(seed), Store(DRAM_BYTES), np.zeros(NBYTES, np.uint8)
    kept = []
    for _ in range(60):
        first, last = sorted(rng.choice([0, EXTENT, NBYTES, *rng.integers(NBYTES, size=3)], 2))
        match rng.integers(4):
            case 0:
                model[first:last] = rng.integers(256, size=last - first)
                store.write(int(START + first), model[first:last].copy())
            case 1:
                model[first:last] = 0
                store.clear(int(START + first), int(last - first))
            case 2:
                kept.append((store.snapshot(), model.copy()))
            case _ if len(kept) > 3:
                del kept[rng.integers(len(kept))]
    assert (store.read(START, NBYTES) == model).all()
    store.close()
    earliest = kept[0][0]
    for snapshot, expected in kept:
        assert (window_of(snapshot) == expected).all()
        assert (window_of(earliest, snapshot.since(earliest)) == expected).all()


def test_an_array_is_used_again_only_once_its_views_are_gone():
    pool = ArrayPool()
    first = pool.empty(HUGE_PAGE)
    pointer, view = pointer_to(first), first.view(np.uint32)[8:16]
    del first
    second = pool.empty(HUGE_PAGE)
    assert pointer_to(second) != pointer
    del view
    assert pointer_to(pool.empty(HUGE_PAGE)) == pointer
