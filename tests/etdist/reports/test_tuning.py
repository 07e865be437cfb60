"""The steps of docs/tuning.md follow from their reports, stay right, and add up."""

import numpy as np

import etdist
from etdist import views
from etdist.examples.problem import KERNELS


def test_each_step_takes_the_advice_and_gains():
    random = np.random.default_rng(0)
    w, x = (random.standard_normal(shape, np.float32) for shape in ((2048, 2048), 2048))
    runs = []
    with etdist.Device() as chip:
        for step in range(4):
            kernel, y = chip.load(KERNELS / "matvec.c", [f"-DSTEP={step}"]), np.zeros(2048, "f4")
            runs.append(chip.launch(kernel, [w, x, y, *w.shape], timing=True))
            np.testing.assert_allclose(y, w @ x, atol=1e-3)
    for kind, before, after in zip(("idle", "scalar", "latency"), runs, runs[1:], strict=False):
        first = views.profile(before).verdict.bottlenecks[0]
        assert first.kind == kind
        assert 1.2 < before.timing.kernel_cycles / after.timing.kernel_cycles < first.gain
    assert runs[0].seconds > 5 * runs[-1].seconds
