"""Sums and extremes, over all axes or some. They give the same bits on every mask."""

import math
from collections.abc import Sequence
from enum import IntEnum

from etdist.errors import InputError
from etdist.ops.dtypes import float32, int32, result_type
from etdist.ops.layout import as_axes, as_axis, divide_up
from etdist.ops.strided import SPAN, A, require_arrays, run

Axes = int | Sequence[int] | None

LONG = 1024  # a longer row is cut into pieces, unless there are so many rows
COLUMNS_EACH = 32  # whole cache lines, and whole blocks


class _Fold(IntEnum):
    """As in kernels/reduction.c."""

    SUM = 0
    MAX = 1
    MIN = 2


def sum(x: A, /, *, axis: Axes = None, keepdims: bool = False) -> A:
    return _reduce("sum", _Fold.SUM, x, axis, keepdims)


def mean(x: A, /, *, axis: Axes = None, keepdims: bool = False) -> A:
    return _reduce("mean", _Fold.SUM, x, axis, keepdims)


def max(x: A, /, *, axis: Axes = None, keepdims: bool = False) -> A:
    return _reduce("max", _Fold.MAX, x, axis, keepdims)


def min(x: A, /, *, axis: Axes = None, keepdims: bool = False) -> A:
    return _reduce("min", _Fold.MIN, x, axis, keepdims)


def argmax(x: A, /, *, axis: int | None = None, keepdims: bool = False) -> A:
    """The position of the first maximum, as int32."""
    return _reduce("argmax", _Fold.MAX, x, axis, keepdims)


def argmin(x: A, /, *, axis: int | None = None, keepdims: bool = False) -> A:
    """The position of the first minimum, as int32."""
    return _reduce("argmin", _Fold.MIN, x, axis, keepdims)


def _reduce(name: str, fold: _Fold, x: A, axis: Axes, keepdims: bool) -> A:
    require_arrays(name, x)
    dtype, finds = result_type(name, x.dtype), name.startswith("arg")
    axes = range(x.ndim) if axis is None else sorted(as_axes(axis, x.shape))
    if finds and axis is not None:
        as_axis(axis, x.shape)
    kept = tuple(size for each, size in enumerate(x.shape) if each not in axes)
    length = math.prod(x.shape[each] for each in axes)
    if not length and name != "sum":
        raise InputError(f"{name} needs at least one element, but the shape is {x.shape}")

    out = x.new(kept, int32 if finds else dtype)
    if x.size:
        rows = x.with_last(*axes)
        rows = rows if rows.layout.reshaped((*kept, length)) else rows.copied(dtype)
        _fold_rows(fold, rows.reshaped((*kept, length)), out, length if name == "mean" else 1)
    else:
        out.assign(0)
    ones = tuple(1 if each in axes else size for each, size in enumerate(x.shape))
    return out.reshaped(ones) if keepdims else out


def _fold_rows(fold: _Fold, x: A, out: A, divisor: int, origins: A | None = None) -> None:
    """Give `out` one result for each row of x: its position if `out` is int32."""
    rows, length, finds = out.size, x.shape[-1], out.dtype is int32
    if length > LONG and rows < LONG:
        span = divide_up(length, LONG * SPAN) * SPAN
        values = x.new((rows, divide_up(length, span)), float32)
        positions = x.new(values.shape, int32) if finds else None
        operands = [values, positions, x, None]
        run("reduction", values.size, operands, "5If", rows, length, span, 0, fold, 1)
        _fold_rows(fold, values, out, divisor, positions)
        return

    if x.ndim > 1 and x.layout.strides[-2] == 1 and x.layout.strides[-1] != 1:
        # Neighbouring results come from neighbouring elements, so each lane can take one.
        x, columns, span, depth = x.with_last(x.ndim - 2), x.shape[-2], COLUMNS_EACH, length
        rows //= columns
    else:
        out, columns, span, depth = out.reshaped((rows, 1)), length, length, 0
    operands = [None if finds else out, out if finds else None, x, origins]
    items = rows * divide_up(columns, span)
    run("reduction", items, operands, "5If", rows, columns, span, depth, fold, divisor)
