"""Random programs on several shires, against the model. $ETDIST_PROGRAMS multiplies them."""

import dataclasses
import functools
import os

import pytest

import etdist
from etdist import configs
from memsys.state import FRAMES
from tests.litmus.interpreter import L3, PAGE, Interpreter, Op, Outcome
from tests.memsys import model, programs

SCALE = int(os.environ.get("ETDIST_PROGRAMS", "1"))
REAL_L2, ONE_SET = 512 << 10, 256


@pytest.fixture(scope="module")
def with_l2():
    @functools.cache
    def interpreter(l2_bytes):
        config = dataclasses.replace(
            configs.load("small"), l2_bytes=l2_bytes, l2scp_bytes=programs.SCRATCHPAD_PAGES * PAGE
        )
        opened.append(etdist.Device(config))
        return Interpreter(opened[-1])

    opened = []
    yield interpreter
    for device in opened:
        device.close()


def outcomes(interpreter, case, seeds):
    runs = interpreter.run(case.program, case.lines, [None, *seeds])
    return {outcome: run.schedule.seed for outcome, run in runs}


@pytest.mark.parametrize(
    ("l2_bytes", "fills_view", "count"),
    [(REAL_L2, False, 100), (ONE_SET, False, 100), (4 * ONE_SET, True, 20)],
)
def test_synchronised_programs_give_the_one_answer(with_l2, l2_bytes, fills_view, count):
    assert programs.SCRATCHPAD_PAGES >= FRAMES, "one L2SCP must fill a view"
    interpreter = with_l2(l2_bytes)
    for number in range(count * SCALE):
        case = programs.synchronised(number, interpreter.dram, fills_view=fills_view)
        for outcome, seed in outcomes(interpreter, case, [number, number + 1]).items():
            assert outcome == case.answer, f"program {number}, seed {seed}"


def test_racy_programs_give_only_what_the_model_allows(with_l2):
    interpreter, count, distinct = with_l2(REAL_L2), 80 * SCALE, 0
    for number in range(count):
        case = programs.racy(number, interpreter.dram)
        for outcome, seed in outcomes(interpreter, case, range(number, number + 7)).items():
            assert model.allows(case.program, case.lines, outcome), f"seed {seed}: {case.program}"
            distinct += 1
    assert distinct > 2 * count, "the programs hardly race"


@pytest.mark.parametrize(
    ("publish", "can_be_stale"), [([], True), ([Op("evict", 1 << 39, L3)], False)]
)
def test_the_model_tells_a_missing_evict(publish, can_be_stale):
    data, flag = 1 << 39, 2 << 39
    program = {
        0: [Op("store", data, 1), *publish, Op("storeg", flag, 1)],
        64: [Op("loadg", flag), Op("load", data)],
    }
    assert model.allows(program, [], Outcome(((), (1, 1)), ()))
    assert model.allows(program, [], Outcome(((), (1, 0)), ())) == can_be_stale
    assert not model.allows(program, [], Outcome(((), (1, 2)), ()))
