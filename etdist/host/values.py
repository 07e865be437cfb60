"""Checks of the values that users and their files hand over."""

import numbers
import reprlib
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.errors import InputError

MOST_WORD = (1 << 63) - 1


def whole_number(name: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) <= most:
        shown = reprlib.repr(value)
        raise InputError(f"{name} must be a whole number from {least} to {most}, not {shown}")
    return int(value)


def check_seconds(name: str, value: object) -> None:
    if value is not None and not (isinstance(value, numbers.Real) and float(value) > 0):
        raise InputError(f"{name} must be a positive number of seconds, not {value!r}")


def view_as(raw: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    try:
        return raw.view(dtype)
    except (TypeError, ValueError):
        raise InputError(f"{raw.nbytes} bytes cannot be read as {dtype!r}") from None


def as_bytes(name: str, data: Any) -> NDArray[np.uint8]:
    if isinstance(data, np.ndarray | np.generic):
        if data.dtype.hasobject:
            raise InputError(f"{name} holds Python objects, not numbers")
        little_endian = data.dtype if data.dtype.isnative else data.dtype.newbyteorder("<")
        return np.ascontiguousarray(data, little_endian).reshape(-1).view(np.uint8)
    try:
        return np.frombuffer(memoryview(data).tobytes(), np.uint8)
    except TypeError:
        raise InputError(
            f"{name} must be a NumPy array, bytes or a ctypes.Structure, not {type(data).__name__}"
        ) from None


def as_dtype(dtype: DTypeLike) -> np.dtype[Any]:
    """Check a dtype, and make it little-endian, as the device is."""
    try:
        given = np.dtype(dtype)
    except (TypeError, ValueError):
        raise InputError(f"{dtype!r} is not a NumPy dtype") from None
    if given.hasobject or not given.itemsize or given.shape:
        raise InputError(f"a buffer cannot hold items of {given}")
    return given if given.isnative else given.newbyteorder("<")


def as_shape(shape: Any, *, has_dtype: bool) -> tuple[int, ...]:
    is_listed = isinstance(shape, tuple | list)
    if is_listed and not has_dtype:
        raise InputError(f"a buffer of shape {tuple(shape)} needs a dtype")
    sizes = shape if is_listed else [shape]
    if not all(isinstance(size, numbers.Integral) and int(size) >= 0 for size in sizes):
        what = (
            "a shape must be whole numbers"
            if has_dtype
            else "a size must be a whole number of bytes"
        )
        raise InputError(f"{what}, 0 or more, not {reprlib.repr(shape)}")
    return tuple(map(int, sizes))


def bits_of(mask: int) -> list[int]:
    """The numbers of the bits that are set."""
    return [number for number in range(mask.bit_length()) if mask >> number & 1]
