"""The host side of the dataflow kernels: seeded inputs, and the answer by NumPy."""

from __future__ import annotations

from itertools import accumulate

import numpy as np
from numpy import float32, uint32, uint64

from etdist.api.calls import Output
from etdist.api.cases import Case
from etdist.examples.problem import example
from etdist.examples.problems import FP32_TOLERANCE, _normal, _product, _words

WAYS_TO_REDUCE = ("owner", "tree", "ring")  # in the order of flow::Via


def pipeline(m: int, n: int, k: int) -> Case:
    return _matmul("pipelined matmul", "pipeline.cpp", m, n, k)


def splitk(m: int, n: int, k: int, via: str) -> Case:
    return _matmul(f"split-K matmul via {via}", "splitk.cpp", m, n, k, WAYS_TO_REDUCE.index(via))


def scan(count: int) -> Case:
    steps = _words(count, 2)
    steps[:, 0] |= 1  # even factors would soon wipe out the earlier steps
    values = accumulate(steps.tolist(), lambda x, step: (step[0] * x + step[1]) % 2**32, initial=0)
    arguments = steps, Output((count,), uint32), uint64(count)
    expected = np.fromiter(values, uint32)[1:]
    return example(f"linear recurrence of {count:,} steps", "scan.cpp", arguments, expected)


def migrate(key_count: int, levels: int) -> Case:
    leaves = 1 << levels
    bounds, weights, keys = np.split(_words(2 * leaves + key_count), [leaves, 2 * leaves])
    bounds.sort()
    splits = np.zeros(leaves, uint32)
    for level in range(levels):
        width = leaves >> level
        splits[1 << level : 2 << level] = bounds[width // 2 :: width]

    leaf = np.searchsorted(bounds[1:], keys, side="right")
    paths = (leaves + leaf[:, None]) >> np.arange(1, levels + 1)
    totals = np.zeros(leaves, uint32)
    np.add.at(totals, leaf, weights[paths].sum(axis=1, dtype=uint32))
    nodes = np.column_stack([splits, weights])
    return example(
        f"{key_count:,} threads down a tree of {leaves:,} leaves",
        "migrate.cpp",
        [nodes, keys, Output((leaves,), uint32), uint32(leaves), uint32(key_count)],
        totals,
    )


def _matmul(title: str, source: str, m: int, n: int, k: int, *more: int) -> Case:
    a, b = _normal(m, k), _normal(k, n, seed=1)
    return example(
        f"{title}, {m} x {k} times {k} x {n}",
        source,
        [a, b, Output((m, n), float32), *map(uint32, (m, n, k, *more))],
        _product(a, b),
        FP32_TOLERANCE,
    )
