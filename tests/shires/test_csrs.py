"""The user CSRs that the random programs leave out."""

import pytest

import etdist
from memsys.access import Cause

ALL_ONES = {
    "fflags": 0x8000001F,
    "frm": 7,
    "fcsr": 0x800000FF,
    "tensor_mask": 0xFFFF,
    "tensor_error": 0x3FF,
    "validation2": -1,
    "validation3": -1,
}
COMMANDS = [
    ["tensor_load", "tensor_fma", "tensor_quant", "tensor_store", "tensor_reduce", "tensor_wait"],
    ["tensor_load_l2", "tensor_coop", "tensor_conv_size", "tensor_conv_ctrl", "flb", "fcc"],
    ["evict_va", "flush_va", "prefetch_va", "lock_va", "unlock_va", "stall"],
]


def test_a_register_keeps_only_its_own_bits(machine):
    code = [f"csrw {csr}, t0; csrrw s{2 + n}, {csr}, zero" for n, csr in enumerate(ALL_ONES)]
    assert machine.observe(";".join(["li t0, -1", *code])) == [[*ALL_ONES.values(), 0]] * 64


@pytest.mark.parametrize("csrs", COMMANDS)
def test_a_command_reads_as_zero(machine, csrs):
    code = [f"li s{2 + n}, 1; csrr s{2 + n}, {csr}" for n, csr in enumerate(csrs)]
    assert machine.observe(";".join(code), harts=1) == [[0] * 8]


def test_both_hart_numbers_count_across_shires(simulator):
    rows = simulator.observe("csrr s2, hartid; csrr s3, mhartid", shires=3)
    assert [row[:2] for row in rows] == [[hart, hart] for hart in range(192)]


def test_the_cycle_counter_runs_on_across_launches(simulator):
    code = "csrr s2, hpmcounter3; li t0, 100; 1: addi t0, t0, -1; bnez t0, 1b; csrr s3, hpmcounter3"
    [first], [second] = (simulator.observe(code, harts=1) for _ in range(2))
    assert first[0] < first[1] <= second[0]


def test_only_the_last_to_reach_a_barrier_is_told_so(machine):
    """Each neighbourhood has its own counter, and uses it three times."""
    arrive = "csrrw t1, flb, t0; add s2, s2, t1"
    rows = machine.observe(f"srli t0, s0, 4; ori t0, t0, 15 << 5; {arrive}; {arrive}; {arrive}")
    assert [sum(row[0] for row in rows[at : at + 16]) for at in (0, 16, 32, 48)] == [3] * 4


def test_credits_are_counted_and_taken(machine):
    [row] = machine.observe(
        """
        li t0, 0x13FF400C0; li t1, 1
        sd t1, 0(t0); sd t1, 0(t0); sd t1, 0(t0); sd t1, 8(t0); sd t1, 8(t0); fence
        csrr s2, fccnb; csrwi fcc, 0; csrr s3, fccnb; csrwi fcc, 1; csrwi fcc, 3; csrr s4, fccnb
        """,
        harts=1,
    )
    assert row[:3] == [0x2_0003, 0x2_0002, 2]


def test_too_many_credits_wrap_and_set_tensor_error(machine):
    [row] = machine.observe(
        """
        li t0, 0x13FF400C0; li t1, 1; li t2, 65535
        1: sd t1, 0(t0); addi t2, t2, -1; bnez t2, 1b
        fence; csrr s2, fccnb; csrr s3, tensor_error
        sd t1, 0(t0); fence; csrr s4, fccnb; csrr s5, tensor_error
        """,
        harts=1,
    )
    assert row[:4] == [65535, 0, 0, 1 << 3]


def test_resuming_a_gather_is_refused_rather_than_ignored(simulator):
    assert simulator.observe("li s2, 8; csrrw s2, gsc_progress, s2", harts=1)[0][0] == 0
    with pytest.raises(etdist.KernelFault) as fault:
        simulator.observe("csrwi gsc_progress, 5", harts=1)
    assert fault.value.cause == Cause.NOT_MODELLED
