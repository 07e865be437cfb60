"""A machine's image of memory, and the patches that keep the other machines' alike."""

import numpy as np
import pytest

from etdist.engines import runtime
from etdist.engines.cluster.images import PATCH_EXTENTS, HomeImage, Image
from etdist.engines.serving import TABLE
from memsys.addresses import EXTENT, PAGE
from memsys.storage.store import Store
from noc.native.sharing import SharedMemory

DRAM_BYTES = 1 << 30
COUNT = PATCH_EXTENTS + 40


@pytest.fixture
def store():
    runtime.load()
    made = Store(DRAM_BYTES)
    made.write(0, np.random.default_rng(0).integers(1, 256, COUNT * EXTENT, np.uint8))
    return made


def update(home, store, *others):
    patches = list(home.update(store.snapshot(), gives_patches=True))
    for patch in patches:
        for other in others:
            other.apply(patch)
    return patches


def assert_holds(image, store):
    """Read it as an actor does, through a mapping of its own."""
    shared = SharedMemory(1, image.name)
    memory = shared.array(image.nbytes)
    for number, offset in enumerate(memory[TABLE:].view(np.int64)[: COUNT + 9]):
        assert np.array_equal(memory[offset:][:EXTENT], store.read(number * EXTENT, EXTENT))


def test_every_image_follows_the_store_and_a_newcomer_catches_up(store):
    home, far, late = HomeImage(DRAM_BYTES), Image(DRAM_BYTES), Image(DRAM_BYTES)
    rng, followers = np.random.default_rng(1), [far]
    for launch in range(40):
        for place, nbytes in rng.integers([COUNT * EXTENT, 4 * EXTENT], size=(4, 2)).tolist():
            store.clear(place, nbytes)
        for place, nbytes in rng.integers([COUNT * EXTENT, 2 * EXTENT], size=(4, 2)).tolist():
            store.write(place, rng.integers(256, size=nbytes, dtype=np.uint8))
        update(home, store, *followers)
        if launch == 20:
            for patch in home.patches_from_nothing():
                late.apply(patch)
            followers.append(late)
    for image in home, far, late:
        assert_holds(image, store)
        assert image.version == home.version


def test_only_changed_pages_travel(store):
    home = HomeImage(DRAM_BYTES)
    assert sum(patch.data.nbytes for patch in update(home, store)) == COUNT * EXTENT
    assert update(home, store) == []
    store.write(7 * EXTENT + 5, np.zeros(9, np.uint8))
    assert [patch.data.nbytes for patch in update(home, store)] == [PAGE]


def test_the_room_of_freed_memory_is_used_again(store):
    home = HomeImage(DRAM_BYTES)
    update(home, store)
    nbytes, data = home.nbytes, store.read(0, COUNT * EXTENT)
    for move in range(1, 5):
        store.clear((move - 1) * data.size, data.size)
        store.write(move * data.size, data)
        update(home, store)
    assert home.nbytes == nbytes


def test_a_name_that_has_passed_to_another_file_is_refused(store):
    name = SharedMemory(1).name
    successor = SharedMemory(1)
    with pytest.raises(FileNotFoundError, match="another file"):
        SharedMemory(1, name._replace(path=successor.name.path))
