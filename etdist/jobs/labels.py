"""What a buffer and its elements are called: by the program, or else by the kernel's arguments."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from etdist.elf import Elf
from etdist.elf.types import Field, Pointer, Scalar, StructType

# A job keeps this much of its arguments, for the pointers among them.
KEPT_ARGUMENT_BYTES = 2048
LARGEST_STRUCT = 4096  # that is described by its fields
NUMBER_KINDS = "biufc"


class Label(NamedTuple):
    name: str = ""
    dtype: np.dtype[Any] | None = None  # None for plain bytes
    shape: tuple[int, ...] = ()

    @property
    def is_plain(self) -> bool:
        """Whether it is just a row of bytes."""
        return self.dtype is None or (self.dtype == np.uint8 and len(self.shape) < 2)

    def element(self, offset: int) -> str:
        """Such as "[3, 5]", for the element that has this byte."""
        index = offset // (self.dtype.itemsize if self.dtype is not None else 1)
        indices = np.unravel_index(index, self.shape) if len(self.shape) > 1 else [index]
        return f"[{', '.join(map(str, indices))}]"


class Number(NamedTuple):
    field: str  # empty unless it is in a struct
    dtype: np.dtype[Any]
    skew: int  # of the byte that was asked for, within it


def number_at(dtype: np.dtype[Any] | None, offset: int) -> Number | None:
    """The one that has this byte of an array."""
    if dtype is None:
        return None
    for name, (number, start, *_) in (dtype.fields or {"": (dtype, 0)}).items():
        skew = offset % dtype.itemsize - start
        if 0 <= skew < number.itemsize and number.kind in NUMBER_KINDS:
            return Number(name, number, skew)
    return None


class PointerArgument(NamedTuple):
    address: int
    name: str
    type: Pointer

    @property
    def dtype(self) -> np.dtype[Any] | None:
        """Of what it points to. A struct has its numbers as fields."""
        element = self.type.element
        if isinstance(element, StructType) and 0 < element.size <= LARGEST_STRUCT:
            return _dtype_of(element)
        number = self.type.number
        return number.dtype if number and not number.is_plain_char else None


def pointers_in(arguments: bytes, elf: Elf) -> Iterator[PointerArgument]:
    for field in elf.arguments.leaves(len(arguments)) if arguments and elf.arguments else ():
        if isinstance(field.type, Pointer):
            address = int.from_bytes(arguments[field.offset : field.offset + 8], "little")
            yield PointerArgument(address, field.argument_name, field.type)


def _dtype_of(struct: StructType) -> np.dtype[Any]:
    layout: Any = {"names": [], "formats": [], "offsets": [], "itemsize": struct.size}
    for leaf in Field("", 0, struct).leaves(struct.size):
        if isinstance(leaf.type, Scalar) and not leaf.bits and leaf.name not in layout["names"]:
            layout["names"].append(leaf.name)
            layout["formats"].append(leaf.type.dtype)
            layout["offsets"].append(leaf.offset)
    dtype: np.dtype[Any] = np.dtype(layout)
    return dtype
