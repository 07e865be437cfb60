"""Bugs that kernel writers really hit. Each is shown broken, and fixed."""

import re

import pytest

import etdist

SOURCE = "patterns.c"
SEEDS = range(20)

# A kernel and its bug, the kind of finding, the two lines that it names, and the cure.
REPORTED = [
    ("bands", 1, "false sharing", ["row[x] ="], "padding to 64 bytes"),
    ("word_each", 1, "false sharing", ["] = hart + 1"], "padding to 64 bytes"),
    ("ring", 1, "stale read", ["*head = n", "*head == n"], "flush_va or evict_va to L2"),
    ("ring", 2, "stale read", ["*head = n", "*head == n"], "evict_va to L2 by the reader"),
    ("tile_in_l2scp", 1, "stale read", ["*tile = round", "expect"], "evict_va to L2 by the reader"),
    ("two_phases", 1, "stale read", ["*own = hart", "FAR) + 1"], "flush_va or evict_va to L3"),
    ("two_phases", 2, "stale read", ["*own = hart", "FAR) + 1"], "evict_va to L3 by the reader"),
    (
        "store_then_tensor_load",
        1,
        "stale read",
        ["= 7", " tensor_load"],
        "flush_va or evict_va to L2",
    ),
    ("store_then_tensor_load", 2, "missing wait", ["= 7", " tensor_load"], "(tensor_wait 6)"),
    ("publish", 1, "missing fence", ["= 7", "expect"], "a fence between the write"),
    ("publish", 2, "missing wait", ["= 7", "expect"], "(tensor_wait 6)"),
    ("pair_barrier", 1, "barrier misuse", ["join("], "a barrier of its own"),
    ("two_partners", 1, "tensor transfer conflict", ["receive"], "a barrier between"),
    ("unaligned_tile", 1, "misaligned tensor access", ["tensor_load"], "address to 64 bytes"),
    ("unaligned_tile", 2, "misaligned tensor access", ["tensor_load"], "stride to 64 bytes"),
    ("multiply_a_tile", 1, "L1SCP hazard", ["tensor_load", "square"], "(tensor_wait 0)"),
    ("multiply_a_tile", 2, "L1SCP hazard", ["square", "DATA(1)"], "(tensor_wait 7)"),
]
# The simulator applies a store and an FMA at once, so only the checker shows these.
NEVER_WRONG = [("publish", 1), ("multiply_a_tile", 2)]
FAILING = ["counts_too_many_shires", "spins_for_too_many_shires", "traps", "output_over_code"]


@pytest.mark.parametrize("kernel", [*dict.fromkeys(row[0] for row in REPORTED), *FAILING])
def test_the_fixed_kernel_is_right_and_clean(launch, kernel):
    for seed in [None, *range(100)]:
        outcome = launch(SOURCE, kernel, seed=seed)
        assert outcome.is_right and not outcome.races, (seed, outcome)


@pytest.mark.parametrize(("kernel", "bug", "kind", "lines", "cure"), REPORTED)
def test_the_report_names_the_cure_under_every_seed(
    launch, line_of, kernel, bug, kind, lines, cure
):
    for seed in [None, *range(5)]:
        race, *_ = launch(SOURCE, kernel, bug, seed).races
        assert race.kind == kind, seed
        assert cure in race.missing
        assert {line_of(SOURCE, kernel, text) for text in lines} <= {s.location for s in race.sites}


@pytest.mark.parametrize("case", [row[:2] for row in REPORTED if row[:2] not in NEVER_WRONG])
def test_the_bug_shows_within_twenty_seeds(launch, case):
    assert not all(launch(SOURCE, *case, seed, check=False).is_right for seed in SEEDS)


@pytest.mark.parametrize("build", ["clang -O0", "clang -O3 -g0", "gcc -O0", "gcc -O2 -g"])
def test_other_builds_are_judged_alike(launch, build):
    for kernel, bug, kind, _, cure in REPORTED:
        fixed = launch(SOURCE, kernel, seed=1, build=build)
        assert fixed.is_right and not fixed.races, kernel
        assert cure in launch(SOURCE, kernel, bug, seed=1, build=build).reports(kind)[0], kernel


def test_a_report_has_the_harts_the_buffer_and_the_values(launch):
    [report] = launch(SOURCE, "tile_in_l2scp", 1).reports("stale read")
    assert "offset 0x0 of shire 0's L2SCP (4 bytes at 0x8000_0000)" in report
    assert re.search(r"write shire 0, hart 1 patterns.c:\d+ #0 .* read shire 0, hart 0", report)
    assert "The read got 1; the write was 2." in report


def test_without_debug_information_a_report_has_symbols(launch):
    [race] = launch(SOURCE, "two_phases", 1, build="clang -O3 -g0").races
    assert all(re.fullmatch(r"two_phases\+0x\w+", site.location) for site in race.sites)


@pytest.mark.parametrize(
    ("bug", "instruction", "advice"),
    [
        (1, "fdiv.s", "frcp.ps"),
        (2, "fsqrt.s", "flog.ps"),
        (3, "fcvt.s.lu", "32-bit integer"),
        (4, "fsd", "-march=rv64imfc"),
    ],
)
def test_a_trap_names_the_line_and_what_to_use(launch, line_of, bug, instruction, advice):
    fault = launch(SOURCE, "traps", bug).failure
    assert isinstance(fault, etdist.KernelFault)
    assert fault.location == line_of(SOURCE, "traps", instruction)
    assert advice in str(fault)


def test_a_store_over_the_code_stops_there(launch, line_of):
    fault = launch(SOURCE, "output_over_code", 1).failure
    assert fault.location == line_of(SOURCE, "output_over_code", "*out = 7")
    assert "wrote over the kernel's code" in str(fault)
