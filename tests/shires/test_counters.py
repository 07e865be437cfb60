"""What the performance counters count."""

import pytest

import etdist
from shires.counters import NOT_COUNTED
from tests.shires.machine import Machine

# Each hart reads all its lines ten times, and so misses its L1 again and again.
WALK = """
    li t2, 10
    1: mv t0, s1; addi t1, s1, 1024
    2: ld t3, 0(t0); addi t0, t0, 64; bne t0, t1, 2b
    addi t2, t2, -1; bnez t2, 1b
"""
WALK_INSTRUCTIONS = 1 + 10 * (2 + 16 * 3 + 2)
SHIRE_BARRIER = """
    li t0, 63 << 5; csrrw t0, flb, t0; beqz t0, 3f
    li t0, 0x13FF400C0; li t1, -1; sd t1, 0(t0); sd t1, 16(t0)
    3: csrwi fcc, 0
"""


@pytest.fixture(params=[False, True], ids=["plain", "timed"])
def counting(request, device, tmp_path):
    return Machine(device, tmp_path, timing=request.param)


@pytest.mark.parametrize(("thread", "counter"), [(0, "hpmcounter4"), (1, "hpmcounter5")])
def test_a_hart_that_works_alone_counts_its_own_instructions(counting, thread, counter):
    rows = counting.observe(
        f"""
        li t0, {thread}; bne s0, t0, done
        li t0, 20000; 4: addi t0, t0, -1; bnez t0, 4b
        csrr s2, {counter}; {WALK}; csrr s3, {counter}
        """
    )
    before, after = rows[thread][:2]
    assert after - before == WALK_INSTRUCTIONS + 1


def test_the_sixth_counter_counts_l1_misses(counting):
    """An L1 holds 8 of the walk's 16 lines, so every load misses. The last load hits."""
    [row] = counting.observe(
        f"""
        li t0, 20000; 4: addi t0, t0, -1; bnez t0, 4b
        csrr s2, hpmcounter6; {WALK}; ld t3, -64(t0); csrr s3, hpmcounter6
        """,
        harts=1,
    )
    assert row[1] - row[0] == 160


def test_a_neighbourhood_shares_its_counters_and_each_launch_zeroes_them(counting):
    """Only the first harts of neighbourhood 1 work. The rest run about 20 instructions each."""
    code = f"""
        andi t0, s0, 0x31; li t1, 16; bne t0, t1, 4f; {WALK}
        4: {SHIRE_BARRIER}; csrr s2, hpmcounter4; csrr s3, hpmcounter5
    """
    for _ in range(2):
        for hart, (first, second, *_) in enumerate(counting.observe(code)):
            work = 8 * WALK_INSTRUCTIONS * (hart // 16 == 1)
            assert 0 < first - work < 400
            assert 0 < second < 400


@pytest.mark.parametrize("options", [{"seed": 3}, {"timing": True}])
def test_the_counts_are_the_same_on_every_tier(options, tmp_path):
    reads = ["csrr s2, hpmcounter4", "csrr s3, hpmcounter5", "csrr s4, hpmcounter6"]
    code = ";".join(f"{WALK}; {read}" for read in reads)

    def counts(optimise):
        with etdist.Device("tiny", optimise=optimise) as device:
            return Machine(device, tmp_path, **options).observe(code)

    assert counts("never") == counts("always")


def test_what_is_not_modelled_does_not_pass_for_a_count(simulator):
    code = ";".join(f"csrr s{n - 5}, hpmcounter{n}" for n in (7, 8))
    calls = "; li a0, 9; ecall; mv s4, a0; li a0, 10; ecall; mv s5, a0"
    assert simulator.observe(code + calls, harts=1)[0][:4] == [NOT_COUNTED] * 4
