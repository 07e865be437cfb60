"""The C types that a kernel's arguments are made of. Sizes and offsets are in bytes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

Kind = Literal["signed", "unsigned", "float", "bool"]
_LETTERS = {"signed": "i", "unsigned": "u", "float": "f", "bool": "b"}


@dataclass(frozen=True)
class Scalar:
    name: str
    size: int
    kind: Kind
    is_plain_char: bool = field(default=False, kw_only=True)  # C's type for any bytes at all

    @cached_property
    def dtype(self) -> np.dtype[Any]:
        """The matching NumPy type. There is none for `long double` or `__int128`."""
        return np.dtype(f"<{_LETTERS[self.kind]}{self.size}")


@dataclass(frozen=True)
class Enum(Scalar):
    values: dict[str, int] = field(compare=False)


@dataclass(frozen=True)
class Opaque:
    """A type with no known content: `void`, a function, or a struct that is only declared."""

    name: str
    size: int = 0


@dataclass(frozen=True)
class Pointer:
    name: str
    element: Type
    size: int = 8

    @cached_property
    def number(self) -> Scalar | None:
        """The one type of number that it points to, or None if there are several or none."""
        numbers = list(_numbers_in(self.element))
        is_uniform = all(numbers) and len({each.dtype for each in numbers if each}) == 1
        return numbers[-1] if is_uniform else None


@dataclass(frozen=True)
class Array:
    """A C array. Vectors and complex numbers count as arrays too."""

    name: str
    element: Type
    count: int | None  # None if it is left open

    @property
    def size(self) -> int:
        return self.element.size * (self.count or 0)


@dataclass(frozen=True)
class Field:
    name: str  # empty for a base class, and for a struct or union that has no name
    offset: int
    type: Type
    bits: range | None = None  # those of a bit field, counted from the lowest at `offset`

    def __str__(self) -> str:
        width = f" of {len(self.bits)} bits" if self.bits else ""
        return f"field {self.name} is {self.type.name}{width}"

    @property
    def argument_name(self) -> str:
        """Its name in a report, if it is a part of a kernel's arguments."""
        return f"args{self.name}" if self.name.startswith("[") else self.name

    @cached_property
    def has_parts(self) -> bool:
        """Whether it is a struct or an array. A 128-bit number counts as two 64-bit halves."""
        return isinstance(self.type, StructType | Array) or self.type.size > 8

    @property
    def is_union(self) -> bool:
        return isinstance(self.type, StructType) and self.type.is_union

    @property
    def is_open(self) -> bool:
        """Whether it is an array of any length."""
        return isinstance(self.type, Array) and self.type.count is None

    @cached_property
    def end(self) -> int:
        """The least offset at which its data can end. A union needs only its smallest member."""
        if self.bits:
            return self.offset + (self.bits.stop + 7) // 8
        if isinstance(self.type, StructType):
            ends = [part.end for part in self.parts()]
            return (min if self.is_union else max)(ends, default=0)
        if isinstance(self.type, Array):
            last = self.offset + self.type.size - self.type.element.size
            return Field("", last, self.type.element).end if self.type.count else 0
        return self.offset + self.type.size

    def parts(self) -> Iterable[Field]:
        """Its members or elements, with full names and offsets. An open array has no last one."""
        return self._make_parts() if self.is_open else self._parts

    def leaves(self, size: int) -> Iterator[Field]:
        """The pointers and numbers that start below offset `size`. Those of a union overlap."""
        if not self.has_parts:
            yield self
            return
        for part in itertools.takewhile(lambda part: part.offset < size, self.parts()):
            yield from part.leaves(size)

    @cached_property
    def _parts(self) -> list[Field]:
        return list(self._make_parts())

    def _make_parts(self) -> Iterator[Field]:
        kind = self.type
        if isinstance(kind, StructType):
            for part in kind.fields:
                name = ".".join(filter(None, [self.name, part.name]))
                yield Field(name, self.offset + part.offset, part.type, part.bits)
            return
        if not isinstance(kind, Array):
            kind = Array(kind.name, WORD, kind.size // 8)
        if step := kind.element.size:
            for index in itertools.islice(itertools.count(), kind.count):
                yield Field(f"{self.name}[{index}]", self.offset + index * step, kind.element)


@dataclass(eq=False)
class StructType:
    """A struct, class or union. A pointer among its fields may lead back to it."""

    name: str
    size: int
    is_union: bool = False
    fields: list[Field] = field(default_factory=list, repr=False)


Type = Scalar | Opaque | Pointer | Array | StructType
WORD = Scalar("uint64_t", 8, "unsigned")


def _numbers_in(kind: Type) -> Iterator[Scalar | None]:
    """Each number that a type is made of, with None for any part that is not a plain number."""
    if isinstance(kind, Array):
        yield from _numbers_in(kind.element)
    elif isinstance(kind, StructType):
        for part in kind.fields:
            yield from [None] if part.bits else _numbers_in(part.type)
    else:
        yield kind if isinstance(kind, Scalar) and kind.size <= 8 else None
