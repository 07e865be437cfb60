"""Times of whole kernels. Their matrices hold zeros, since time does not depend on data."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist.api.calls import Scratch
from etdist.bench.silicon.rig import MB, SHIRES, Benchmark, Rig

NAIVE = {
    (144, 144, 16): 4.619,
    (128, 128, 17): 4.432,
    (528, 528, 128): 273.9,
    (512, 512, 129): 221.5,
}
STAGES = 8  # of a relay


def _matrix(rows: int, columns: int) -> NDArray[Any]:
    return np.zeros((rows, columns), np.float32)


def _naive(m: int, k: int, n: int) -> Benchmark:
    def run(rig: Rig) -> float:
        launch = rig.run("naive_matmul", _matrix(m, k), _matrix(n, k), _matrix(n, m), m, k, n)
        return rig.per_ns(2 * m * k * n, launch.cycles)

    return Benchmark(f"naive matmul, {m} x {k} x {n}", "GFLOP/s", NAIVE[m, k, n], run)


def _sgemm(n: int, shires: int, measured: float) -> Benchmark:
    """The card's figure is the host's time for one launch that it awaited."""

    def run(rig: Rig) -> float:
        matrix, mask = _matrix(n, n), (1 << shires) - 1
        timing = rig.run("sgemm", matrix, matrix, Scratch(matrix.nbytes), n, shires=mask).timing
        assert timing
        return timing.awaited_seconds * 1e6

    return Benchmark(f"sgemm, n = {n}, {shires * 64} harts", "us", measured, run)


def relay(
    name: str,
    measured: float,
    nbytes: int = MB,
    shires: int = SHIRES,
    distance: int | None = None,
) -> Benchmark:
    """The buffers lie in DRAM, unless a shire reads the scratchpad that is `distance` before it."""
    stages = 2 if nbytes == MB else STAGES

    def run(rig: Rig) -> float:
        memory = Scratch(2 * SHIRES * nbytes) if distance is None else 0
        cycles = rig.probe("relay", memory, nbytes, distance or 0, stages, shires=(1 << shires) - 1)
        return rig.per_ns(stages * shires * 2 * nbytes, cycles.max())

    sample = f"{stages} of {STAGES} stages" * (stages < STAGES)
    return Benchmark(f"relay through {name}", "GB/s", measured, run, sample)


KERNELS = [
    *(_naive(*shape) for shape in NAIVE),
    _sgemm(64, 1, 310),
    _sgemm(512, 1, 68_000),
    _sgemm(512, SHIRES, 2370),
    relay("DRAM", 48.4),
    relay("own scratchpad", 1484, distance=0),
    relay("a neighbour's scratchpad", 593, distance=1),
]
