"""The L2 scratchpads, through both address formats and from any shire."""

import itertools

import numpy as np
import pytest

from tests.shires import operands
from tests.shires.program import SEEDS, Program

LINES = 40960
EVICT_TO_L2 = f"""
    fence; li x7, {1 << 58}; or x7, x7, x5; csrrw x0, evict_va, x7; csrrwi x0, tensor_wait, 6
"""
# Each moves f1 to or from the address in x5. f2 holds the offsets of the lanes.
WRITES = [
    f"fsq2 f1, 0(x5); {EVICT_TO_L2}",
    "fswg.ps f1, (x5); fence",
    "fscwg.ps f1, f2(x5); fence",
    "famoswapg.pi f1, f2(x5); fence",
]
READS = [f"flq2 f1, 0(x5); {EVICT_TO_L2}", "flwg.ps f1, (x5)", "fgwg.ps f1, f2(x5)"]


def address(rng, shire, line, own_shire=None):
    """In either format. With `own_shire`, sometimes by the number that means one's own."""
    linear = 0x8000_0000 | shire << 23 | line << 6
    striped = 0xC000_0000 | shire << 6 | line << 11
    own = np.where(shire == own_shire, linear | 0x7F << 23, linear)
    return operands.mix(rng, linear, own, striped, striped).astype(np.uint64)


@pytest.mark.parametrize("seed", SEEDS)
def test_what_one_format_writes_the_other_reads(check, seed):
    """Two shires run. They use their own scratchpads, each other's, and those of two idle ones."""
    program, rng = Program(shires=2), operands.Random(seed)
    own_shire = np.arange(program.harts) // 64
    lines = np.r_[0, LINES - 1, 1 + rng.permutation(LINES - 2)].reshape(-1, program.harts)
    for line, (write, read) in zip(lines, itertools.product(WRITES, READS), strict=False):
        shire = rng.integers(4, size=program.harts)
        data = operands.noise(rng, (program.harts, 16))
        data[:, 0] = address(rng, shire, line, None if "famo" in write else own_shire)
        data[:, 1] = address(rng, shire, line, own_shire)
        data[:, 4:8] = np.arange(0, 32, 4, dtype=np.uint32).view(np.uint64)
        program.record(f"{write}, then {read}", data)
        program.emit(f"flq2 f2, 32(x3); flq2 f1, 64(x3); ld x5, 0(x3); {write}")
        program.emit(f"fbci.pi f1, 0; ld x5, 8(x3); {read}; fsq2 f1, 96(x3)")
    check(program)


def test_the_second_hart_may_load_into_the_scratchpad(machine):
    rows = machine.observe(
        """
        slli t0, s0, 48; or t0, t0, s1; ori t0, t0, 1; li x31, 129
        csrw tensor_load_l2, t0; csrwi tensor_wait, 3
        li t0, 0xBF800000; slli t1, s0, 8; add t0, t0, t1; ld s2, 8(t0); ld s3, 64(t0)
        """
    )
    assert [row[:2] for row in rows] == [[101, 116]] * 64


def test_tensor_stores_reach_a_scratchpad_and_outlive_the_launch(simulator):
    """Whole and partial lines go to shire 0, which runs, and to shire 1, which does not."""
    places = [0x8000_1000, 0x8080_1000, 0x8000_1050, 0x8080_1050]
    stores = [
        f"fbci.pi f0, {7 + n}; li t0, {place | 3 * (n < 2) << 55}; csrw tensor_store, t0"
        for n, place in enumerate(places)
    ]
    simulator.observe("".join(f"{store}; csrwi tensor_wait, 8;" for store in stores), harts=1)
    loads = [f"li t0, {place}; lw s{2 + n}, 0(t0)" for n, place in enumerate(places)]
    assert simulator.observe(";".join(loads), shires=2) == [[7, 8, 9, 10, 0, 0, 0, 0]] * 128
