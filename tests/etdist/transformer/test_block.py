"""A Llama-style transformer block as 15 launches, with no arguments packed by hand."""

from pathlib import Path

import numpy as np
import pytest

TOKENS, HEADS, HEAD_SIZE, HIDDEN = 16, 4, 16, 160
WIDTH = HEADS * HEAD_SIZE
EPSILON, ROPE_BASE = 1e-5, 10_000
BLOCK = np.dtype([("scale", np.float32), ("values", np.int8, 32)])
SHAPES = dict.fromkeys(["q", "k", "v", "o"], (WIDTH, WIDTH))
SHAPES |= {"gate": (HIDDEN, WIDTH), "up": (HIDDEN, WIDTH), "down": (WIDTH, HIDDEN)}


def random_weights(rng, rows, columns):
    blocks = np.empty((rows, columns // 32), BLOCK)
    blocks["scale"] = rng.uniform(1, 2, blocks.shape) / (100 * columns**0.5)
    blocks["values"] = rng.integers(-127, 128, blocks["values"].shape)
    return blocks


def by_numpy(x, weights, gains):
    def norm(x, gain):
        return x / np.sqrt((x * x).mean(axis=1, keepdims=True) + EPSILON) * gain

    def linear(x, name):
        blocks = weights[name]
        return x @ (blocks["values"] * blocks["scale"][..., None]).reshape(SHAPES[name]).T

    def rope(x):
        angles = np.outer(range(TOKENS), ROPE_BASE ** (-np.arange(0, HEAD_SIZE, 2) / HEAD_SIZE))
        return (x.view(complex) * np.exp(1j * angles)).view(float)

    normed = norm(x.astype(float), gains[0])
    q, k, v = (linear(normed, name).reshape(TOKENS, HEADS, -1).swapaxes(0, 1) for name in "qkv")
    scores = np.tril(np.exp(rope(q) @ rope(k).swapaxes(1, 2) / HEAD_SIZE**0.5))
    mixed = scores / scores.sum(axis=2, keepdims=True) @ v
    x = x + linear(mixed.swapaxes(0, 1).reshape(TOKENS, WIDTH), "o")
    gate, up = (linear(norm(x, gains[1]), name) for name in ("gate", "up"))
    return x + linear(up * gate / (1 + np.exp(-gate)), "down")


def on_the_chip(device, x, weights, gains, **options):
    """The block's output, and the run of each launch."""
    kernels = {path.stem: device.load(path) for path in Path(__file__).parent.glob("*.c")}
    weights = {name: device.upload(blocks, name=name) for name, blocks in weights.items()}
    runs = []

    def launch(name, args):
        runs.append(device.launch(kernels[name], args, **options))

    def norm(x, gain):
        out = device.alloc(x.shape, x.dtype)
        launch("norm", [x, gain, out, x.shape, EPSILON])
        return out

    def linear(x, name, residual=None):
        out = device.alloc((TOKENS, SHAPES[name][0]), np.float32, name=f"after {name}")
        matrix = {"blocks": weights[name], "shape": SHAPES[name]}
        args = {"in": x, "weights": matrix, "residual": residual, "out": out, "tokens": TOKENS}
        launch("linear", args)
        return out

    x = device.upload(x, name="x")
    normed = norm(x, gains[0])
    q, k, v = (linear(normed, name) for name in "qkv")
    for each in (q, k):
        launch("rope", [each, each.shape, HEAD_SIZE, ROPE_BASE])

    scores = device.alloc((HEADS * TOKENS, TOKENS), np.float32, name="scores")
    mixed = device.alloc(x.shape, np.float32, name="mixed")
    by_token, transposed = (HEAD_SIZE, WIDTH, 1), (HEAD_SIZE, 1, WIDTH)
    square = [scores, (TOKENS * TOKENS, TOKENS, 1)]
    launch("batched", [[q, by_token], [k, transposed], square, HEADS, TOKENS, TOKENS, HEAD_SIZE])
    launch("softmax", [scores, scores.shape, HEAD_SIZE**-0.5, True])
    launch("batched", [square, [v, by_token], [mixed, by_token], HEADS, TOKENS, HEAD_SIZE, TOKENS])
    x = linear(mixed, "o", residual=x)

    normed = norm(x, gains[1])
    gate, up = linear(normed, "gate"), linear(normed, "up")
    launch("gate", ["SILU", gate, up, up.shape])
    return np.asarray(linear(up, "down", residual=x)), runs


@pytest.mark.parametrize("options", [{}, {"shires": 0b1010, "seed": 1, "check": True}])
def test_a_transformer_block_matches_numpy(device, options):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((TOKENS, WIDTH), np.float32)
    gains = rng.uniform(0.5, 1.5, (2, WIDTH)).astype(np.float32)
    weights = {name: random_weights(rng, *shape) for name, shape in SHAPES.items()}

    result, runs = on_the_chip(device, x, weights, gains, **options)

    np.testing.assert_allclose(result, by_numpy(x, weights, gains), atol=1e-4)
    assert len(runs) == 15 and not any(run.races for run in runs)
