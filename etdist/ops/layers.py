"""Operators of neural networks that work on each row by itself."""

import math
from enum import IntEnum

from etdist.errors import InputError
from etdist.host.values import whole_number
from etdist.ops.dtypes import as_float, q8_0, result_type
from etdist.ops.layout import as_axis, divide_up
from etdist.ops.strided import A, require_arrays, run

PAIRS_EACH = 16  # as in kernels/rope.c
LAST_POSITION = 1 << 24  # that fp32 can count to


class _Norm(IntEnum):
    """As in kernels/normalize.c."""

    SOFTMAX = 0
    RMS_NORM = 1
    LAYER_NORM = 2


def softmax(x: A, /, *, axis: int = -1) -> A:
    return _normalize(_Norm.SOFTMAX, x, axis)


def rms_norm(x: A, /, weight: A | None = None, *, eps: float = 1e-5) -> A:
    """`x / sqrt(mean(x * x) + eps) * weight`, over the last axis."""
    return _normalize(_Norm.RMS_NORM, x, -1, weight, None, eps)


def layer_norm(x: A, /, weight: A | None = None, bias: A | None = None, *, eps: float = 1e-5) -> A:
    """`rms_norm(x - mean(x), weight) + bias`, over the last axis."""
    return _normalize(_Norm.LAYER_NORM, x, -1, weight, bias, eps)


def rope(x: A, /, position: int = 0, *, base: float = 10_000, interleaved: bool = False) -> A:
    """The rotary embedding of `[..., tokens, size]`, whose first token is at `position`.

    Element i turns with element i + size / 2, as in Hugging Face's models, or if `interleaved`
    with its neighbour, as in GGUF files.
    """
    require_arrays("rope", x)
    if x.ndim < 2 or x.shape[-1] % 2:
        raise InputError(f"rope takes [..., tokens, size] with an even size, not {x.shape}")
    if as_float("base", base) <= 0:
        raise InputError(f"rope's base must be a positive number, not {base!r}")
    position = whole_number("position", position, 0, LAST_POSITION)
    out = x.new(x.shape, result_type("rope", x.dtype))
    x = x.copied(out.dtype) if x.dtype is q8_0 else x  # a hart's pairs are less than a block
    rows, tokens, pairs = math.prod(x.shape[:-1]), x.shape[-2], x.shape[-1] // 2
    halves = [slice(0, pairs), slice(pairs, None)]
    if interleaved:
        halves = [slice(0, None, 2), slice(1, None, 2)]
    operands = [each.sliced((..., half)) for each in (out, x) for half in halves]
    run(
        "rope",
        rows * divide_up(pairs, PAIRS_EACH),
        operands,
        "4If",
        rows,
        pairs,
        tokens,
        position,
        base,
    )
    return out


def _normalize(
    norm: _Norm, x: A, axis: int, weight: A | None = None, bias: A | None = None, eps: float = 0
) -> A:
    name, given = norm.name.lower(), [each for each in (weight, bias) if each is not None]
    require_arrays(name, x, *given)
    axis, eps = as_axis(axis, x.shape), as_float("eps", eps)
    columns = x.shape[axis]
    for each in given:
        if each.shape != (columns,):
            raise InputError(f"{name}: a weight or bias must be ({columns},), not {each.shape}")
    out = x.new(x.shape, result_type(name, x.dtype, *(each.dtype for each in given)))
    rows = out.size // (columns or 1)
    run(
        "normalize",
        rows,
        [out.with_last(axis), x.with_last(axis), weight, bias],
        "3If",
        rows,
        columns,
        norm,
        eps,
    )
    return out
