"""Every operator against NumPy, on random shapes, types, views, placements and masks."""

import math
import operator

import numpy as np
import pytest

import etdist
from etdist import ops
from tests.etdist.ops.drawing import FLOATS, MEMORIES, assert_close, expanded, quantized


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x, axis=-1):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def rms_norm(x, eps=1e-5):
    return x / np.sqrt((x * x).mean(-1, keepdims=True) + eps)


def positive(x):
    return np.abs(x) + 0.5


UNARY = {
    name: getattr(np, name)
    for name in ["negative", "abs", "floor", "ceil", "round", "square", "exp", "sin", "cos", "tanh"]
}
UNARY["sigmoid"], UNARY["silu"] = sigmoid, lambda x: x * sigmoid(x)
UNARY["gelu"] = np.vectorize(lambda x: x * math.erfc(-x / 2**0.5) / 2, otypes=[float])
OF_POSITIVES = {"sqrt": np.sqrt, "log": np.log, "reciprocal": np.reciprocal}
BINARY = ["add", "subtract", "multiply", "divide", "pow", "maximum", "minimum"]


def test_functions_of_one_array(draw):
    for name, function in (UNARY | OF_POSITIVES).items():
        x, values = draw.array(draw.shape(0), change=positive if name in OF_POSITIVES else np.array)
        assert_close(getattr(ops, name)(x), function(values), x)
    inner = (2 / np.pi) ** 0.5 * (values + 0.044715 * values**3)
    assert_close(ops.gelu(x, approximate=True), values * (1 + np.tanh(inner)) / 2, x)


def test_functions_of_two_arrays_broadcast(draw):
    for name in BINARY:
        shape, change = draw.shape(0, 4), positive if name in ("divide", "pow") else np.array
        (a, first), (b, second) = (draw.array(draw.narrower(shape), None, change) for _ in "ab")
        assert_close(getattr(ops, name)(a, b), getattr(np, name)(first, second), a, b)


def test_pythons_operators_take_numbers_on_either_side(draw):
    x, values = draw.array(draw.shape(), change=positive)
    for function in operator.add, operator.sub, operator.mul, operator.truediv, operator.pow:
        assert_close(function(x, 1.5), function(values, 1.5), x)
        assert_close(function(np.float32(2), x), function(2, values), x)


