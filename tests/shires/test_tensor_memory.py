"""Tensor loads and stores of random shapes, against the reference and sys_emu."""

import numpy as np
import pytest

from tests.shires import operands
from tests.shires.program import SEEDS
from tests.shires.reference.tensor import OWN_SCRATCHPAD
from tests.shires.tensor_program import FMA_DONE, STORE_DONE, USE_MASK, TensorProgram, placed

pytestmark = pytest.mark.parametrize("seed", SEEDS)

COOPERATIVE, TO_TENB = 1 << 62, 1 << 52


def shared_source(p):
    """The middle of some random lines, since strides may be negative."""
    return p.share("source", operands.noise(p.rng, (1, 4096)))[0] + np.uint64(16384)


def random_load(p, source):
    """The control word, x31 and the place. Transforms 3 and 4 are errors."""
    control = p.bits(USE_MASK, (61, 53), (5, 0))
    x31 = placed(64 * (p.below(6) - 2), 0) | p.bits((5, 0))
    return control, x31, source + placed(p.below(32), 6)


def test_loads_transform_and_mask_their_rows(check, seed):
    p = TensorProgram(seed)
    source = shared_source(p)
    for turn in range(8):
        p.choose_mask()
        control, x31, offset = random_load(p, source)
        p.write("tensor_load", control, x31, offset=offset, waits=[0, 1])
        p.keep_l1_scratchpad(f"load {turn}")
    check(p)


def test_cooperative_loads_give_every_member_the_rows(check, seed):
    p = TensorProgram(seed)
    source, minions = shared_source(p), np.arange(32)
    for turn in range(4):
        # Two sets of neighbourhoods and two sets of their minions make up to four groups.
        side, half = p.rng.integers(2, size=4), p.rng.integers(2, size=8)
        group = 2 * side[minions // 8] + half[minions % 8]
        neighbourhoods = (side == side[minions // 8, None]) @ (1 << np.arange(4))
        members = (half == half[minions % 8, None]) @ (1 << np.arange(8))
        p.write("tensor_coop", neighbourhoods << 16 | members << 8 | 4 * turn + group)
        p.write("tensor_mask", p.bits((15, 0))[group])
        control, x31, offset = (each[group] for each in random_load(p, source))
        if turn < 3:
            p.write("tensor_load", control | COOPERATIVE, x31, offset=offset, waits=[0, 1])
            continue
        p.write("tensor_load", control & 15 | COOPERATIVE | TO_TENB, x31, offset=offset)
        bytes_to_registers = 3 << 55 | 3 << 51 | 1 << 23 | 1 << 20 | 0b0111
        p.write("tensor_fma", placed(control & 15, 47) | bytes_to_registers, waits=[FMA_DONE])
    p.keep_l1_scratchpad("cooperative loads")
    p.keep_registers("a cooperative load of B")
    check(p)


def test_loads_into_the_l2_scratchpad(check, seed):
    p = TensorProgram(seed)
    source, zone = shared_source(p), 1200 * np.arange(32) + p.below(1100)

    def first_line(line):
        return placed(line >> 2, 48) | placed(line & 3, 4)

    for turn in range(3):
        p.write("tensor_load_l2", first_line(zone) | 15, 64, offset=source, waits=[2])
        p.choose_mask()
        _, x31, offset = random_load(p, source)
        control = first_line(zone + p.below(4)) | p.bits(USE_MASK, (3, 0))
        p.write("tensor_load_l2", control, x31, offset=offset, waits=[2, 3])
        p.write("tensor_load", OWN_SCRATCHPAD + 64 * zone | 16 * turn << 53 | 15, 64, waits=[0])
    p.keep_l1_scratchpad("what the L2 scratchpad held")
    check(p)


def test_stores_from_registers_and_scratchpad(check, seed):
    p = TensorProgram(seed)
    p.fill_registers(p.noise(256))
    p.fill_l1_scratchpad(p.noise(768))
    for turn in range(6):
        offset = p.share(f"store {turn}", p.noise(1088)) + np.uint64(2048) + p.bits((6, 4))
        control = p.bits((63, 51)) | (turn % 3 == 2) << 48
        x31 = placed(16 * (p.below(13) - 4), 0) | p.bits((3, 0))
        p.write("tensor_store", control, x31, offset=offset, waits=[STORE_DONE])
        p.keep_status(f"store {turn}")
    check(p)


def test_cooperative_stores_share_lines(check, seed):
    p = TensorProgram(seed)
    p.fill_registers(p.noise(256))
    # The first three are all that the chip allows.
    for minions, size in [(2, 16), (2, 32), (4, 16), (4, 32), (2, 64), (3, 16)]:
        title = f"{minions} stores of {size} bytes"
        group, place = np.divmod(np.arange(32), minions)
        offset = p.share(title, p.noise(512))[group] + placed(place * size, 0)
        shape = p.bits((54, 51))[group] | size // 16 - 1 << 55 | minions - 1 << 49
        x31 = p.one_of(64, 128)[group]
        p.write("tensor_store", p.bits((63, 57)) | shape, x31, offset=offset, waits=[STORE_DONE])
        p.keep_status(title)
    check(p)


def test_a_memory_fault_sets_tensor_error_and_does_not_trap(check, seed):
    p = TensorProgram(seed)
    uncached = 0xC0_0600_0000
    for csr, control, event in [
        ("tensor_load", p.bits((61, 53), (3, 0)), 0),
        ("tensor_load_l2", p.bits((3, 0)), 2),
        ("tensor_store", p.bits((63, 51), (48, 48)), STORE_DONE),
    ]:
        p.write(csr, control | uncached, 64, waits=[event])
        p.keep_status(csr)
    check(p)
