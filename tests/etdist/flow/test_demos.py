import re

import pytest

import etdist
from etdist.examples import flow_problems, problems
from etdist.examples.problem import KERNELS

# The sizes leave ragged blocks, idle harts and empty slices, and make every ring wrap around.
PROBLEMS = [
    flow_problems.pipeline(144, 144, 400),
    *(flow_problems.splitk(48, 208, 64, via) for via in flow_problems.WAYS_TO_REDUCE),
    flow_problems.scan(5003),
    flow_problems.migrate(450, levels=8),
]
each_problem = pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.title)


@each_problem
@pytest.mark.parametrize(("mask", "seed"), [(0b1111, None), (0b0100, 1), (0b1010, 2), (0b1101, 3)])
def test_right_and_free_of_races(device, problem, mask, seed):
    assert not problem.solve(device, shires=mask, seed=seed, check=True).run.races


def test_right_and_free_of_races_on_ray():
    with etdist.Device("tiny", engine="ray") as device:
        for problem in PROBLEMS:
            assert not problem.solve(device, seed=4, check=True).run.races


@pytest.mark.parametrize("source", sorted({problem.source for problem in PROBLEMS}))
def test_no_demo_has_a_cache_operation_of_its_own(source):
    text = (KERNELS / source).read_text()
    text += "".join((KERNELS / name).read_text() for name in re.findall(r'#include "(.*)"', text))
    assert not re.search(r"evict|flush|prefetch|lock_va|cacheop|fence|hand_over|detail", text, re.I)


def test_the_pipeline_takes_fewer_cycles_than_the_naive_matmul(device):
    naive, pipelined = problems.tensor_matmul(512), flow_problems.pipeline(512, 512, 512)
    cycles = [each.solve(device, timing=True).run.cycles for each in (pipelined, naive)]
    assert cycles[0] < cycles[1]
