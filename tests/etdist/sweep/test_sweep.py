import dataclasses
from pathlib import Path

import numpy as np
import pytest

import etdist
from etdist import configs
from etdist.api.calls import call
from etdist.api.compare import difference
from etdist.sweep import Case, Output, Scratch, search, sweep

KERNEL = Path(__file__).with_name("kernels.c")
SCALES, DROPS, HANGS, COUNTS, SUMS, NEEDS_FEW = range(6)


def case(shires, kind=SCALES, lines=1024, seed=0, flags=()):
    data = np.random.default_rng(seed).standard_normal((lines, 16), np.float32)
    output = Output(data.shape, np.float32)
    arguments = data, output, Scratch(64), kind, np.uint64(lines)
    return Case(KERNEL, arguments, flags, flop=data.size)


def small(make=case, parameters=None, shires=(1, 2, 4), config="small", **options):
    return sweep(make, parameters, shires, config=config, **options)


def launch(made, mask):
    with etdist.Device("small") as device:
        return call(device, device.load(KERNEL), made.arguments, shires=mask, timing=True)


def test_points_are_those_of_single_launches(monkeypatch):
    monkeypatch.setattr(search, "BATCH_BYTES", 1 << 18)
    points = small(case, {"lines": [4096, 256]}, [4, 1], masks=[0b1010]).points
    assert [(p.parameters["lines"], p.mask) for p in points] == [
        (lines, mask) for lines in (4096, 256) for mask in (0b1, 0b1010, 0b1111)
    ]
    one, two, four = points[:3]
    assert two.timing == launch(case(2, lines=4096), 0b1010).run.timing
    assert 1 == one.speedup < two.speedup < four.speedup == one.timing.seconds / four.timing.seconds
    assert two.gflops == 4096 * 16 / two.timing.seconds / 1e9
    assert (one.compared_with, four.compared_with) == ("4 shires", None)


@pytest.mark.parametrize(
    ("kind", "cause"),
    [
        (DROPS, "of 16,384 values in output 1 were left at zero; [128, 0]"),
        (HANGS, "the kernel hangs"),
        (COUNTS, "instruction limit"),
    ],
)
def test_a_kernel_that_assumes_the_whole_chip_fails_even_if_that_is_not_asked_for(kind, cause):
    [point] = small(case, {"kind": kind}, [2]).points
    assert cause in point.failure
    assert point.speedup is point.timing is point.gflops is None


def test_the_reference_is_the_largest_mask_that_works():
    one, two, four = small(case, {"kind": NEEDS_FEW}).points
    assert "returned the error -7" in four.failure
    assert (one.compared_with, one.speedup, two.failure) == ("2 shires", 1, None)


def test_the_reference_can_be_chosen_or_dropped():
    assert [p.shires for p in small(case, {"kind": DROPS}, reference=0b1).failures] == [2, 4]
    assert not small(case, {"kind": DROPS}, compare=False).failures


def test_an_expected_answer_also_judges_the_whole_chip():
    def make(shires, factor):
        made = case(shires)
        return dataclasses.replace(made, expected=[factor * made.arguments[0]])

    result = small(make, {"factor": [2, 3]}, [4])
    assert [point.parameters for point in result.failures] == [{"factor": 3}]


def test_floats_summed_in_another_order_pass():
    one, four = (launch(case(0, SUMS), mask).outputs[0] for mask in (0b1, 0b1111))
    assert (one != four).any()
    assert not small(case, {"kind": SUMS}).failures


@pytest.mark.parametrize(
    ("ours", "theirs", "dtype", "is_same"),
    [
        ([1, 1, 1e-6], [1, 1, -1e-6], "f4", True),
        ([1, 1, 0], [1, 1, 1e-7], "f4", True),
        ([1e9, 0, 1], [1e9, 1, 1], "f4", False),
        ([0, 1e-20], [1e-20, 1e-20], "f4", False),
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1], "f4", True),
        ([np.nan, 1], [1, 1], "f4", False),
        ([np.inf, 0], [np.inf, 1], "f4", False),
        ([60000, 60032], [60032, 60000], "f2", True),
        ([60000, 0], [60000, 60000], "f2", False),
        ([10**9], [10**9 + 1], "u4", False),
    ],
)
def test_what_counts_as_the_same(ours, theirs, dtype, is_same):
    found = difference([np.array(ours, dtype)], [np.array(theirs, dtype)], None)
    assert (found is None) == is_same


def test_an_interrupted_sweep_resumes():
    told = []

    def interrupt(text):
        told.append(text)
        if len(told) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        small(progress=interrupt)
    resumed = small()
    assert told[-1].startswith("2 of 3 runs")
    assert resumed.resumed == 2
    assert resumed.points[-1].timing == launch(case(4), 0b1111).run.timing
    assert small().points == resumed.points


def test_nothing_is_resumed_from_another_kernel_input_or_config():
    chip = configs.load("small")
    slow = dataclasses.replace(chip, timing={**chip.timing, "hop_ns": 50})
    assert [small(shires=[4]).resumed for _ in range(2)] == [0, 1]
    assert not small(lambda n: case(n, seed=1), shires=[4]).resumed
    assert not small(lambda n: case(n, flags=["-DFACTOR=3"]), shires=[4]).resumed
    assert not small(shires=[4], config=slow).resumed
    assert small(shires=[4], max_instructions=10).failures


def test_a_timeout_is_not_remembered():
    for _ in range(2):
        result = small(case, {"kind": COUNTS}, [1], compare=False, timeout=0.05)
        assert "time limit" in result.points[0].failure
        assert not result.resumed


def test_ray_gives_the_same_points(monkeypatch):
    monkeypatch.setattr("etdist.sweep.journal.recall", lambda key: None)
    kinds = {"kind": [SCALES, DROPS]}
    assert small(case, kinds, engine="ray").points == small(case, kinds).points


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shires": [8]}, "count of shires on small"),
        ({"shires": []}, "at least one"),
        ({"masks": [0x10]}, "mask on small"),
        ({"parameters": {"lines": []}}, "one or more values"),
        ({"parameters": {"cycles": [1]}}, "column"),
        ({"parameters": [{"lines": 1}, {"seed": 1}]}, "same names"),
        ({"make": lambda shires: None}, "must return a Case"),
        ({"make": lambda shires: Case(KERNEL, ["5"])}, "a number, a NumPy array"),
        ({"make": lambda shires: Case(KERNEL, [5])}, "field in is float"),
        ({"make": lambda shires: case(shires, lines=shires)}, "change shape"),
        ({"engine": "cloud"}, "'local' or 'ray'"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(etdist.InputError, match=cause):
        small(**options)
