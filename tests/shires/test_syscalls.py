"""The firmware's calls. The vendor's emulator runs without firmware, so it has no say here."""

import pytest

import etdist
from memsys.access import Cause

EVICT_WAY, FLUSH_WAY, LOCK_WAY, UNLOCK_WAY, INVALIDATE, EVICT_L1, BANK_OPERATION = range(1, 8)
RETURN, SHIRE_COUNTER, MEMORY_COUNTER, EVICT_L1_AND_L2 = range(8, 12)
SET_L1_MODE, FLUSH_L3 = 301, 302
L2, L3, OWN_SHIRE, LOCK_FAILED = 1, 2, 0xFF, 1 << 5

DIRTY_L1 = "li t0, 7; sw t0, 0(s1); fence"
DIRTY_L2 = "li t0, 7; sbl t0, (s1); fence"
# The line as the L2 and the L3 have it, then as a plain load finds it once the L2 holds 9.
PROBE = """
    csrwi tensor_wait, 6; fgwg.ps f1, f0(s1); fmv.x.w s3, f1; fgwl.ps f1, f0(s1); fmv.x.w s2, f1
    li t0, 9; sbl t0, (s1); fence; lw s4, 0(s1)
"""


def call(number, *arguments):
    loads = [f"li a{n}, {value}" for n, value in enumerate([number, *arguments])]
    return ";".join([*loads, "ecall"])


def on_both_sets(number, level, first_set=12):
    return ";".join(call(number, level << 58 | first_set << 14 | way << 6 | 1) for way in range(4))


def on_all_banks(operation):
    return ";".join(call(BANK_OPERATION, OWN_SHIRE, bank, operation) for bank in range(4))


def lock(way, offset=0):
    return f"li a0, {LOCK_WAY}; li a1, {way << 55 | offset}; add a1, a1, s1; ecall"


def by_address(csr):
    return f"li t0, {L3 << 58}; or t0, t0, s1; csrw {csr}, t0"


MOVES = {
    "nothing": (DIRTY_L1, [100, 100, 7]),
    "evict ways to L2": (f"{DIRTY_L1}; {on_both_sets(EVICT_WAY, L2)}", [7, 100, 9]),
    "evict ways to L3": (f"{DIRTY_L1}; {on_both_sets(EVICT_WAY, L3)}", [7, 7, 9]),
    "evict the sibling's ways": (f"{DIRTY_L1}; {on_both_sets(EVICT_WAY, L2, 14)}", [100, 100, 7]),
    "flush ways to L2": (f"{DIRTY_L1}; {on_both_sets(FLUSH_WAY, L2)}", [7, 100, 7]),
    "flush ways to L3": (f"{DIRTY_L1}; {on_both_sets(FLUSH_WAY, L3)}", [7, 7, 7]),
    "evict L1 to L2": (f"{DIRTY_L1}; {call(EVICT_L1, 0, L2)}", [7, 100, 9]),
    "evict L1 to L3": (f"{DIRTY_L1}; {call(EVICT_L1, 0, L3)}", [7, 7, 9]),
    "evict L1 under an empty mask": (f"{DIRTY_L1}; {call(EVICT_L1, 1, L2)}", [100, 100, 7]),
    "evict L1 and L2": (f"{DIRTY_L1}; {call(EVICT_L1_AND_L2)}", [7, 7, 9]),
    "flush L2 banks": (f"{DIRTY_L2}; {on_all_banks(2)}", [7, 7, 9]),
    "evict L2 banks": (f"{DIRTY_L2}; {on_all_banks(3)}", [7, 7, 9]),
    "evict L3 banks": (f"{DIRTY_L2}; {on_all_banks(6)}", [7, 100, 9]),
    "flush L3": (f"{DIRTY_L2}; {call(FLUSH_L3)}", [7, 100, 9]),
    "lock a way": (lock(2), [100, 100, 0]),
    "evict a locked way": (f"{lock(2)}; {call(EVICT_L1, 0, L2)}", [100, 100, 0]),
    "flush a locked way": (f"{lock(2)}; {on_both_sets(FLUSH_WAY, L2)}", [0, 100, 0]),
    "evict a locked address": (f"{lock(2)}; {by_address('evict_va')}", [100, 100, 0]),
    "flush a locked address": (f"{lock(2)}; {by_address('flush_va')}", [100, 100, 0]),
    "evict an unlocked way": (
        f"{lock(2)}; {call(UNLOCK_WAY, 2 << 55 | 12 << 6)}; {call(EVICT_L1, 0, L2)}",
        [0, 100, 9],
    ),
}


