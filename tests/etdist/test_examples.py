import dataclasses
import os

import numpy as np
import pytest

from etdist.api.calls import Output
from etdist.api.cases import WrongResult
from etdist.bench.sys_emu import SysEmu
from etdist.elf import Elf
from etdist.examples import problems

MASK, SHIRES, HARTS = 0b1010, 2, 128

# The sizes leave ragged edges, idle harts, and harts with several pieces of work.
PROBLEMS = [
    problems.vecadd(5003),
    problems.vecadd(5003, packed=True),
    problems.reduce(9999, HARTS - 28),
    problems.race(HARTS, padded=True),
    problems.sort(200, rounds=2),
    problems.matmul(48),
    problems.matmul(48, packed=True),
    problems.tensor_matmul(144),
    problems.tensor_matmul(96, "fp16"),
    problems.tensor_matmul(128, "int8"),
    problems.gemm(1, 1, 1, SHIRES),
    problems.gemm(137, 121, 33, SHIRES - 1),
    problems.q8_matmul(50, 96, 3),
    problems.exchange(HARTS, rounds=5),
    problems.attention(heads=3, queries=11, keys=75, splits=4),
    problems.attention(heads=5, queries=1, keys=40, splits=32),
    problems.attention(heads=70, queries=2, keys=65, splits=1),
]
each_problem = pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.title)


def assert_is_expected(problem, result):
    [expected] = problem.expected
    allowed = problem.tolerance * np.abs(expected).max()
    np.testing.assert_allclose(result.outputs[0], expected, rtol=0, atol=allowed)


@each_problem
@pytest.mark.parametrize("seed", [None, 1, 2])
def test_right_on_a_mask_with_holes(device, problem, seed):
    assert_is_expected(problem, problem.solve(device, shires=MASK, seed=seed))


@each_problem
@pytest.mark.skipif(not os.environ.get("SYS_EMU"), reason="SYS_EMU is not set")
def test_the_vendors_checkers_find_nothing(problem):
    checkers = ["-mem_check", "-l1_scp_check", "-l2_scp_check", "-flb_check", "-tstore_check"]
    with SysEmu(options=checkers) as emulator:
        assert_is_expected(problem, problem.solve(emulator, shires=MASK))


def test_gemm_ignores_c_when_beta_is_zero(device):
    problem = problems.gemm(16, 16, 16, SHIRES, beta=0)
    a, b, _, *rest = problem.arguments
    poisoned = Output.starting_as(np.full((16, 16), np.nan, np.float32))
    problem = dataclasses.replace(problem, arguments=[a, b, poisoned, *rest])
    assert_is_expected(problem, problem.solve(device, shires=MASK))


def test_argument_structs_have_the_layouts_of_et_rs():
    def size(problem):
        return Elf.parse(problem.build(), problem.title).argument_type.size

    assert size(problems.gemm(1, 1, 1, 1)) == 64
    assert size(problems.reduce(1, 1)) == 24


@pytest.mark.parametrize("error", [0.01, np.nan])
def test_one_wrong_value_is_named(error):
    problem = problems.matmul(16)
    actual = problem.expected[0].copy()
    actual[3, 5] += error
    with pytest.raises(WrongResult, match=r"1 of 256 values .* \[3, 5\] is"):
        problem.check(actual)
