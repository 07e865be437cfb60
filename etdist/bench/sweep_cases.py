"""The kernels that `etdist sweep` knows by name. Each takes the count of shires, and sizes."""

import inspect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from etdist.api.calls import Argument, Output
from etdist.api.cases import Case
from etdist.bench.silicon import rig
from etdist.bench.workloads import LARGEST_SCALE, WORKLOADS
from etdist.errors import InputError
from etdist.examples import problems
from etdist.examples.problems import HARTS_PER_SHIRE
from etdist.host.values import whole_number
from etdist.sweep.points import Value

LONGEST_SIDE, LONGEST_VECTOR = 1 << 14, 1 << 28


def size(name: str, value: Value, unit: int = 1, most: int = LONGEST_SIDE) -> int:
    if (number := whole_number(name, value, unit, most)) % unit:
        raise InputError(f"{name} must be a multiple of {unit}")
    return number


def vecadd(shires: int, n: int = 1 << 21) -> Case:
    return problems.vecadd(size("n", n, most=LONGEST_VECTOR), packed=True)


def matmul(shires: int, n: int = 1024) -> Case:
    return replace(problems.tensor_matmul(size("n", n, unit=16)), flop=2 * n**3)


def reduce(shires: int, n: int = 1 << 22) -> Case:
    harts = shires * HARTS_PER_SHIRE
    return problems.reduce(size("n", n, most=LONGEST_VECTOR), harts)


def gemm(shires: int, m: int = 1000, n: int = 1020, k: int = 500) -> Case:
    problem = problems.gemm(size("m", m), size("n", n), size("k", k), shires)
    return replace(problem, flop=2 * m * n * k)


def attention(shires: int, heads: int = 32, queries: int = 64, keys: int = 512) -> Case:
    shape = size("heads", heads), size("queries", queries), size("keys", keys)
    return replace(problems.attention(*shape, splits=4), flop=4 * 64 * heads * queries * keys)


def barrier(shires: int, rounds: int = 100) -> Case:
    return problems.exchange(shires * HARTS_PER_SHIRE, size("rounds", rounds))


def relay(shires: int, stages: int = 16) -> Case:
    return problems.relay(shires * HARTS_PER_SHIRE, size("stages", stages))


def naive(shires: int, m: int = 1024, k: int = 528, n: int = 128) -> Case:
    """The naive matmul of the published study. Its kernel assumes all 32 shires."""
    shape = size("m", m, unit=16), size("k", k, unit=16), size("n", n)
    w, x = np.split(np.random.default_rng(0).standard_normal((m + n, k), np.float32), [m])
    # The study repeats its launches, so the result starts in the L3, like any upload.
    result = Output.starting_as(np.zeros((n, m), np.float32))
    arguments: list[Argument] = [w, x, result, *map(np.uint64, shape)]
    return Case(rig.KERNELS / "naive_matmul.c", arguments, (), 2 * m * k * n, [x @ w.T])


def _workload(name: str) -> Callable[..., Case]:
    def make(shires: int, scale: Value = 1) -> Case:
        if isinstance(scale, str) or not 0 < scale <= LARGEST_SCALE:
            raise InputError(f"scale must be above 0 and at most {LARGEST_SCALE}")
        return WORKLOADS[name](scale)

    return make


_SIZED = vecadd, matmul, reduce, gemm, attention, barrier, relay, naive
BUILT_IN: dict[str, Callable[..., Case]] = {name: _workload(name) for name in WORKLOADS}
BUILT_IN |= {make.__name__: make for make in _SIZED}


def parameters_of(make: Callable[..., Case]) -> list[str]:
    return list(inspect.signature(make).parameters)[1:]
