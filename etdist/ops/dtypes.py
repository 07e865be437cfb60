"""The types of element that an array on a card can have."""

import numbers
from typing import Any

import numpy as np

from etdist.errors import InputError

DType = np.dtype[Any]

BLOCK = 32
float32: DType = np.dtype(np.float32)
float16: DType = np.dtype(np.float16)
int32: DType = np.dtype(np.int32)
q8_0: DType = np.dtype([("scale", np.float16), ("weights", np.int8, BLOCK)])
"""ggml's Q8_0: each 32 numbers along the last axis are bytes that share a scale."""

BY_NAME = {"float32": float32, "float16": float16, "q8_0": q8_0, "int32": int32}


def as_dtype(given: Any) -> DType:
    try:
        dtype = BY_NAME.get(given.lower(), given) if isinstance(given, str) else given
        return next(known for known in BY_NAME.values() if known == np.dtype(dtype))
    except (TypeError, ValueError, StopIteration):
        shown = getattr(given, "__name__", given)
        raise InputError(f"an array on a card holds {', '.join(BY_NAME)}, not {shown}") from None


def as_float(name: str, given: Any) -> float:
    if not isinstance(given, numbers.Real) or not abs(float(given)) <= np.finfo(np.float32).max:
        raise InputError(f"{name} must be a number in the range of float32, not {given!r}")
    return float(given)


def name_of(dtype: DType) -> str:
    return "q8_0" if dtype is q8_0 else dtype.name


def bytes_of(dtype: DType, elements: int) -> int:
    return (elements // BLOCK if dtype is q8_0 else elements) * dtype.itemsize


def result_type(operator: str, *dtypes: DType) -> DType:
    """The type of an operator's result. All arithmetic is done in fp32."""
    if any(dtype is int32 for dtype in dtypes):
        raise InputError(f"{operator} takes floats, not int32; convert the array with astype")
    return float16 if all(dtype is float16 for dtype in dtypes) else float32
