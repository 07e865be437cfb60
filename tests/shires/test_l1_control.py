"""Locked lines and the L1's modes."""

import pytest

WAIT = "csrwi tensor_wait, 6"
SCRATCHPAD_IS_OFF, MEMORY_FAULT = 1 << 4, 1 << 7


def test_a_lock_zeroes_the_chosen_lines_and_an_unlock_keeps_them(machine):
    rows = machine.observe(
        f"""
        csrwi tensor_mask, 0b101; li x31, 192; li t0, 1 << 63 | 2; or t0, t0, s1
        csrw lock_va, t0; {WAIT}; sd s0, 8(s1); fence; csrw unlock_va, t0; {WAIT}
        ld s2, 0(s1); ld s3, 8(s1); ld s4, 64(s1); ld s5, 192(s1); ld s6, 440(s1)
        """
    )
    assert [row[:5] for row in rows] == [[0, hart, 108, 124, 0] for hart in range(64)]


def test_a_locked_line_is_dirty_in_the_l1_only(simulator):
    read_l2 = "fgwl.ps f1, f0(s1); fmv.x.w"
    [row] = simulator.observe(
        f"""
        csrw lock_va, s1; {WAIT}; {read_l2} s2, f1; csrw unlock_va, s1; {WAIT}
        li t0, 1 << 58; or t0, t0, s1; csrw evict_va, t0; {WAIT}; {read_l2} s3, f1
        """,
        harts=1,
    )
    assert row[:2] == [100, 0]


@pytest.mark.parametrize(
    ("then", "in_l2"),
    [
        ("", 100),
        (f"csrw unlock_va, s1; {WAIT}", 0),
        (f"li t0, 1 << 58; or t0, t0, s1; csrw evict_va, t0; {WAIT}", 0),
        (f"li x31, 128; addi t0, s1, 128 + 2; csrw lock_va, t0; {WAIT}", 0),
    ],
    ids=["kept", "unlocked", "evicted", "its whole set is locked"],
)
def test_a_locked_line_is_replaced_last(simulator, then, in_l2):
    fill_its_set = ";".join(f"ld t0, {128 * n}(s1)" for n in range(4, 8))
    code = f"csrw lock_va, s1; {WAIT}; {then}; {fill_its_set}; fgwl.ps f1, f0(s1); fmv.x.w s2, f1"
    assert simulator.observe(code, harts=1)[0][0] == in_l2


def test_a_cache_operation_that_faults_sets_tensor_error(machine):
    operations = ["evict_va", "flush_va", "prefetch_va", "lock_va", "unlock_va"]
    code = [
        f"csrw {csr}, t0; {WAIT}; csrwi tensor_wait, 4; csrrw s{2 + n}, tensor_error, zero"
        for n, csr in enumerate(operations)
    ]
    [row] = machine.observe(";".join(["li t0, 1 << 58 | 0xC006000000", *code]), harts=1)
    assert row[:5] == [MEMORY_FAULT] * 5


def test_only_the_first_hart_switches_the_scratchpad(machine):
    """Minion 0 tries from its first hart, and minion 1 from its second."""
    rows = machine.observe(
        """
        li t0, 1; beq s0, t0, 1f; li t0, 2; beq s0, t0, 1f
        csrr s2, ucache_control; csrwi ucache_control, 0; csrr s3, ucache_control
        li t0, -1; csrw ucache_control, t0; csrr s4, ucache_control; andi s2, s2, 3; 1:
        """,
        harts=4,
    )
    assert (rows[0][:3], rows[3][:3]) == ([3, 1, 0x7DF], [3, 3, 0x7DF])


def test_tensor_operations_need_the_scratchpad(machine):
    operations = [
        "csrw tensor_load, s1; csrwi tensor_wait, 0",
        "csrwi tensor_fma, 0; csrwi tensor_wait, 7",
        "csrwi tensor_quant, 4; csrwi tensor_wait, 10",
        "li t0, 1 << 48; or t0, t0, s1; csrw tensor_store, t0; csrwi tensor_wait, 8",
        "csrwi tensor_quant, 3; csrwi tensor_wait, 10",
        "csrw tensor_store, s1; csrwi tensor_wait, 8",
    ]
    code = [f"{each}; csrrw s{2 + n}, tensor_error, zero" for n, each in enumerate(operations)]
    [row] = machine.observe(";".join(["csrwi ucache_control, 1", *code]), harts=1)
    assert row[:6] == [SCRATCHPAD_IS_OFF] * 4 + [0, 0]


@pytest.mark.parametrize(("mode", "kept"), [(3, 100), (1, 0)])
def test_only_a_change_of_mode_clears_the_scratchpad(machine, mode, kept):
    [row] = machine.observe(
        f"""
        csrw tensor_load, s1; csrwi tensor_wait, 0
        csrwi ucache_control, {mode}; csrwi ucache_control, 3
        li t0, 1 << 48 | 64; add t0, t0, s1; csrw tensor_store, t0; csrwi tensor_wait, 8
        ld s2, 64(s1)
        """,
        harts=1,
    )
    assert row[0] == kept


@pytest.mark.parametrize(("mode", "first_hart_sees"), [(3, 7), (1, 100)])
def test_a_change_of_mode_drops_the_first_harts_dirty_lines(simulator, mode, first_hart_sees):
    code = f"li t0, 7; sd t0, 0(s1); fence; csrwi ucache_control, {mode}; ld s2, 0(s1)"
    assert [row[0] for row in simulator.observe(code, harts=2)] == [first_hart_sees, 7]


@pytest.mark.parametrize(("mode", "written_back"), [(3, 7), (1, 100)])
def test_without_the_scratchpad_the_first_hart_has_a_larger_l1(simulator, mode, written_back):
    """Fifteen more lines overflow two sets of four ways, but not eight."""
    touch = ";".join(f"ld t0, {64 * line}(s1)" for line in range(1, 16))
    [row] = simulator.observe(
        f"""
        csrwi ucache_control, {mode}; li t0, 7; sd t0, 0(s1); {touch}
        fence; fgwl.ps f1, f0(s1); fmv.x.w s2, f1
        """,
        harts=1,
    )
    assert row[0] == written_back
