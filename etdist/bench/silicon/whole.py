"""Times of whole kernels. Their matrices hold zeros, since time does not depend on data."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist.api.calls import Scratch
from etdist.bench.silicon.rig import MB, SHIRES, Figure, Rig

# Its name, its number in ladder.c, whether A and B are in DRAM, the harts, the tiles that each
# does here, a tile's results, and the GFLOP/s.
LADDER = [
    ("scalar, one hart", 0, True, 1, 32, 1, 0.007),
    ("scalar, 512 harts", 0, True, 512, 8, 1, 3.4),
    ("scalar, 2048 harts", 0, True, 2048, 4, 1, 13.1),
    ("1 x 8", 1, True, 2048, 4, 8, 104),
    ("1 x 8, from the scratchpad", 1, False, 2048, 2, 8, 312),
    ("2 x 16", 2, False, 2048, 1, 32, 1640),
    ("4 x 32", 3, False, 2048, 1, 128, 2940),
    ("tensor", 4, False, 1024, 1, 256, 7050),
    ("tensor, overlapped", 5, False, 1024, 1, 256, 10250),
]
LADDER_MHZ = 650
NAIVE = {
    (144, 144, 16): 4.619,
    (128, 128, 17): 4.432,
    (528, 528, 128): 273.9,
    (512, 512, 129): 221.5,
}


def _matrix(rows: int, columns: int) -> NDArray[Any]:
    return np.zeros((rows, columns), np.float32)


def ladder(rig: Rig) -> Iterator[Figure]:
    for name, rung, is_in_dram, harts, tiles, results, measured in LADDER:
        matrices = _matrix(1024, 512) if is_in_dram else 0
        run = 512 * 512 // (harts * results)
        # The split of work is not known. Runs spread a hart over the L3's homes, and interleaving
        # spreads a shire over its banks.
        split = (run, tiles, min(run, 512) // tiles) if is_in_dram else (1, tiles, harts)
        cycles = rig.probe("ladder", _matrix(512, 512), matrices, rung, harts, *split).max()
        yield Figure(name, "GFLOP/s", measured, rig.per_ns(harts * tiles * results * 1024, cycles))


def kernels(rig: Rig) -> Iterator[Figure]:
    for (m, k, n), measured in NAIVE.items():
        run = rig.run("naive_matmul", _matrix(m, k), _matrix(n, k), _matrix(n, m), m, k, n)
        model = rig.per_ns(2 * m * k * n, run.cycles)
        yield Figure(f"naive matmul, {m} x {k} x {n}", "GFLOP/s", measured, model)
    for n, shires, measured in (64, 1, 310), (512, 1, 68_000), (512, SHIRES, 2370):
        matrix = _matrix(n, n)
        run = rig.run("sgemm", matrix, matrix, Scratch(matrix.nbytes), n, shires=(1 << shires) - 1)
        assert run.timing
        model = run.timing.awaited_seconds * 1e6
        yield Figure(f"sgemm, n = {n}, {shires * 64} harts", "us", measured, model)
    for name, memory, distance, stages, measured in (
        ("DRAM", Scratch(64 * MB), 0, 4, 48.4),
        ("own scratchpad", 0, 0, 2, 1484),
        ("a neighbour's scratchpad", 0, 1, 2, 593),
    ):
        cycles = rig.probe("relay", memory, distance, stages).max()
        model = rig.per_ns(stages * SHIRES * 2 * MB, cycles)
        yield Figure(f"relay through {name}", "GB/s", measured, model)
