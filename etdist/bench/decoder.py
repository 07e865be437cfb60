"""One step of a decoder, as a program of many short launches. Nothing in it is fused."""

import math
import time
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist import ops
from etdist.api.cases import WrongResult
from etdist.api.compare import difference
from etdist.api.device import Device
from etdist.api.program import WatchedProgram

# These are the sizes of a model with 135 million parameters.
LAYERS, HEADS, SHARED_HEADS, HEAD, HIDDEN = 30, 9, 3, 64, 1536
WIDTH, PAST = HEADS * HEAD, 63
SHAPES = {
    "q": (WIDTH, WIDTH),
    "k": (SHARED_HEADS * HEAD, WIDTH),
    "v": (SHARED_HEADS * HEAD, WIDTH),
    "out": (WIDTH, WIDTH),
    "gate": (HIDDEN, WIDTH),
    "up": (HIDDEN, WIDTH),
    "down": (WIDTH, HIDDEN),
}
TOLERANCE = 0.01

Floats = NDArray[Any]


class DecoderStep:
    """Each layer has its own copy of the same random weights, which stay on the card."""

    def __init__(self, device: Device, scale: float) -> None:
        rng, count = np.random.default_rng(0), max(round(LAYERS * scale), 1)
        weights = {
            name: rng.normal(0, 0.02, shape).astype(np.float16) for name, shape in SHAPES.items()
        }
        past = rng.normal(size=(2, SHARED_HEADS, PAST + 1, HEAD)).astype(np.float16)
        self.title = f"decoder step, {count} layers"
        self._device, self._x = device, rng.normal(size=(1, WIDTH)).astype(np.float32)
        self._layers = [
            (
                {name: ops.asarray(each, device) for name, each in weights.items()},
                ops.KVCache(*(ops.asarray(each, device) for each in past)),
            )
            for _ in range(count)
        ]
        self._expected = self._x[0].astype(float)
        exact = {name: each.astype(float) for name, each in weights.items()}
        for _ in range(count):
            self._expected = _layer_in_numpy(self._expected, exact, past.astype(float))

    def __call__(self, **options: Any) -> tuple[float, WatchedProgram]:
        """Time one step, and check its answer."""
        started = time.perf_counter()
        with self._device.watch(**options) as program:
            x = ops.asarray(self._x, self._device)
            for weights, cache in self._layers:
                cache.length = PAST
                x = _layer(x, weights, cache)
            answer = np.asarray(x)[0]
        seconds = time.perf_counter() - started
        if wrong := difference([answer], [self._expected], TOLERANCE):
            raise WrongResult(f"{self.title}: {wrong}")
        return seconds, program


def _layer(x: ops.Array, w: dict[str, ops.Array], cache: ops.KVCache[ops.Array]) -> ops.Array:
    normal = ops.rms_norm(x)
    q, k, v = (ops.linear(normal, w[name]).reshape(-1, 1, HEAD) for name in "qkv")
    mixed = ops.attention(ops.rope(q, PAST), ops.rope(k, PAST), v, cache=cache)
    x = x + ops.linear(mixed.reshape(1, WIDTH), w["out"])
    normal = ops.rms_norm(x)
    hidden = ops.silu(ops.linear(normal, w["gate"])) * ops.linear(normal, w["up"])
    return x + ops.linear(hidden, w["down"])


def _layer_in_numpy(x: Floats, w: dict[str, Floats], past: Floats) -> Floats:
    def normed(x: Floats) -> Floats:
        return x / math.sqrt(np.mean(x * x) + 1e-5)

    def turned(heads: Floats) -> Floats:
        angles = PAST * 10_000 ** (-np.arange(0, HEAD, 2) / HEAD)
        pairs = (heads[:, : HEAD // 2] + 1j * heads[:, HEAD // 2 :]) * np.exp(1j * angles)
        return np.hstack([pairs.real, pairs.imag])

    q, k, v = ((w[name] @ normed(x)).reshape(-1, HEAD) for name in "qkv")
    past[:, :, PAST] = turned(k), v
    keys, values = past.repeat(HEADS // SHARED_HEADS, axis=1)
    scores = np.exp(np.einsum("hd,htd->ht", turned(q), keys) / HEAD**0.5)
    mixed = np.einsum("ht,htd->hd", scores / scores.sum(axis=1, keepdims=True), values)
    x = x + w["out"] @ mixed.ravel()
    gate, up = (w[name] @ normed(x) for name in ("gate", "up"))
    result: Floats = x + w["down"] @ (gate / (1 + np.exp(-gate)) * up)
    return result
