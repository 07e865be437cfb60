"""Ways to put an array on a card."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist.api.device import Device
from etdist.errors import InputError
from etdist.host.values import as_shape
from etdist.ops import transfers
from etdist.ops.array import Array
from etdist.ops.card import Card
from etdist.ops.dtypes import BLOCK, BY_NAME, DType, as_dtype, float32, int32, q8_0
from etdist.ops.storage import Memory, Storage
from etdist.ops.strided import require_arrays

Sizes = int | Sequence[int]


def asarray(
    obj: Any,
    /,
    device: Device | None = None,
    *,
    dtype: Any = None,
    memory: Memory | None = None,
    copy: bool | None = None,
) -> Array:
    """An array on a card, from NumPy, DLPack, lists of numbers, or another such array."""
    dtype = None if dtype is None else as_dtype(dtype)
    if isinstance(obj, Array):
        x = obj if device is None else obj.to_device(device)
    else:
        values = host_values(obj, dtype)
        shape = values.shape
        if values.dtype == q8_0:
            shape = (*shape[:-1], BLOCK * shape[-1])
        x = Array(Storage(Card.of(device), shape, as_dtype(values.dtype)))
        transfers.upload(x, values)
    is_same = (dtype is None or dtype is x.dtype) and memory in (None, x.memory)
    if not is_same or (copy and x is obj):
        x = x.copied(dtype, memory or "dram")
    if copy is False and x is not obj:
        raise InputError("asarray: copy is False, but this needs a copy")
    return x


def from_dlpack(x: Any, /, device: Device | None = None, **options: Any) -> Array:
    """As `asarray`, of a tensor in the host's memory."""
    return asarray(_from_dlpack(x), device, **options)


def empty(shape: Sizes, device: Device, *, dtype: Any = float32, memory: Memory = "dram") -> Array:
    """An array with any contents, such as for a kernel to fill."""
    sizes = as_shape(shape, has_dtype=True)
    return Array(Storage(Card.of(device), sizes, as_dtype(dtype), memory))


def full(shape: Sizes, fill_value: float, device: Device, **options: Any) -> Array:
    if not isinstance(fill_value, numbers.Real):
        raise InputError(f"full takes a number to fill with, not {type(fill_value).__name__}")
    x = empty(shape, device, **options)
    x.assign(float(fill_value))
    return x


def zeros(shape: Sizes, device: Device, **options: Any) -> Array:
    return full(shape, 0, device, **options)


def ones(shape: Sizes, device: Device, **options: Any) -> Array:
    return full(shape, 1, device, **options)


def empty_like(x: Array, /, **options: Any) -> Array:
    require_arrays("empty_like", x)
    return empty(x.shape, **{"device": x.device, "dtype": x.dtype, **options})


def zeros_like(x: Array, /, **options: Any) -> Array:
    like = empty_like(x, **options)
    like.assign(0)
    return like


def host_values(obj: Any, dtype: DType | None) -> NDArray[Any]:
    """The numbers in a type that a card holds. Floats that are to be Q8_0 stay floats here."""
    has_type = hasattr(obj, "dtype") or hasattr(obj, "__dlpack__")
    if hasattr(obj, "__dlpack__") and not isinstance(obj, np.ndarray):
        obj = _from_dlpack(obj)
    try:
        values = np.asarray(obj)
    except ValueError as error:
        raise InputError(f"this is no array: {error}") from None
    if values.dtype == q8_0 and values.ndim:
        return values
    if not np.can_cast(values.dtype, np.float64, "same_kind"):
        raise InputError(f"an array on a card holds real numbers, not {values.dtype}")
    if dtype is None and values.dtype.kind in "iu":
        dtype = int32
    elif dtype is None and has_type:
        dtype = values.dtype.newbyteorder("=")
        if dtype not in BY_NAME.values():
            raise InputError(f"a card has no {dtype}; give a dtype, such as ops.float32")
    if dtype is int32 and values.size and not -(2**31) <= values.min() <= values.max() < 2**31:
        raise InputError("these numbers do not all fit in int32")
    return values.astype(float32 if dtype is None or dtype is q8_0 else dtype, copy=False)


def _from_dlpack(tensor: Any) -> NDArray[Any]:
    try:
        return np.from_dlpack(tensor)
    except (AttributeError, BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"cannot read this {type(tensor).__name__} by DLPack: {error}") from None
