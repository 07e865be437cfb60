"""Packs the arguments of a launch into the kernel's own struct."""

from __future__ import annotations

import ctypes
import reprlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.api.buffers import Buffer, DeviceArray, DevicePointer
from etdist.api.conversions import bits_of, check_memory
from etdist.api.initializers import RAW, match, require_every_field
from etdist.elf import Elf
from etdist.elf.types import Array, Field, Kind, Opaque, Pointer, Scalar, StructType, Type
from etdist.errors import InputError
from etdist.host.values import as_bytes

_ANY_POINTER = Pointer("void *", Opaque("void"))
_BYTE = Scalar("uint8_t", 1, "unsigned")
_KINDS: dict[str, Kind] = {"i": "signed", "u": "unsigned", "f": "float", "b": "bool"}


class ArrayArgument(NamedTuple):
    """A host array to upload for one launch. Its address belongs at `offset` in the struct."""

    offset: int
    array: NDArray[Any]
    name: str


class Packed(NamedTuple):
    """The argument struct, and the memory that it points to."""

    data: bytes
    buffers: list[Buffer]
    arrays: list[ArrayArgument]
    pointers: Sequence[DevicePointer] = ()


def pack(args: object, elf: Elf) -> Packed:
    """Lay out a list or a dict as the kernel's struct. Bytes are only checked for their length."""
    whole = elf.arguments
    if not isinstance(args, list | tuple | Mapping):
        raw = _raw(args)
        if whole:
            require_every_field(whole, len(raw))
        return Packed(raw, [], [])

    whole = whole or Field("", 0, _type_from(args, "args", elf)[0])
    data, buffers, arrays = bytearray(whole.type.size), [], []
    pointers: list[DevicePointer] = []
    for field, value in match(whole, args, convert):
        if isinstance(value, Buffer):
            buffers.append(value)
            value = value.address
        elif isinstance(value, DevicePointer):
            buffers.append(value.buffer)
            pointers.append(value)
            value = value.address
        elif isinstance(value, ArrayArgument):
            arrays.append(value)
            value = 0
        _store(data, field, value)
    return Packed(bytes(data), buffers, arrays, pointers)


def convert(
    field: Field, item: Any
) -> tuple[Field, int | bytes | Buffer | DevicePointer | ArrayArgument]:
    """The field, and what it is to hold. Raises InputError if the item does not suit it."""
    if field.has_parts:
        return field, item
    if isinstance(item, int | float):
        return field, bits_of(field, item)
    if isinstance(item, DeviceArray):
        item = item.pointer()
    if isinstance(item, Buffer | DevicePointer):
        check_memory(field, item.dtype)
        return field, item
    if isinstance(item, ctypes._SimpleCData):
        item = item.value
    elif isinstance(item, np.ndarray):
        if item.ndim or isinstance(field.type, Pointer):
            return field, _array_argument(field, item, item.dtype)
        item = item[()]
    elif isinstance(item, RAW) and isinstance(field.type, Pointer):
        return field, _array_argument(field, _bytes_in_place(item), None)
    return field, bits_of(field, item)


def _raw(args: object) -> bytes:
    try:
        return as_bytes("args", args).tobytes()
    except InputError:
        raise InputError(
            f"args must be a list, a dict, or the struct's bytes, not {reprlib.repr(args)}"
        ) from None


def _bytes_in_place(item: Any) -> NDArray[np.uint8]:
    view = memoryview(item)
    return np.frombuffer(view if view.c_contiguous else view.tobytes(), np.uint8)


def _array_argument(
    field: Field, array: NDArray[Any], dtype: np.dtype[Any] | None
) -> ArrayArgument:
    if array.dtype.hasobject:
        raise InputError(f"{field}, but this array holds Python objects, not numbers")
    check_memory(field, dtype)
    name = f"args{field.name}" if field.name.startswith("[") else field.name
    return ArrayArgument(field.offset, array, name)


def _store(data: bytearray, field: Field, value: int | bytes) -> None:
    start = field.offset
    if isinstance(value, int):
        if field.bits:  # it may share a byte with its neighbours
            value = value << field.bits.start | int.from_bytes(data[start : field.end], "little")
        value = value.to_bytes(field.end - start, "little")
    if start > len(data):  # an open array makes the struct grow
        data += bytes(start - len(data))
    data[start : start + len(value)] = value


def _type_from(item: Any, name: str, elf: Elf) -> tuple[Type, int]:
    """For an ELF with no types: the type that C would give this item, and its alignment."""
    if isinstance(item, list | tuple):
        return _struct_from(item, name, elf)
    if item is None or isinstance(item, Buffer | DeviceArray | DevicePointer | np.ndarray):
        return _ANY_POINTER, _ANY_POINTER.size
    if isinstance(item, np.generic) and item.dtype.kind in _KINDS and item.itemsize <= 8:
        return Scalar(item.dtype.name, item.itemsize, _KINDS[item.dtype.kind]), item.itemsize
    if isinstance(item, np.void | np.complexfloating | ctypes.Structure | ctypes.Union):
        dtype = item.dtype if isinstance(item, np.generic) else np.dtype(type(item))
        part = _type_from(item.real, name, elf)[0] if dtype.kind == "c" else _BYTE
        return Array(str(dtype), part, dtype.itemsize // part.size), dtype.alignment
    advice = (
        "give a list, in the order of the struct"
        if isinstance(item, Mapping)
        else "give a NumPy scalar, such as np.uint32(5)"
    )
    raise InputError(
        f"{name} is {reprlib.repr(item)}, but {elf.name} does not tell the types of its "
        f"arguments; {advice}, or build it with etdist cc or with -g"
    )


def _struct_from(items: Sequence[Any], name: str, elf: Elf) -> tuple[StructType, int]:
    struct, widest = StructType(name, 0), 1
    for index, item in enumerate(items):
        kind, alignment = _type_from(item, f"{name}[{index}]", elf)
        offset = struct.size + -struct.size % alignment
        struct.fields.append(Field(f"[{index}]", offset, kind))
        struct.size, widest = offset + kind.size, max(widest, alignment)
    struct.size += -struct.size % widest
    return struct, widest
