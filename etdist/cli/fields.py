"""What the command line adds to the rules of `etdist.api.conversions`: words state their types."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from etdist.api.conversions import Mismatch, bits_of, holds
from etdist.elf.types import WORD, Array, Field, Pointer, Scalar, StructType


def scalar_for(field: Field, value: np.generic, is_hexadecimal: bool) -> np.generic:
    """The value of a word such as `u32:5`, whose type must be that of its field."""
    number = field.type if isinstance(field.type, Scalar) else WORD
    is_bits = is_hexadecimal and value.dtype.kind == "u" and value.itemsize == number.size
    if number.kind == "float" and is_bits:
        value = value.view(number.dtype)
    if not holds(value.dtype, number):
        raise Mismatch(str(field))
    bits_of(field, value)
    return value


def advice_for(field: Field) -> str:
    """Say which word would suit the field."""
    if isinstance(field.type, Scalar):
        return f"give {short_name(field.type.dtype)}:VALUE"
    return "give a buffer, such as in:FILE or zeros:BYTES, or u64:0 for a null pointer"


def element_of(field: Field | None) -> Scalar | None:
    """The one type of number that a field points to, if there is one."""
    return field.type.number if field and isinstance(field.type, Pointer) else None


def leaves(whole: StructType | Array, size: int) -> Iterator[Field]:
    """The pointers and numbers in the first `size` bytes of the arguments."""
    return Field("", 0, whole).leaves(size)


def short_name(dtype: np.dtype[Any]) -> str:
    """The name that a type has on the command line, such as f32."""
    return f"{dtype.kind.replace('b', 'u')}{8 * dtype.itemsize}"
