"""The array that users hold, with Python's operators."""

import numbers
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.api.buffers import DeviceArray, DevicePointer
from etdist.api.device import Device
from etdist.errors import InputError
from etdist.ops import elementwise, manipulation, products, transfers
from etdist.ops.card import Card
from etdist.ops.dtypes import int32, name_of
from etdist.ops.layout import OutOfRange, as_axis
from etdist.ops.storage import Memory, Storage
from etdist.ops.strided import A, Strided, common_card, require_arrays


class Array(Strided, DeviceArray):
    """Numbers on a card. `ops.asarray` makes one, and `np.asarray` fetches it."""

    __slots__ = ()
    __array_ufunc__ = None  # or NumPy would download it, and compute on the host

    @property
    def device(self) -> Device:
        return self.card.device

    @property
    def memory(self) -> Memory:
        return self.storage.memory

    @property
    def T(self) -> Self:
        if self.ndim != 2:
            raise InputError(f"T is for two axes, not {self.shape}; use mT or ops.permute_dims")
        return self.mT

    @property
    def mT(self) -> Self:
        return manipulation.matrix_transpose(self)

    def reshape(self, *shape: Any) -> Self:
        return manipulation.reshape(self, shape[0] if len(shape) == 1 else shape)

    def astype(self, dtype: Any) -> Self:
        return manipulation.astype(self, dtype)

    def copy(self) -> Self:
        """A dense copy in DRAM."""
        return self.copied()

    def to_device(self, device: Device, /) -> Self:
        """Itself, or a copy on another card of the same Machine."""
        if (card := Card.of(device)) is self.card:
            return self
        moved = type(self)(Storage(card, self.shape, self.dtype))
        transfers.send([(moved, self)])
        return moved

    def pointer(self, *, waits: bool = True) -> DevicePointer:
        """For a launch outside the operators' stream, the array must be finished first."""
        if not (self.layout.is_dense and self.is_addressable):
            raise InputError(
                f"this view of shape {self.shape} has gaps or another order, which a kernel "
                "cannot know; pass its copy()"
            )
        if waits:
            self.card.wait()
        buffer = self.storage.buffer or self.card.anchor
        return DevicePointer(self.address, self.dtype, buffer, self.storage)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the array is on a card, so a NumPy array of it is always a copy")
        return np.asarray(transfers.download(self), dtype)

    def __repr__(self) -> str:
        return f"Array(shape={self.shape}, dtype={name_of(self.dtype)}, memory={self.memory!r})"

    def _item(self) -> Any:
        if self.size != 1:
            raise InputError(f"an array of shape {self.shape} is not one number")
        return transfers.download(self).item()

    def __float__(self) -> float:
        return float(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def __bool__(self) -> bool:
        return bool(self._item())

    def __eq__(self, other: object) -> bool:
        raise InputError("there are no arrays of bool on a card; compare np.asarray(x)")

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.sliced, range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        if isinstance(key, Array | list | np.ndarray):
            return _take(self, key, 0)
        return self.sliced(key)

    def __setitem__(self, key: Any, value: "Array | float") -> None:
        target = self.sliced(key)
        if not isinstance(value, numbers.Real):
            require_arrays("an assignment", value)
        if isinstance(value, Array):
            common_card("an assignment", [self, value])
            if value.storage is self.storage and value.layout == target.layout:
                return  # as at the end of x[key] += y
        sizes = zip(target.shape, target.layout.strides, strict=True)
        if target.size and any(size > 1 and not stride for size, stride in sizes):
            raise InputError("a broadcast view repeats its elements, so it cannot be written")
        target.assign(value)

    def __neg__(self) -> Self:
        return elementwise.negative(self)

    def __abs__(self) -> Self:
        return elementwise.abs(self)

    def __add__(self, other: Self | float) -> Self:
        return elementwise.add(self, other)

    def __sub__(self, other: Self | float) -> Self:
        return elementwise.subtract(self, other)

    def __mul__(self, other: Self | float) -> Self:
        return elementwise.multiply(self, other)

    def __truediv__(self, other: Self | float) -> Self:
        return elementwise.divide(self, other)

    def __pow__(self, other: Self | float) -> Self:
        return elementwise.pow(self, other)

    def __matmul__(self, other: Self) -> Self:
        return products.matmul(self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Self:
        return elementwise.subtract(other, self)

    def __rtruediv__(self, other: float) -> Self:
        return elementwise.divide(other, self)

    def __rpow__(self, other: float) -> Self:
        return elementwise.pow(other, self)

    def __rmatmul__(self, other: Self) -> Self:
        return products.matmul(other, self)

    def _becomes(self, result: Self) -> Self:
        self[...] = result
        return self

    def __iadd__(self, other: Self | float) -> Self:
        return self._becomes(self + other)

    def __isub__(self, other: Self | float) -> Self:
        return self._becomes(self - other)

    def __imul__(self, other: Self | float) -> Self:
        return self._becomes(self * other)

    def __itruediv__(self, other: Self | float) -> Self:
        return self._becomes(self / other)


def take(x: Array, indices: Any, /, *, axis: int | None = None) -> Array:
    """The entries of an axis at some indices, which may be on the card or on the host."""
    require_arrays("take", x)
    if axis is None and x.ndim != 1:
        raise InputError(f"take needs an axis for an array of shape {x.shape}")
    return _take(x, indices, axis or 0)


def _take(x: A, indices: Any, axis: int) -> A:
    axis = as_axis(axis, x.shape)
    if not isinstance(indices, Array):
        given, entries = np.asarray(indices), x.shape[axis]
        if given.size and given.dtype.kind not in "iu":
            raise InputError(f"indices must be integers, not {given.dtype}")
        if (outside := given[(given < -entries) | (given >= entries)]).size:
            raise OutOfRange(f"index {outside[0]} is out of range for an axis of {entries}")
        indices = x.new(given.shape, int32)
        transfers.upload(indices, given.astype(int32))
    return manipulation.take(x, indices, axis)


def embedding(table: Array, indices: Any, /) -> Array:
    """The rows of a table, such as one for each token."""
    return take(table, indices, axis=0)
