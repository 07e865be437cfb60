"""Shapes and strides: where the elements of a view lie in the array that it shows."""

import math
import operator
import reprlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from etdist.errors import InputError

Shape = tuple[int, ...]


class OutOfRange(InputError, IndexError):
    """An index lies outside its axis."""


class Layout(NamedTuple):
    """Strides and the offset count elements."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_dense(self) -> bool:
        """Whether the elements lie side by side, in C order."""
        return self.size <= 1 or runs(self.shape, self.strides) == ((self.size, 1),)

    def permuted(self, axes: Sequence[int]) -> "Layout":
        shape, strides = zip(*[(self.shape[a], self.strides[a]) for a in axes], (0, 0), strict=True)
        return Layout(shape[:-1], strides[:-1], self.offset)

    def broadcast(self, shape: Shape) -> "Layout":
        added = len(shape) - len(self.shape)
        pairs = zip(self.shape, shape[max(added, 0) :], strict=False)
        if added < 0 or any(old not in (1, new) for old, new in pairs):
            raise InputError(f"an array of shape {self.shape} cannot be broadcast to {shape}")
        kept = [step * (old != 1) for old, step in zip(self.shape, self.strides, strict=True)]
        return Layout(shape, (*[0] * added, *kept), self.offset)

    def reshaped(self, shape: Shape) -> "Layout | None":
        """The same elements in another shape, or None if no strides give that."""
        if self.is_dense:
            return dense(shape)._replace(offset=self.offset)
        left, strides = list(runs(self.shape, self.strides))[::-1], []
        count, stride = 1, 1
        for size in reversed(shape):
            if count == 1 and left:
                count, stride = left.pop()
            if count % size:
                return None
            strides.append(stride)
            count, stride = count // size, stride * size
        return Layout(shape, tuple(reversed(strides)), self.offset)

    def indexed(self, key: Any) -> "Layout":
        """As NumPy's basic indexing: by integers, slices, None and an ellipsis."""
        axes = iter(zip(self.shape, self.strides, strict=True))
        shape, strides, offset = [], [], self.offset
        for item in self._for_each_axis(key):
            size, stride = (1, 0) if item is None else next(axes)
            try:
                picked = range(size)[slice(None) if item is None else item]
            except IndexError:
                raise OutOfRange(f"index {item} is out of range for an axis of {size}") from None
            except (TypeError, ValueError):
                raise _bad_index(item) from None
            if isinstance(picked, int):
                offset += picked * stride
            else:
                shape.append(len(picked))
                strides.append(picked.step * stride if len(picked) > 1 else stride)
                offset += picked.start * stride if picked else 0
        return Layout(tuple(shape), tuple(strides), offset)

    def _for_each_axis(self, key: Any) -> list[Any]:
        items = list(key) if isinstance(key, tuple) else [key]
        if any(isinstance(item, bool) for item in items):
            raise _bad_index(key)
        rest = len(self.shape) - sum(item is not None and item is not ... for item in items)
        if rest < 0:
            raise OutOfRange(f"too many indices for an array of shape {self.shape}")
        at = next((i for i, item in enumerate(items) if item is ...), len(items))
        return [*items[:at], *[slice(None)] * rest, *items[at + 1 :]]


@lru_cache(maxsize=1024)
def dense(shape: Shape) -> Layout:
    return Layout(shape, tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape))))


@lru_cache(maxsize=1024)
def runs(shape: Shape, strides: Shape) -> tuple[tuple[int, int], ...]:
    """The fewest pairs of a count and a stride that visit the same elements, innermost first."""
    found: list[tuple[int, int]] = []
    for count, stride in zip(reversed(shape), reversed(strides), strict=True):
        if found and stride == found[-1][0] * found[-1][1]:
            found[-1] = found[-1][0] * count, found[-1][1]
        elif count != 1:
            found.append((count, stride))
    return tuple(found)


def divide_up(count: int, each: int) -> int:
    return -(count // -each)


def common_shape(operator: str, *shapes: Shape) -> Shape:
    if len(set(shapes)) == 1:
        return shapes[0]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        listed = " and ".join(map(str, shapes))
        raise InputError(f"{operator}: the shapes {listed} do not broadcast together") from None


def as_integers(what: str, given: Any) -> Shape:
    try:
        return tuple(map(operator.index, given if isinstance(given, tuple | list) else [given]))
    except TypeError:
        raise InputError(f"{what} must be whole numbers, not {reprlib.repr(given)}") from None


def as_axes(given: Any, shape: Shape) -> Shape:
    """One axis or several, each counted from 0."""
    axes, ndim = as_integers("axes", given), len(shape)
    if not all(-ndim <= axis < ndim for axis in axes):
        raise InputError(f"an array of shape {shape} has no axis {given}")
    if len({axis % ndim for axis in axes}) < len(axes):
        raise InputError(f"the axes {given} name one axis twice")
    return tuple(axis % ndim for axis in axes)


def as_axis(given: Any, shape: Shape) -> int:
    if isinstance(given, tuple | list):
        raise InputError(f"give one axis, not {given}")
    return as_axes(given, shape)[0]


def _bad_index(item: object) -> InputError:
    return InputError(
        "an index is made of integers, slices, None and ..., or is one array of integers, "
        f"not {reprlib.repr(item)}"
    )
