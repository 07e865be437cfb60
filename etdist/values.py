"""Checks of the values that users and their files hand over."""

import numbers
import reprlib
from typing import Any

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