@pytest.mark.parametrize("name", MOVES)
def test_a_cache_call_moves_a_line_as_far_as_it_says(simulator, name):
    code, expected = MOVES[name]
    assert simulator.observe(f"{code}; {PROBE}", harts=1)[0][:3] == expected


def test_a_set_keeps_one_way_unlocked_and_locks_nothing_twice(simulator):
    locks = [lock(0), lock(0, 128), lock(1), lock(1, 128), lock(2, 256), lock(3, 384)]
    code = [f"{each}; csrrw s{2 + n}, tensor_error, zero" for n, each in enumerate(locks)]
    [row] = simulator.observe(";".join(code), harts=1)
    assert row[:6] == [0, LOCK_FAILED, LOCK_FAILED, 0, 0, LOCK_FAILED]


def test_results_are_zero_or_minus_one(simulator):
    calls = [call(INVALIDATE, 1), call(FLUSH_L3), call(BANK_OPERATION, OWN_SHIRE, 0, 10)]
    calls += [call(0), call(12), call(-1), call(BANK_OPERATION, 0, 0, 4), call(SET_L1_MODE, 0, 1)]
    code = [f"{each}; mv s{2 + n}, a0" for n, each in enumerate(calls)]
    assert simulator.observe(";".join(code), harts=1) == [[0, 0, 0, -1, -1, -1, -1, -1]]


def test_counters_can_be_read_and_other_registers_are_kept(simulator):
    code = f"""li t1, 5; fbci.pi f3, 6; {call(SHIRE_COUNTER, 0, 0, 0)}; sltz s2, a0
        {call(MEMORY_COUNTER, 0, 0, 4)}; sltz s3, a0; mv s4, a3; mv s5, t1; fmvz.x.ps s6, f3, 7"""
    assert simulator.observe(code, harts=1)[0][:5] == [0, 0, 4, 5, 6]


def test_the_l1_can_be_shared_and_split_again(simulator):
    modes = [call(SET_L1_MODE, *mode) for mode in [(0, 0), (1, 0), (0, 0), (1, 1)]]
    code = [
        f"{each}; csrr t0, ucache_control; andi s{2 + n}, t0, 3" for n, each in enumerate(modes)
    ]
    [row] = simulator.observe(";".join([DIRTY_L1, *code, "lw s6, 0(s1)"]), harts=1)
    assert row[:5] == [0, 1, 0, 3, 7]


@pytest.mark.parametrize(
    ("value", "kind", "cause"),
    [
        (-3, 0, Cause.ERROR_RETURN),
        (0, 1, Cause.SELF_ABORT),
        *((0, kind, Cause.FAILING_RETURN_TYPE) for kind in (2, 3, -1, 1 << 32)),
    ],
)
def test_a_negative_result_or_any_return_type_but_0_fails_the_launch(simulator, value, kind, cause):
    with pytest.raises(etdist.KernelFault) as fault:
        simulator.observe(f"li t0, 5; bne s0, t0, done; {call(RETURN, value, kind)}")
    assert (fault.value.hart, fault.value.cause) == (5, cause)


def test_a_positive_result_is_dropped_and_ends_the_hart(simulator):
    code = f"li s2, 1; sd s2, 0(x3); {call(RETURN, 3, 0)}; li s2, 2"
    assert simulator.observe(code, harts=1)[0][0] == 1
