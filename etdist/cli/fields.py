"""Holds the words of a command line against the fields of the kernel's argument struct."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from etdist.elf import types
from etdist.elf.types import Field, Pointer, Scalar, StructType, Type
from etdist.errors import InputError
from etdist.examples.call import Argument

_LOWEST_ADDRESS = 1 << 31  # of memory that a kernel may use
_MOST_NAMED = 12
_HALF_OF_A_WIDE_ONE = Scalar("uint64_t", 8, "unsigned")


class Word(NamedTuple):
    text: str
    scalar: np.generic | None  # None for a buffer


def match_fields(whole: StructType | types.Array, words: Sequence[Word]) -> list[Field]:
    """The field that each word fills, with its full name and its offset in the whole struct."""
    fields: list[Field] = []

    def accept(field: Field) -> bool:
        if len(fields) == len(words):
            return False
        word = words[len(fields)]
        if complaint := _complaint(field, word, is_loose=isinstance(whole, types.Array)):
            raise InputError(f"{word.text}: {describe(field)}; {complaint}")
        fields.append(field)
        return True

    def fill(part: Field) -> bool:
        """False if the words ran out."""
        if isinstance(part.type, StructType) and part.type.is_union and part.type.fields:
            return _first_that_fits(fill, part, fields)
        if isinstance(part.type, types.Array) and part.type.count is None:
            rest = itertools.takewhile(lambda _: len(fields) < len(words), _parts(part))
            return all(map(fill, rest))
        return all(map(fill, _parts(part))) if _has_parts(part.type) else accept(part)

    top = Field("", 0, whole)
    if not fill(top):
        raise InputError(f"too few arguments: {_usage(top)}, but got {len(words)}")
    if len(fields) < len(words):
        raise InputError(f"too many arguments, from {words[len(fields)].text} on: {_usage(top)}")
    return fields


def lay_out(fields: Sequence[Field], values: Sequence[Argument]) -> list[Argument]:
    """The values as pointers and single bytes, so that packing puts each at its field's offset."""
    bits, pointers, size = 0, {}, 0
    for field, value in zip(fields, values, strict=True):
        span = field.bits or range(8 * field.type.size)
        size = max(size, field.offset + (span.stop + 7) // 8)
        if isinstance(value, np.generic):
            own = int.from_bytes(value.tobytes(), "little") % (1 << len(span))
            bits |= own << (8 * field.offset + span.start)
        elif field.offset % 8:
            raise InputError(
                f"{describe(field)}, and a packed struct puts it at byte {field.offset}; move it "
                "to a multiple of 8, or launch from Python"
            )
        else:
            pointers[field.offset] = value
    content = np.frombuffer(bits.to_bytes(size, "little"), np.uint8)
    covered = {offset + byte for offset in pointers for byte in range(1, 8)}
    return [pointers.get(at, byte) for at, byte in enumerate(content) if at not in covered]


def element_of(field: Field | None) -> Scalar | None:
    """The one type of number that a field points to, if there is one."""
    if not field or not isinstance(field.type, Pointer):
        return None
    found = {each.dtype: each for each in _numbers_in(field.type.element) if each}
    is_uniform = len(found) == 1 and all(_numbers_in(field.type.element))
    return found.popitem()[1] if is_uniform else None


def takes(element: Scalar, dtype: np.dtype[Any]) -> bool:
    """Whether an array of this type holds such elements. Its sign may differ."""
    if dtype.names:
        return all(takes(element, dtype[name].base) for name in dtype.names)
    if dtype.kind == "c":
        return element.kind == "float" and 2 * element.size == dtype.itemsize
    # C has no standard half, so kernels keep its bits in integers.
    is_float = dtype.kind == "f" and (dtype.itemsize > 2 or element.kind == "float")
    is_number = dtype.kind in "biuf"
    return is_number and dtype.itemsize == element.size and is_float == (element.kind == "float")


def leaves(whole: StructType | types.Array, size: int) -> Iterator[Field]:
    """The pointers and numbers in the first `size` bytes. Those of a union overlap."""

    def within(part: Field) -> Iterator[Field]:
        if not _has_parts(part.type):
            yield part
            return
        for each in itertools.takewhile(lambda each: each.offset < size, _parts(part)):
            yield from within(each)

    return within(Field("", 0, whole))


def describe(field: Field) -> str:
    width = f" of {len(field.bits)} bits" if field.bits else ""
    return f"field {field.name} is {field.type.name}{width}"


def short_name(dtype: np.dtype[Any]) -> str:
    """As on the command line, such as f32."""
    return f"{dtype.kind.replace('b', 'u')}{8 * dtype.itemsize}"


def _has_parts(kind: Type) -> bool:
    return isinstance(kind, StructType | types.Array) or kind.size > 8


def _parts(whole: Field) -> Iterator[Field]:
    kind = whole.type
    if isinstance(kind, StructType):
        for part in kind.fields:
            name = ".".join(filter(None, [whole.name, part.name]))
            yield Field(name, whole.offset + part.offset, part.type, part.bits)
        return
    if not isinstance(kind, types.Array):
        kind = types.Array(kind.name, _HALF_OF_A_WIDE_ONE, kind.size // 8)
    if step := kind.element.size:
        for index in itertools.islice(itertools.count(), kind.count):
            yield Field(f"{whole.name}[{index}]", whole.offset + index * step, kind.element)


def _first_that_fits(fill: Callable[[Field], bool], union: Field, fields: list[Field]) -> bool:
    start, refusals = len(fields), []
    for member in sorted(_parts(union), key=lambda member: -member.type.size):
        try:
            if fill(member):
                return True
        except InputError as error:
            refusals.append(error)
        del fields[start:]
    if refusals:
        raise refusals[0]
    return False


def _numbers_in(kind: Type) -> Iterator[Scalar | None]:
    """None stands for anything but a plain number."""
    if isinstance(kind, types.Array):
        yield from _numbers_in(kind.element)
    elif isinstance(kind, StructType):
        for part in kind.fields:
            yield from [None] if part.bits else _numbers_in(part.type)
    else:
        yield kind if isinstance(kind, Scalar) and kind.size <= 8 else None


def _complaint(field: Field, word: Word, is_loose: bool) -> str | None:
    """Kernels that take an array of pointers put numbers in it too, so that is `is_loose`."""
    kind, value = field.type, word.scalar
    if not isinstance(kind, Scalar):
        if value is None:
            return None
        is_word = value.dtype.kind in "iu" and value.itemsize == 8
        if is_word and (is_loose or not 0 < value.item() % 2**64 < _LOWEST_ADDRESS):
            return None
        return "give a buffer, such as in:FILE or zeros:BYTES, or u64:0 for a null pointer"
    advice = f"give {short_name(kind.dtype)}:VALUE"
    if value is None:
        # Hosts often pass a device's address as an integer.
        return None if kind.size == 8 and kind.kind != "float" and not field.bits else advice
    if kind.kind == "float" and value.dtype.kind == "u" and "x" in word.text.lower():
        return None if value.itemsize == kind.size else advice  # the float's bits
    if not takes(kind, value.dtype):
        return advice
    if value.dtype.kind == "f":
        return None
    width = 1 if kind.kind == "bool" else len(field.bits or range(8 * kind.size))
    least = -(1 << width - 1) if kind.kind == "signed" else 0
    if not least <= value.item() < least + (1 << width):
        return f"it holds {least} to {least + (1 << width) - 1}"
    return None


def _usage(top: Field) -> str:
    def needed(part: Field) -> Iterator[Field]:
        if not _has_parts(part.type):
            yield part
        elif isinstance(part.type, StructType) and part.type.is_union:
            yield from (leaf for first in [*_parts(part)][:1] for leaf in needed(first))
        elif not isinstance(part.type, types.Array) or part.type.count:
            yield from (leaf for each in _parts(part) for leaf in needed(each))

    fields = list(needed(top))
    if not fields:
        return "the kernel takes none"
    named = [f"{each.type.name} {each.name}".replace("* ", "*") for each in fields[:_MOST_NAMED]]
    rest = ", ..." if len(fields) > _MOST_NAMED else ""
    return f"the kernel takes {len(fields)} ({', '.join(named)}{rest})"
