"""The `ray` engine on a Ray of its own, against the `local` engine."""

import pytest

import etdist
from etdist.examples import problems
from etdist.examples.call import call
from etdist.examples.problem import KERNELS

PROBLEMS = {
    "barriers": problems.exchange(256, rounds=3),
    "race": problems.race(256, padded=False),
    "tensors": problems.tensor_matmul(128),
}


@pytest.fixture(scope="module")
def on_ray():
    with etdist.Device("small", engine="ray") as device:
        yield device


@pytest.fixture(scope="module")
def on_threads():
    with etdist.Device("small") as device:
        yield device


def outcome(device, problem, **options):
    run, outputs = call(device, problem.load(device), problem.arguments, **options)
    return run.schedule, run.instructions, run.prints, [each.tobytes() for each in outputs]


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_seed_gives_the_same_run_on_both_engines(on_ray, on_threads, name):
    assert outcome(on_ray, PROBLEMS[name], seed=5) == outcome(on_threads, PROBLEMS[name], seed=5)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_free_run_replays_on_the_other_engine(on_ray, on_threads, name):
    for first, second in (on_ray, on_threads), (on_threads, on_ray):
        original = outcome(first, PROBLEMS[name])
        assert outcome(second, PROBLEMS[name], replay=original[0]) == original


def test_prints_agree_in_a_mask_with_holes(on_ray, on_threads):
    first, second = (
        device.launch(device.load(KERNELS / "hello.c"), shires=0b1010, seed=1)
        for device in (on_ray, on_threads)
    )
    assert len(first.prints) == 128
    assert first.prints == second.prints
