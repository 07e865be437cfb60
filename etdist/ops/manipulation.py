"""Operators that arrange elements, and compute nothing. Most give views, as NumPy's do."""

import math
from collections.abc import Sequence
from typing import Any

from etdist.errors import InputError
from etdist.host.values import as_shape
from etdist.ops.dtypes import as_dtype, float32, int32, name_of, q8_0
from etdist.ops.layout import OutOfRange, as_axes, as_axis, as_integers, divide_up
from etdist.ops.strided import SPAN, A, require_arrays, run


def astype(x: A, dtype: Any, /, *, copy: bool = True) -> A:
    require_arrays("astype", x)
    return x.copied(as_dtype(dtype)) if copy or as_dtype(dtype) is not x.dtype else x


def reshape(x: A, /, shape: int | Sequence[int]) -> A:
    """A view, or a copy if no view has that shape. One size may be -1."""
    require_arrays("reshape", x)
    sizes = as_integers("a shape", shape)
    if sizes.count(-1) == 1 and (others := -math.prod(sizes)):
        sizes = tuple(x.size // others if size == -1 else size for size in sizes)
    if math.prod(sizes) != x.size or any(size < 0 for size in sizes):
        raise InputError(f"an array of shape {x.shape} cannot be reshaped to {shape}")
    return x.reshaped(sizes)


def permute_dims(x: A, /, axes: Sequence[int]) -> A:
    require_arrays("permute_dims", x)
    if len(order := as_axes(axes, x.shape)) != x.ndim:
        raise InputError(f"permute_dims needs all {x.ndim} axes, not {axes}")
    return x.view(x.layout.permuted(order))


def matrix_transpose(x: A, /) -> A:
    """Swap the last two axes."""
    require_arrays("matrix_transpose", x)
    if x.ndim < 2:
        raise InputError(f"an array of shape {x.shape} has no two axes to swap")
    return x.with_last(x.ndim - 2)


def broadcast_to(x: A, /, shape: Sequence[int]) -> A:
    require_arrays("broadcast_to", x)
    return x.broadcast(as_shape(shape, has_dtype=True))


def expand_dims(x: A, /, axis: int = 0) -> A:
    require_arrays("expand_dims", x)
    return x.sliced((*[slice(None)] * as_axis(axis, (*x.shape, 1)), None))


def squeeze(x: A, /, axis: int | Sequence[int]) -> A:
    require_arrays("squeeze", x)
    axes = as_axes(axis, x.shape)
    if any(x.shape[each] != 1 for each in axes):
        raise InputError(f"axis {axis} of shape {x.shape} is not of size 1")
    return x.sliced(tuple(0 if each in axes else slice(None) for each in range(x.ndim)))


def concat(arrays: Sequence[A], /, *, axis: int = 0) -> A:
    out, places = room_to_join("concat", arrays, axis)
    for place, part in zip(places, arrays, strict=True):
        place.assign(part)
    return out


def stack(arrays: Sequence[A], /, *, axis: int = 0) -> A:
    return concat([expand_dims(each, axis) for each in arrays], axis=axis)


def room_to_join(
    operator: str, arrays: Sequence[A], axis: int, beside: A | None = None
) -> tuple[A, list[A]]:
    """An array that would hold these end to end, and the view of it that each would fill."""
    if not isinstance(arrays, list | tuple) or not arrays:
        raise InputError(f"{operator} takes a list of one array or more")
    require_arrays(operator, *arrays)
    first = arrays[0]
    axis = as_axis(axis, first.shape)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    for each in arrays:
        if each.ndim != first.ndim or (each.shape[:axis], each.shape[axis + 1 :]) != (
            before,
            after,
        ):
            shapes = f"{first.shape} and {each.shape}"
            raise InputError(f"{operator}: the shapes {shapes} may differ only in axis {axis}")
        if each.dtype is not first.dtype:
            types = f"{name_of(first.dtype)} and {name_of(each.dtype)}"
            raise InputError(f"{operator} takes arrays of one type, not {types}")
    sizes = [each.shape[axis] for each in arrays]
    out = (first if beside is None else beside).new((*before, sum(sizes), *after), first.dtype)
    return out, split(out, sizes, axis)


def split(x: A, sizes: Sequence[int], axis: int) -> list[A]:
    """Views of these lengths along an axis."""
    views, start = [], 0
    for size in sizes:
        views.append(x.sliced((*[slice(None)] * axis, slice(start, start + size))))
        start += size
    return views


def take(x: A, indices: A, axis: int) -> A:
    """The entries of an axis at some indices, which are on the card. Q8_0 comes out as fp32."""
    if indices.dtype is not int32:
        raise InputError(f"indices must be int32, not {name_of(indices.dtype)}")
    before, entries, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if indices.size and not entries:
        raise OutOfRange("there is nothing to take from an empty axis")
    out = x.new((*before, *indices.shape, *after), float32 if x.dtype is q8_0 else x.dtype)
    if not out.size:
        return out
    others = [*range(axis), *range(axis + 1, x.ndim)]
    flat = out.reshaped((*before, indices.size, *after))
    target, table = flat.with_last(*others), x.with_last(*others)
    if not others:
        target, table = target.sliced((..., None)), table.sliced((..., None))
    rows, columns = math.prod(target.shape[:-1]), target.shape[-1]
    operands = [target, table, indices if indices.is_flat else indices.copied()]
    values = rows, columns, SPAN, rows // indices.size, entries
    as_bits = x.dtype.itemsize == 2
    run("take", rows * divide_up(columns, SPAN), operands, "5I", *values, as_bits=as_bits)
    return out
