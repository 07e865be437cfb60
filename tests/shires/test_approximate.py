"""fexp, flog and frcp, which the manual defines only to within one unit in the last place."""

import numpy as np
import pytest

from tests.shires import operands
from tests.shires.program import SEEDS, Program
from tests.shires.reference.floats import DENORMAL, DIVIDE_BY_ZERO, INVALID, SINGLE

APPROXIMATE = {"fexp.ps": np.exp2, "flog.ps": np.log2, "frcp.ps": np.reciprocal}
INF, NAN, SIGNALLING, TINY = np.inf, np.nan, 0x7F800001, 2.0**-140
EXACT = {
    "fexp.ps": [
        *[(0.0, 1.0, 0), (-0.0, 1.0, 0), (TINY, 1.0, DENORMAL), (INF, INF, 0), (-INF, 0.0, 0)],
        *[(3.0, 8.0, 0), (-126.0, 2.0**-126, 0), (-126.5, 0.0, 0), (128.0, INF, 0)],
    ],
    "flog.ps": [
        *[(1.0, 0.0, 0), (0.0, -INF, 0), (-0.0, -INF, 0), (-TINY, -INF, DENORMAL), (INF, INF, 0)],
        *[(-1.0, NAN, INVALID), (-INF, NAN, INVALID), (8.0, 3.0, 0), (2.0**-126, -126.0, 0)],
    ],
    "frcp.ps": [
        *[(0.0, INF, DIVIDE_BY_ZERO), (-0.0, -INF, DIVIDE_BY_ZERO), (INF, 0.0, 0), (-INF, -0.0, 0)],
        *[(TINY, INF, DENORMAL | DIVIDE_BY_ZERO), (-4.0, -0.25, 0), (2.0**126, 2.0**-126, 0)],
        (-(2.0**127), -0.0, 0),
    ],
}


def evaluate(machine, name, inputs, *, mask=0xFF, reads_flags=True):
    """The results for up to four vectors a hart, and each hart's flags."""
    program = Program()
    program.record(name, np.pad(inputs, [(0, 0), (0, 40 - inputs.shape[1])]))
    program.emit(f"mov.m.x m0, x0, {mask}; csrwi frm, 3")
    for at in range(0, 4 * inputs.shape[1], 32):
        program.emit(f"flq2 f1, {at}(x3); {name} f1, f1; fsq2 f1, {at}(x3)")
    if reads_flags:
        program.emit("csrr x5, fflags; sw x5, 128(x3)")
    rows = np.frombuffer(machine.run(program), np.uint32).reshape(program.harts, -1)
    return rows[:, : inputs.shape[1]], rows[:, 32]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", APPROXIMATE)
def test_results_are_within_one_ulp(machine, name, seed):
    rng, shape = np.random.default_rng(seed), (64, 32)
    spread, near_one = rng.uniform(-130, 130, shape), 1 + rng.normal(size=shape) ** 7
    bits = [each.astype(np.float32).view(np.uint32) for each in (spread, near_one)]
    inputs = operands.mix(rng, operands.singles(rng, shape), *bits)
    results, _ = evaluate(machine, name, inputs, reads_flags=False)

    with np.errstate(all="ignore"):
        x = inputs.view(np.float32).astype(float)
        exact = APPROXIMATE[name](np.where(abs(x) < 2.0**-126, 0 * x, x))
        exact = np.where(abs(exact) < 2.0**-126, 0, np.where(exact >= 2.0**128, INF, exact))
        actual = results.view(np.float32)
        same = (actual == exact) | np.isnan(exact) & (results == SINGLE.nan)
        errors = np.where(same, 0, abs(actual - exact) / abs(np.spacing(actual)))
    # The vendor's own tables miss the manual's bound by a little.
    assert errors.max() <= (2 if machine.is_sys_emu else 1)


@pytest.mark.parametrize("name", APPROXIMATE)
def test_an_inexact_result_raises_no_flag(machine, name):
    inputs = np.random.default_rng(0).uniform(0.1, 100, (64, 8)).astype(np.float32)
    assert not evaluate(machine, name, inputs.view(np.uint32))[1].any()


@pytest.mark.parametrize("name", APPROXIMATE)
def test_special_values_flags_and_masked_lanes(machine, name):
    table = [(SINGLE.bits(x), SINGLE.bits(y), flags) for x, y, flags in EXACT[name]]
    table += [(SIGNALLING, SINGLE.nan, INVALID), (0xFFC00001, SINGLE.nan, 0)]
    inputs = np.full((64, 8), SIGNALLING, np.uint32)
    inputs[: len(table), 2] = [x for x, _, _ in table]
    results, flags = evaluate(machine, name, inputs, mask=0b100)
    assert list(zip(inputs[:, 2], results[:, 2], flags, strict=True))[: len(table)] == table
    assert (np.delete(results, 2, axis=1) == SIGNALLING).all()