def test_reductions(draw):
    for name in ["sum", "mean", "max", "min", "argmax", "argmin"] * 2:
        shape = draw.pick([draw.shape(1, 4), draw.shape(), (3, 1500), (1100, 3)])
        x, values = draw.array(shape, change=lambda x: np.round(4 * x) / 4 + 1)  # with ties
        several = tuple(map(int, np.flatnonzero(draw.rng.integers(2, size=x.ndim))))
        axis = draw.pick([None, -1, 0, x.ndim // 2 if "arg" in name else several])
        options = {"axis": axis, "keepdims": draw.pick([False, True])}
        result, expected = getattr(ops, name)(x, **options), getattr(np, name)(values, **options)
        if "arg" in name:
            np.testing.assert_array_equal(result, expected.astype(np.int32), strict=True)
        else:
            assert_close(result, expected, x)


def test_matmul(draw):
    for _ in range(6):
        m, n, k = (draw.pick([1, 7, 16, 33, 64, 96, 130]) for _ in "mnk")
        batch, dtype = draw.pick([(), (), (3,), (2, 2)]), draw.pick([None, *FLOATS])
        left = draw.pick([(k,), *[(*draw.narrower(batch), m, k)] * 4])
        right = draw.pick([(k,), *[(*draw.narrower(batch), k, n)] * 4])
        (a, first), (b, second) = draw.array(left, dtype), draw.array(right, dtype)
        assert_close(a @ b, first @ second, a, b)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_matmul_of_several_slices_and_bands(device, dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-3, 4, shape).astype(dtype) for shape in [(70, 1056), (1056, 672)])
    with device.watch(check=True) as program:
        product = np.asarray(ops.asarray(a, device) @ ops.asarray(b, device))
    np.testing.assert_array_equal(product, a.astype(np.float32) @ b.astype(np.float32))
    assert len(program.runs) == 1 and not program.races


def test_linear_with_all_that_it_fuses(draw):
    for _ in range(5):
        leading, outputs, depth = draw.pick([(), (3,), (2, 2), (17,), (4, 4)]), *draw.shape(2, 2)
        depth = draw.pick([depth, 96])
        (x, inputs), (w, weights) = draw.array((*leading, depth)), draw.array((outputs, depth))
        shapes = {"norm": (depth,), "gate": w.shape, "bias": draw.narrower((*leading, outputs))}
        drawn = {name: draw.array(shape) for name, shape in shapes.items() if draw.pick([0, 1])}
        if "norm" in drawn:
            inputs = rms_norm(inputs, 0.1) * drawn["norm"][1]
        expected = inputs @ weights.T
        if "gate" in drawn:
            expected *= UNARY["silu"](inputs @ drawn["gate"][1].T)
        if "bias" in drawn:
            expected += drawn["bias"][1]
        given = {name: array for name, (array, _) in drawn.items()}
        assert_close(ops.linear(x, w, **given, eps=0.1), expected, x, w, *given.values())


def test_q8_0_weights_multiply_from_either_side(draw):
    w, weights = draw.array((draw.shape(1, 1)[0], 64), ops.q8_0)
    for rows in (), (3,), (20,):
        x, values = draw.array((*rows, 64), ops.float32)
        assert_close(x @ w.T, values @ weights.T, x)
        assert_close(w @ (x.T if rows else x), weights @ values.T, x)


def test_softmax_and_norms(draw):
    for _ in range(3):
        x, values = draw.array(draw.shape(), change=lambda x: 3 * x + 100 * draw.pick([0, 1]))
        (w, weight), (b, bias) = draw.array(x.shape[-1:]), draw.array(x.shape[-1:])
        axis, centred = draw.pick([0, -1]), values - values.mean(-1, keepdims=True)
        assert_close(ops.softmax(x, axis=axis), softmax(values, axis), x)
        assert_close(ops.rms_norm(x), rms_norm(values), x)
        assert_close(ops.rms_norm(x, w, eps=0.5), rms_norm(values, 0.5) * weight, x, w)
        expected = rms_norm(centred, 0.1) * weight + bias
        assert_close(ops.layer_norm(x, w, b, eps=0.1), expected, x, w, b, tolerance=1e-4)


def test_rope(draw):
    for interleaved in False, True, False:
        tokens, pairs = draw.shape(2, 2)
        x, values = draw.array((*draw.pick([(), (3,)]), tokens, 2 * pairs))
        position, base = draw.pick([0, 5, 300]), draw.pick([10_000, 500_000.0])
        turns = np.exp(
            1j * np.outer(position + np.arange(tokens), base ** -(np.arange(pairs) / pairs))
        )
        if interleaved:
            expected = (np.ascontiguousarray(values).view(complex) * turns).view(float)
        else:
            turned = (values[..., :pairs] + 1j * values[..., pairs:]) * turns
            expected = np.concat([turned.real, turned.imag], axis=-1)
        result = ops.rope(x, position, base=base, interleaved=interleaved)
        assert_close(result, expected, x, tolerance=1e-4)


def attention(q, k, v, causal, scale=None):
    k, v = (np.repeat(each, q.shape[-3] // k.shape[-3], axis=-3) for each in (k, v))
    scores = q @ k.mT * (scale or q.shape[-1] ** -0.5)
    is_seen = np.tri(*scores.shape[-2:], k.shape[-2] - q.shape[-2], bool) | (not causal)
    return softmax(np.where(is_seen, scores, -np.inf)) @ v


def test_attention(draw):
    for dtype in None, *FLOATS:
        batch, heads, group = draw.pick([(), (2,)]), draw.pick([1, 3]), draw.pick([1, 2, 3])
        queries, size = draw.pick([1, 3, 8, 19]), draw.pick([5, 16, 24, 64, 160])
        keys = queries + draw.pick([0, 1, 16, 50])
        q, k, v = (
            draw.array((*batch, *shape, size), dtype)
            for shape in [(heads * group, queries), (heads, keys), (heads, keys)]
        )
        causal, scale = draw.pick([False, True]), draw.pick([None, -0.2])
        result = ops.attention(q[0], k[0], v[0], causal=causal, scale=scale)
        assert_close(result, attention(q[1], k[1], v[1], causal, scale), q[0], k[0], v[0])


def test_attention_goes_on_from_its_cache(draw):
    size, dtype, memory = draw.pick([6, 32, 64]), draw.pick(FLOATS), draw.pick(MEMORIES)
    cache = ops.KVCache(
        *(ops.full((2, 41, size), np.nan, draw.device, dtype=dtype, memory=memory) for _ in "kv")
    )
    q, k, v = (draw.array((heads, 40, size), dtype) for heads in (4, 2, 2))
    expected = attention(q[1], k[1], v[1], causal=True)
    for part in slice(0, 17), slice(17, 18), slice(18, 39), slice(39, 40):
        result = ops.attention(*(x[:, part] for x, _ in (q, k, v)), causal=True, cache=cache)
        assert_close(result, expected[:, part], q[0])
    assert cache.length == 40
    np.testing.assert_array_equal(cache.values[:, :40], v[1])


def random_key(draw, shape):
    def item(size):
        start, stop = (draw.pick([None, int(draw.rng.integers(-size, size + 2))]) for _ in "ab")
        step = draw.pick([None, None, 2, -1, -3])
        return draw.pick([int(draw.rng.integers(-size, size)), *[slice(start, stop, step)] * 3])

    key = [item(size) for size in shape]
    key[draw.rng.integers(len(key))] = draw.pick([..., slice(None)])
    key.insert(draw.rng.integers(len(key) + 1), None)
    return tuple(key)


def test_views_show_what_numpys_do(draw):
    for _ in range(8):
        x, values = draw.array(draw.shape(1, 4))
        key = random_key(draw, x.shape)
        x, values = x[key], values[key]
        axes = tuple(map(int, draw.rng.permutation(x.ndim)))
        x, values = ops.permute_dims(x, axes), values.transpose(axes)
        np.testing.assert_array_equal(x, values)
        if x.dtype is not ops.q8_0 and x.size:
            shape = draw.pick([(-1,), (x.shape[0], 1, -1), (-1, x.shape[-1])])
            np.testing.assert_array_equal(x.reshape(shape), values.reshape(shape))


def test_assignment_changes_only_its_slice(draw):
    for _ in range(6):
        x, values = draw.array(draw.shape(), draw.pick(FLOATS))
        key = random_key(draw, x.shape)
        source = draw.pick([(2.5, 2.5), *[draw.array(draw.narrower(x[key].shape), x.dtype)] * 3])
        x[key], values[key] = source
        np.testing.assert_array_equal(x, values)
    x[::-1] = x
    x[0] *= 2
    values[-1] *= 2
    np.testing.assert_array_equal(x, values[::-1])


def test_take_and_embedding(draw):
    for _ in range(4):
        x, values = draw.array(draw.shape())
        axis = int(draw.rng.integers(x.ndim))
        indices = draw.rng.integers(-x.shape[axis], x.shape[axis], draw.pick([(), (5,), (2, 3)]))
        given = draw.pick([indices.tolist(), ops.asarray(indices, draw.device)])
        np.testing.assert_array_equal(ops.take(x, given, axis=axis), values.take(indices, axis))
    table, values = draw.array((9, 288), ops.q8_0)
    np.testing.assert_array_equal(ops.embedding(table, [8, 0, 8]), values[[8, 0, 8]])


def test_concat_and_stack(draw):
    shape, dtype = (*draw.shape(0, 2), 32), draw.pick([*FLOATS, ops.q8_0])
    arrays, values = zip(*(draw.array(shape, dtype) for _ in range(3)), strict=True)
    axis = int(draw.rng.integers(len(shape)))
    np.testing.assert_array_equal(ops.concat(arrays, axis=axis), np.concat(values, axis=axis))
    np.testing.assert_array_equal(ops.stack(arrays, axis=axis), np.stack(values, axis=axis))


def test_conversions(draw):
    x, values = draw.array((*draw.shape(0, 2), 96), draw.pick(FLOATS), lambda x: 100 * x)
    np.testing.assert_array_equal(x.astype(ops.q8_0), expanded(quantized(values)))
    np.testing.assert_array_equal(x.astype(ops.float16), values.astype(np.float16), strict=True)
    whole = x.astype(ops.int32)
    np.testing.assert_array_equal(whole, values.astype(np.int32), strict=True)
    np.testing.assert_array_equal(whole.astype(ops.float32), np.trunc(values))


def test_a_large_matmul_is_predicted_near_the_tensor_units_peak():
    """Its rows are 8 KB apart, so each column lies in one bank of DRAM."""
    n = 2048
    with etdist.Device() as chip:
        a, b = (ops.asarray(np.ones((n, n), np.float32), device=chip) for _ in range(2))
        ops.synchronize(chip)
        with chip.watch(timing=True) as program:
            assert (np.asarray(a @ b) == n).all()
        flop_a_cycle = 2 * n**3 / program.runs[0].cycles
    assert flop_a_cycle > 0.7 * 1024 * 16
