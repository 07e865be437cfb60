"""The values that each kind of field takes, and the bits that they become."""

from __future__ import annotations

import numbers
import reprlib
import struct
from typing import Any

import numpy as np

from etdist.elf.types import Enum, Field, Pointer, Scalar, StructType
from etdist.errors import InputError

_LOWEST_ADDRESS = 1 << 31  # of memory that a kernel may use
_FLOATS = {2: struct.Struct("<e"), 4: struct.Struct("<f"), 8: struct.Struct("<d")}


class Mismatch(InputError):
    """A value does not suit its field. The command line gives `advice` in its own terms."""

    def __init__(self, complaint: str, advice: str = "") -> None:
        super().__init__(f"{complaint}; {advice}" if advice else complaint)
        self.complaint = complaint


def bits_of(field: Field, value: Any) -> int:
    """The bits that a number, an enum's name or None has in a field, as an unsigned integer."""
    kind = field.type
    if not isinstance(kind, Scalar):
        return _address(field, value)
    if kind.kind == "float":
        return _float_bits(field, value)
    if isinstance(value, np.float16) and kind.size == 2:
        return int(value.view(np.uint16))
    if isinstance(value, str) and isinstance(kind, Enum):
        if value not in kind.values:
            raise InputError(f"{field}, which has no {value!r}; it has {', '.join(kind.values)}")
        return kind.values[value] % (1 << _width(field))
    if not isinstance(value, int | np.integer | np.bool_):
        raise _mismatch(field, value, "give an integer")
    if _is_slot(field) and kind.size == 8:
        return _in_range(field, int(value), -(1 << 63), 1 << 64)
    count = 2 if kind.kind == "bool" else 1 << _width(field)
    least = -count // 2 if kind.kind == "signed" else 0
    return _in_range(field, int(value), least, least + count)


def check_memory(field: Field, dtype: np.dtype[Any] | None) -> None:
    """Refuse a buffer or array of this type, unless the field can point to it. None is bytes."""
    kind = field.type
    if not isinstance(kind, Pointer):
        # Hosts often pass a device's address as an integer.
        if not isinstance(kind, Scalar) or kind.kind == "float" or _width(field) != 64:
            raise Mismatch(f"{field}, but this is a buffer", "give a number")
    elif dtype is None:
        return
    elif (
        dtype.names and isinstance(kind.element, StructType) and not _is_whole(kind.element, dtype)
    ):
        raise InputError(
            f"{field}, to {kind.element.size} bytes each, but these records have "
            f"{dtype.itemsize}; C pads its fields as a dtype with align=True does"
        )
    elif (number := kind.number) and not (_takes_any(field, number, dtype) or holds(dtype, number)):
        raise Mismatch(
            f"{field}, but this is {dtype}",
            f"make it {number.dtype}, with astype, or with view to keep its bits",
        )


def holds(dtype: np.dtype[Any], number: Scalar) -> bool:
    """Whether an array of this type holds such numbers. Their sign may differ."""
    if dtype.names:
        return all(holds(dtype[name].base, number) for name in dtype.names)
    if dtype.kind == "c":
        return number.kind == "float" and 2 * number.size == dtype.itemsize
    # C has no standard half, so kernels keep its bits in integers.
    is_float = dtype.kind == "f" and (dtype.itemsize > 2 or number.kind == "float")
    is_number = dtype.kind in "biufV"
    return is_number and dtype.itemsize == number.size and is_float == (number.kind == "float")


def _takes_any(field: Field, number: Scalar, dtype: np.dtype[Any]) -> bool:
    """Whether kernels use such a pointer for data of other types, and cast it."""
    if number.is_plain_char:
        return True
    if number.size == 1:
        # NumPy's default types, of 64 bits, come by accident.
        return bool(dtype.names) or (number.kind == "unsigned" and dtype.itemsize != 8)
    return _is_slot(field) and number.size == 8 and number.kind != "float"


def _is_whole(record: StructType, dtype: np.dtype[Any]) -> bool:
    is_header = not record.size or any(part.is_open for part in record.fields)
    return is_header or dtype.itemsize % record.size == 0


def _is_slot(field: Field) -> bool:
    """A kernel that takes an array, such as `uint64_t **args`, keeps anything in its slots."""
    return field.name.startswith("[")


def _width(field: Field) -> int:
    return len(field.bits) if field.bits else 8 * field.type.size


def _address(field: Field, value: Any) -> int:
    if value is None:
        return 0
    is_integer = isinstance(value, int | np.integer) and not isinstance(value, bool)
    if is_integer and _is_slot(field):
        return _in_range(field, int(value), -(1 << 63), 1 << 64)
    if is_integer and (value == 0 or _LOWEST_ADDRESS <= int(value) < 1 << 64):
        return int(value)
    raise _mismatch(field, value, "give a buffer, a NumPy array, a device address or None")


def _float_bits(field: Field, value: Any) -> int:
    size = field.type.size
    if isinstance(value, np.floating) and value.itemsize == size:
        return int.from_bytes(value.tobytes(), "little")  # a NaN keeps its payload
    if not isinstance(value, float | int | numbers.Real):
        raise _mismatch(field, value, "give a number")
    try:
        return int.from_bytes(_FLOATS[size].pack(float(value)), "little")
    except OverflowError:
        raise InputError(f"{field}, and {reprlib.repr(value)} is out of its range") from None


def _in_range(field: Field, value: int, least: int, limit: int) -> int:
    if not least <= value < limit:
        raise InputError(
            f"{field}, and {reprlib.repr(value)} is out of its range; "
            f"it holds {least} to {limit - 1}"
        )
    return value % (1 << _width(field))


def _mismatch(field: Field, value: object, advice: str) -> Mismatch:
    return Mismatch(f"{field}, but this is {reprlib.repr(value)}", advice)
