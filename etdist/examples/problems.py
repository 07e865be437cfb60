"""The host side of each kernel in `kernels/`: seeded inputs, and the answer by NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import float16, float32, float64, int8, int32, uint32, uint64
from numpy.typing import NDArray

from etdist.api.calls import Argument, Output, Scratch
from etdist.api.cases import Case
from etdist.examples.problem import example

HARTS_PER_SHIRE = 64
LINE_BYTES = 64
WORDS_PER_LINE = LINE_BYTES // 4
FP32_TOLERANCE = 2e-4
FP16_TOLERANCE = 5e-3


def vecadd(count: int, packed: bool = False) -> Case:
    a, b = _words(2, count)
    return example(
        f"{'packed' if packed else 'scalar'} vector add, {count:,} words",
        "vecadd.c",
        [a, b, Output((count,), uint32), uint64(count)],
        a + b,
        flags=["-DPACKED"] if packed else [],
    )


def reduce(count: int, harts: int) -> Case:
    words = _words(count)
    slices = np.pad(words, (0, -count % harts)).reshape(harts, -1)
    sums = _line_each(slices.sum(axis=1, dtype=uint64))
    arguments = words, Output(sums.shape, uint64), uint32(count), uint32(harts)
    return example(f"sum of {count:,} words", "reduce.c", arguments, sums)


def race(harts: int, padded: bool) -> Case:
    """Without padding, the expected answer is the one that coherent caches would give."""
    numbers = np.arange(1, harts + 1, dtype=uint32)
    expected = _line_each(numbers) if padded else numbers[:, None]
    title = f"one word per hart, {'a line apart' if padded else 'side by side'}"
    arguments = Output(expected.shape, uint32), uint64(expected.shape[1])
    return example(title, "race.c", arguments, expected)


def sort(count: int, rounds: int) -> Case:
    seeds = _words(count)
    state, hashes = seeds.copy(), np.zeros(count, uint32)
    numbers = np.empty((64, count), uint32)
    for _ in range(rounds):
        for drawn in numbers:
            state ^= state << 13
            state ^= state >> 17
            state ^= state << 5
            drawn[:] = state
        for smallest in np.sort(numbers, axis=0):
            hashes = hashes * 31 + smallest
    expected = _line_each(hashes)
    arguments = seeds, Output(expected.shape, uint32), uint32(count), uint32(rounds)
    return example(f"{count * rounds:,} insertion sorts", "sort.c", arguments, expected)


def matmul(n: int, packed: bool = False) -> Case:
    a, b = _normal(2, n, n)
    return example(
        f"{'packed' if packed else 'scalar'} fp32 matmul, n = {n}",
        "matmul.c",
        [a, b, Output((n, n), float32), uint64(n)],
        _product(a, b),
        FP32_TOLERANCE,
        ["-DPACKED"] if packed else [],
    )


def tensor_matmul(n: int, element: str = "fp32") -> Case:
    """A matmul on the tensor units. `element` is fp32, fp16 or int8."""
    is_integer = element == "int8"
    if is_integer:
        a, b = _words(2, n, n).astype(int8)
    else:
        a, b = _normal(2, n, n).astype({"fp32": float32, "fp16": float16}[element])
    return example(
        f"tensor {element} matmul, n = {n}",
        "tensor_matmul.c",
        [a, b, Output((n, n), int32 if is_integer else float32), uint64(n)],
        _product(a, b),
        0 if is_integer else FP32_TOLERANCE,
        [f"-DELEMENT={element.upper()}"],
    )


def gemm(m: int, n: int, k: int, shires: int, alpha: float = 1.5, beta: float = -0.5) -> Case:
    # Rows are padded to whole lines with numbers that must be neither used nor changed.
    a, b, c = (
        _normal(rows, columns + -columns % WORDS_PER_LINE, seed=seed)
        for seed, (rows, columns) in enumerate([(m, k), (k, n), (m, n)])
    )
    expected = c.astype(float64)
    expected[:, :n] = alpha * _product(a[:, :k], b[:, :n]) + beta * c[:, :n]
    sizes = map(uint32, (m, n, k, a.strides[0], b.strides[0], c.strides[0]))
    return example(
        f"gemm, {m} x {k} times {k} x {n}",
        "gemm.c",
        [a, b, Output.starting_as(c), uint64(shires), *sizes, float32(alpha), float32(beta)],
        expected,
        FP32_TOLERANCE,
    )


def q8_matmul(rows: int, depth: int, batch: int) -> Case:
    blocks = np.empty((rows, depth // 32), [("scale", float16), ("weights", int8, 32)])
    blocks["scale"] = (1 + np.abs(_normal(*blocks.shape, seed=1))) / 128
    blocks["weights"] = _words(*blocks["weights"].shape).astype(int8)
    weights = blocks["weights"] * blocks["scale"][..., None].astype(float32)
    activations = _normal(batch, depth, seed=2)
    operands = _operands(Output((batch, rows), float32), activations, blocks, None, None, None)
    return example(
        f"Q8_0 matmul, {rows} x {depth}, batch {batch}",
        "linear.c",
        [*operands, *map(uint32, (batch, rows, depth)), float32(0)],
        _product(activations, weights.reshape(rows, depth).T),
        FP32_TOLERANCE,
    )


def attention(heads: int, queries: int, keys: int, splits: int) -> Case:
    head_size = 64
    scale = head_size**-0.5
    q = _normal(heads, queries, head_size, seed=1).astype(float16)
    k, v = _normal(2, heads, keys, head_size).astype(float16)
    scores = scale * _product(q, k.swapaxes(1, 2))
    weights = np.exp(scores - scores.max(axis=2, keepdims=True))
    operands = _operands(Output(q.shape, float32), q, k, v, None, None)
    sizes = heads, 1, queries, keys, head_size, 0, 0, HARTS_PER_SHIRE // 2 // splits, splits
    is_causal, in_fp16 = False, 1
    return example(
        f"attention, {heads} heads, {queries} x {keys} tokens",
        "attention.c",
        [*operands, *map(uint32, (*sizes, is_causal, in_fp16)), float32(scale)],
        _product(weights / weights.sum(axis=2, keepdims=True), v),
        FP16_TOLERANCE,
    )


def exchange(harts: int, rounds: int) -> Case:
    values = seeds = _words(harts)
    for _ in range(rounds):
        values = values * 31 + np.roll(values, -(HARTS_PER_SHIRE + 1))
    expected = _line_each(values)
    mailboxes, arrivals = Scratch(2 * harts * LINE_BYTES), Scratch(4)
    arguments = seeds, Output(expected.shape, uint32), mailboxes, arrivals, uint32(rounds)
    return example(f"exchange, {rounds} chip barriers", "exchange.c", arguments, expected)


def lock(count: int) -> Case:
    numbers = _words(count)
    expected = _line_each(numbers.sum(dtype=uint32, keepdims=True))
    arguments = numbers, Output.starting_as(expected * 0), Scratch(4), uint32(count)
    return example(f"{count:,} turns at one spin lock", "lock.c", arguments, expected)


def tree(harts: int, rounds: int) -> Case:
    vectors = _words(harts // 2, WORDS_PER_LINE)
    sums = np.zeros_like(vectors)
    for _ in range(rounds):
        sums[:] = (sums + vectors).sum(axis=0, dtype=uint32)
    arguments = vectors, Output(sums.shape, uint32), uint32(rounds)
    return example(f"{rounds} tensor reductions over the chip", "tree.c", arguments, sums)


def relay(harts: int, stages: int) -> Case:
    words = _words(harts, 1024)
    expected = np.roll(words, HARTS_PER_SHIRE * (stages - 1), axis=0) + uint32(stages)
    arguments = words, Output(words.shape, uint32), Scratch(4), uint32(stages)
    return example(f"8 MB through {stages} remote L2SCPs", "relay.c", arguments, expected)


def _operands(*arrays: NDArray[Any] | Output | None) -> Iterator[Argument]:
    """The fields of the `array` that the kernels of `etdist.ops` take, for each of these."""
    # These bring in the simulator, which `etdist demo --help` does without.
    from etdist.ops.dtypes import BLOCK, as_dtype, q8_0
    from etdist.ops.layout import dense
    from etdist.ops.strided import rows_of

    for each in arrays:
        dtype = as_dtype(float32 if each is None else each.dtype)
        shape = () if each is None else each.shape
        if dtype is q8_0:
            shape = (*shape[:-1], shape[-1] * BLOCK)
        code, step, axes = rows_of(shape, dense(shape).strides, dtype)
        yield from (0 if each is None else each, code, step, *axes)


def _words(*shape: int) -> NDArray[Any]:
    return np.random.default_rng(0).integers(2**32, size=shape, dtype=uint32)


def _normal(*shape: int, seed: int = 0) -> NDArray[Any]:
    return np.random.default_rng(seed).standard_normal(shape, float32)


def _product(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return a.astype(float64) @ b.astype(float64)


def _line_each(values: NDArray[Any]) -> NDArray[Any]:
    """Put each value at the start of a cache line of zeros."""
    return np.pad(values[:, None], [(0, 0), (0, LINE_BYTES // values.itemsize - 1)])
