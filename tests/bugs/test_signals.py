"""The checker must know synchronisation when it sees it, however it is written and built."""

import re
from pathlib import Path

import pytest

SOURCE = "signals.c"
HAND_OVERS = re.findall(r"^HAND_OVER\((\w+)", Path(__file__).with_name(SOURCE).read_text(), re.M)
KERNELS = [*HAND_OVERS, "locked", "sense_barrier", "firmware_evicts", "gives_up"]
BUILDS = ["clang -O2", "clang -O0", "gcc -O0", "gcc -O3 -mno-relax"]


@pytest.mark.parametrize("build", BUILDS)
def test_correct_synchronisation_is_clean(launch, build):
    for kernel in [*KERNELS, "flag_beside_data"]:
        for seed in (None, 1, 2):
            outcome = launch(SOURCE, kernel, seed=seed, build=build)
            assert outcome.is_right and not outcome.races, (kernel, seed, outcome)


@pytest.mark.parametrize("build", BUILDS)
def test_a_signal_moves_no_data(launch, build):
    for kernel in KERNELS:
        report, *_ = launch(SOURCE, kernel, 1, build=build).reports("stale read")
        assert "evict_va to L3" in report, kernel


def test_hart_1_resets_a_flag_before_its_sibling_has_waited_thrice(launch):
    for _ in range(2):
        assert launch(SOURCE, "resets_a_flag", check=False)[:2] == (64, 0)


def test_a_fence_does_not_wait_for_the_writes_of_other_harts(launch):
    assert launch(SOURCE, "fences_for_itself", check=False).is_right
