"""Four minions share 16 lines of code. docs/accuracy.md has the method of the RTL's figures."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from etdist.api.calls import Output, call


def cycles_a_pass(device, lines, has_roles, rounds, passes):
    flags = [f"-DFIRST={lines[0]}", f"-DSECOND={lines[1]}"]
    kernel = device.load(Path(__file__).with_name("two_loops.c"), flags)
    arguments = Output((8, 2, 8), np.int64), has_roles, rounds, passes
    (results,) = call(device, kernel, arguments, shires=1, timing=True).outputs
    return results[:, :, 0].mean(axis=0) / (rounds * passes)


@pytest.mark.parametrize(
    ("lines", "on_rtl"), [((6, 6), (216, 219)), ((11, 11), (662, 661)), ((14, 14), (851, 843))]
)
def test_harts_in_different_loops_push_out_each_others_code(device, lines, on_rtl):
    assert cycles_a_pass(device, lines, 1, 1, 500) == approx(on_rtl, rel=0.1)


def test_harts_that_go_from_one_loop_to_the_next_together_do_not(device):
    """They miss in the first of each five passes. Missing in all would take 1.8 times as long."""
    in_long_spells = cycles_a_pass(device, (11, 11), 0, 1, 200)
    assert 1 < cycles_a_pass(device, (11, 11), 0, 40, 5).sum() / in_long_spells.sum() < 1.2
