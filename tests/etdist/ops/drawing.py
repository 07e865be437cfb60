"""Random arrays on a card, of every type and placement, each with its values in NumPy."""

import os

import numpy as np

from etdist import ops

SEEDS = int(os.environ.get("ETDIST_OPS_SEEDS", 2))  # more make a longer campaign
FLOATS = [ops.float32, ops.float16]
MEMORIES = ["dram", "interleaved", "sharded"]
SIZES = [1, 2, 3, 5, 8, 16, 17, 31, 32, 33, 64, 70]


def quantized(values):
    """The blocks that ggml's reference code makes."""
    groups = values.astype(np.float32).reshape(*values.shape[:-1], values.shape[-1] // 32, 32)
    scale = np.abs(groups).max(axis=-1, keepdims=True) / np.float32(127)
    scaled = groups * np.divide(1, scale, out=np.zeros_like(scale), where=scale != 0)
    blocks = np.empty(groups.shape[:-1], ops.q8_0)
    blocks["scale"] = scale[..., 0]
    blocks["weights"] = np.trunc(scaled + np.copysign(0.5, scaled, dtype=float))
    return blocks


def expanded(blocks):
    values = blocks["weights"] * blocks["scale"][..., None].astype(np.float32)
    return values.reshape(*blocks.shape[:-1], 32 * blocks.shape[-1])


def assert_close(actual, expected, *operands, tolerance=1e-5):
    """The result is fp16 if all the operands are. The tolerance is a share of its largest value."""
    is_half = all(each.dtype == ops.float16 for each in operands or [actual])
    assert actual.dtype == (ops.float16 if is_half else ops.float32)
    assert actual.shape == np.shape(expected)
    largest = np.abs(expected)[np.isfinite(expected)].max(initial=0)
    allowed = max(largest * 2e-3, 1e-4) if is_half else largest * tolerance + 1e-7
    np.testing.assert_allclose(np.asarray(actual), expected, rtol=0, atol=allowed)


class Drawer:
    def __init__(self, rng, device):
        self.rng, self.device = rng, device

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def shape(self, least=1, most=3):
        """Of at most a few thousand elements."""
        ndim = self.rng.integers(least, most + 1)
        return tuple(self.pick(SIZES if i >= ndim - 2 else SIZES[:3]) for i in range(ndim))

    def array(self, shape, dtype=None, change=lambda values: values, device=None):
        """An array, or a view with gaps or in another order, and its values as doubles."""
        has_blocks = len(shape) and shape[-1] % 32 == 0
        dtype = self.pick(FLOATS + [ops.q8_0] * 2 * has_blocks) if dtype is None else dtype
        kind = self.pick(["whole", "whole", "inside", "transposed", "reversed"])
        whole, view = shape, lambda x: x
        if kind == "inside" and shape:
            margin = 32 if dtype is ops.q8_0 else self.pick([1, 16])
            whole, view = (*shape[:-1], shape[-1] + margin), lambda x: x[..., margin:]
        elif kind == "transposed" and len(shape) > 1 and dtype is not ops.q8_0:
            whole, view = (*shape[:-2], shape[-1], shape[-2]), lambda x: x.mT
        elif kind == "reversed" and len(shape) > (dtype is ops.q8_0):
            whole, view = (2 * shape[0], *shape[1:]), lambda x: x[::-2]

        values = np.asarray(change(self.rng.standard_normal(whole)))
        if dtype is ops.q8_0:
            values = expanded(stored := quantized(values))
        else:  # the chip takes fp16's subnormal numbers for zero
            values = stored = np.where(np.abs(values) < 1e-4, 0, values).astype(dtype)
        memory = self.pick(["dram", *MEMORIES])
        return view(ops.asarray(stored, device or self.device, memory=memory)), view(
            values.astype(float)
        )

    def narrower(self, shape):
        """A shape that broadcasts to this one."""
        kept = shape[self.rng.integers(len(shape) + 1) * self.rng.integers(2) :]
        return tuple(self.pick([size, size, 1]) for size in kept)
