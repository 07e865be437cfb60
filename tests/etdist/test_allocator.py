import random

import numpy as np
import pytest

from etdist.api.allocator import Allocator
from etdist.errors import InputError

START, SIZE = 0x80_0580_1000, 1 << 16


@pytest.fixture
def allocator():
    return Allocator(START, START + SIZE)


def test_blocks_never_share_a_line(allocator):
    addresses = [allocator.allocate(nbytes, alignment=1) for nbytes in (0, 1, np.int32(65), 64)]
    assert [address - START for address in addresses] == [0, 64, 128, 256]


def test_lowest_leaves_the_link_area_free(allocator):
    assert allocator.allocate(64, lowest=START + 4097) == START + 4160
    assert allocator.reserve(START, 4160)


def test_reserve_takes_only_what_is_free(allocator):
    assert allocator.reserve(START + 130, 100)
    for offset, nbytes in [(128, 1), (0, 129), (255, 1), (-64, 128), (256, SIZE), (SIZE, 0)]:
        assert not allocator.reserve(START + offset, nbytes)
    allocator.free(START + 130)
    assert allocator.reserve(START, SIZE)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((-1,), "0 or more, not -1"),
        ((1.5,), "whole number"),
        (("64",), "whole number"),
        ((1 << 80,), "largest free block of device memory has 65,536"),
        ((64, 48), "power of two"),
        ((64, 0), "power of two"),
        ((64, 1 << 60), "aligned to"),
    ],
)
def test_bad_request_loses_nothing(allocator, arguments, cause):
    with pytest.raises(InputError, match=cause):
        allocator.allocate(*arguments)
    assert allocator.allocate(SIZE) == START


def test_second_free_is_an_error(allocator):
    allocator.free(address := allocator.allocate(8))
    with pytest.raises(InputError, match="freed already"):
        allocator.free(address)


@pytest.mark.parametrize("seed", range(3))
def test_random_use_agrees_with_a_map_of_bytes(allocator, seed):
    rng = random.Random(seed)
    used, live = bytearray(SIZE), {}
    for _ in range(1500):
        if live and rng.random() < 0.4:
            offset = rng.choice(list(live))
            allocator.free(START + offset)
            nbytes = live.pop(offset)
            used[offset : offset + nbytes] = bytes(nbytes)
            continue
        nbytes, alignment = rng.randrange(1, 900), 64 << rng.randrange(6)
        lowest = rng.choice([0, SIZE // 2])
        places = range(lowest, SIZE - nbytes + 1, alignment)
        free = [at for at in places if used.find(1, at, at + nbytes) < 0]
        if not free:
            with pytest.raises(InputError):
                allocator.allocate(nbytes, alignment, lowest=START + lowest)
            continue
        offset = allocator.allocate(nbytes, alignment, lowest=START + lowest) - START
        assert offset in free
        live[offset] = nbytes
        used[offset : offset + nbytes] = b"\1" * nbytes
    for offset in live:
        allocator.free(START + offset)
    assert allocator.allocate(SIZE) == START


def test_many_blocks_with_useless_holes_between_them():
    allocator = Allocator(0, 1 << 35)
    addresses = [allocator.allocate(64, alignment=256) for _ in range(100_000)]
    assert addresses == list(range(0, 256 * 100_000, 256))
