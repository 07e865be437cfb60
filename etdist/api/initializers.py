"""Pairs the items of nested lists and dicts with a struct's fields, as C's initializers do."""

from __future__ import annotations

import ctypes
import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from etdist.elf.types import Array, Field, Pointer, Scalar, StructType
from etdist.errors import InputError
from etdist.host.values import as_bytes

T = TypeVar("T")

RAW = (bytes, bytearray, memoryview, np.void, ctypes.Structure, ctypes.Union, ctypes.Array)
"""Values of these types are laid out already, so their bytes are taken as they are."""

_MOST_NAMED = 12


def match(whole: Field, items: object, convert: Callable[[Field, Any], T]) -> list[T]:
    """What `convert` makes of each item and its field. It raises InputError to refuse a pair.

    A struct or array reaches `convert` whole only if it is given as bytes, or as None for zeros.
    """
    matcher = _Matcher(convert)
    matcher.fill(whole, items)
    return matcher.results


class _Matcher(Generic[T]):
    def __init__(self, convert: Callable[[Field, Any], T]) -> None:
        self._convert = convert
        self.results: list[T] = []

    def fill(self, field: Field, item: Any) -> None:
        """Fill one field with one item."""
        if not field.has_parts:
            self.results.append(self._convert(field, item))
        elif item is None:
            self._fill_from_bytes(field, bytes(field.type.size))
        elif isinstance(item, list | tuple):
            self._fill_from_list(field, item)
        elif isinstance(item, Mapping) and isinstance(field.type, StructType):
            self._fill_from_dict(field, item)
        elif isinstance(item, complex | np.complexfloating):
            self._fill_from_list(field, [item.real, item.imag])
        elif isinstance(item, str | bytes) and _is_string(field):
            text = item.encode() if isinstance(item, str) else item
            self._fill_from_bytes(field, text.ljust(field.type.size, b"\0"))
        elif isinstance(item, RAW) or _is_laid_out(field, item):
            self._fill_from_bytes(field, as_bytes(f"field {field.name}", item).tobytes())
        elif isinstance(item, np.ndarray) and item.ndim:
            self._fill_from_list(field, list(item))
        else:
            forms = "a list or a dict" if isinstance(field.type, StructType) else "a list"
            raise InputError(f"{_subject(field)}; give {forms}, not {reprlib.repr(item)}")

    def _fill_from_bytes(self, field: Field, content: bytes) -> None:
        require_every_field(field, len(content))
        if len(content) > field.type.size and not field.is_open:
            raise InputError(f"{field}, of {field.type.size} bytes, but got {len(content)}")
        self.results.append(self._convert(field, content))

    def _fill_from_list(self, field: Field, items: Sequence[Any]) -> None:
        try:
            used = self._take(field, items, 0)
        except _Missing as missing:
            raise InputError(
                f"too few arguments: {_usage(field)}, but got {len(items)}; "
                f"field {missing} is missing"
            ) from None
        if used < len(items):
            raise InputError(
                f"too many arguments, from {reprlib.repr(items[used])} on: {_usage(field)}"
            )

    def _take(self, field: Field, items: Sequence[Any], index: int) -> int:
        """Fill the parts of a field from `items[index:]`, and give the index after the last."""
        if field.is_union:
            return self._take_first_that_fits(field, items, index)
        for part in field.parts():
            if index == len(items) and field.is_open:
                break
            index = self._take_part(part, items, index)
        return index

    def _take_part(self, part: Field, items: Sequence[Any], index: int) -> int:
        if part.has_parts and (index == len(items) or not _fills_all(part, items[index])):
            return self._take(part, items, index)  # as in C, inner brackets may be left out
        if index == len(items):
            raise _Missing(part.name)
        self.fill(part, items[index])
        return index + 1

    def _take_first_that_fits(self, union: Field, items: Sequence[Any], index: int) -> int:
        kept = len(self.results)
        refusals: list[Exception] = []
        for member in sorted(union.parts(), key=lambda member: -member.type.size):
            try:
                return self._take_part(member, items, index)
            except (InputError, _Missing) as refusal:
                refusals.append(refusal)
                del self.results[kept:]
        if refusals:
            raise refusals[0]
        return index

    def _fill_from_dict(self, field: Field, items: Mapping[Any, Any]) -> None:
        names = _names(field)
        for key in items:
            if key not in names:
                owner = f"field {field.name}" if field.name else "the kernel"
                raise InputError(f"{owner} has no field {key!r}; it has {_listed(names)}")
        self._pick(field, items)

    def _pick(self, field: Field, items: Mapping[str, Any]) -> None:
        """The fields of base classes and of unnamed members are keys of the same dict."""
        members = _members(field)
        if field.is_union and members:
            members = [(key, part) for key, part in members if _is_given(key, part, items)]
            if len(members) != 1:
                prefix = f"{field.name}." * bool(field.name)
                names = [prefix + name for name in _names(field)]
                raise InputError(f"fields {_listed(names)} share a union; give one of them")
        for key, part in members:
            if not key:
                self._pick(part, items)
            elif key in items:
                self.fill(part, items[key])
            elif part.end:
                raise InputError(f"field {part.name} ({part.type.name}) is missing")


class _Missing(Exception):
    """A list ended before the field of this name."""


def require_every_field(field: Field, nbytes: int) -> None:
    """Refuse bytes that end before the field's data does. Padding may be left out."""
    limit = field.offset + nbytes
    if field.end > limit:
        missing = next(leaf for leaf in _needed(field) if leaf.end > limit)
        given = f"field {field.name} got" if field.name else "args has"
        raise InputError(
            f"{given} {nbytes} bytes, which leave out field {missing.name} ({missing.type.name}); "
            f"{field.type.name} needs {field.end - field.offset}"
        )


def _fills_all(field: Field, item: object) -> bool:
    """Whether the item stands for this whole struct or array, and not for its first part."""
    if isinstance(item, list | tuple | Mapping):
        return True
    if item is None:
        return not field.is_open
    first = next(iter(field.parts()), None)
    if first is None:
        return False
    if isinstance(item, np.ndarray):
        holds_numbers = isinstance(field.type, Array) and not isinstance(first.type, Pointer)
        is_for_a_part = first.has_parts and not _fills_all(first, item)
        return holds_numbers and not is_for_a_part if item.ndim else bool(item.dtype.names)
    if isinstance(item, str | complex | np.complexfloating):
        is_number_array = isinstance(field.type, Array) and isinstance(first.type, Scalar)
        return _is_string(field) if isinstance(item, str) else is_number_array
    return isinstance(item, RAW)


def _is_string(field: Field) -> bool:
    element = field.type.element if isinstance(field.type, Array) else None
    return isinstance(element, Scalar) and element.is_plain_char


def _is_laid_out(field: Field, item: object) -> bool:
    """Whether it is a NumPy record, or an array of just the numbers that the field holds."""
    if not isinstance(item, np.ndarray):
        return False
    element = field.type.element if isinstance(field.type, Array) else None
    is_same = isinstance(element, Scalar) and element.size <= 8 and element.dtype == item.dtype
    return is_same or bool(item.dtype.names)


def _members(field: Field) -> list[tuple[str, Field]]:
    """Each part of a struct, with the key that a dict has for it. Unnamed parts have none."""
    assert isinstance(field.type, StructType)
    return [(own.name, part) for own, part in zip(field.type.fields, field.parts(), strict=True)]


def _names(field: Field) -> list[str]:
    return [name for key, part in _members(field) for name in ([key] if key else _names(part))]


def _is_given(key: str, part: Field, items: Mapping[str, Any]) -> bool:
    return key in items if key else any(name in items for name in _names(part))


def _needed(field: Field) -> Iterator[Field]:
    """The numbers and pointers that must be given. A union's first member stands for it."""
    if not field.has_parts:
        yield field
    elif not field.is_open:
        for part in list(field.parts())[: 1 if field.is_union else None]:
            yield from _needed(part)


def _subject(field: Field) -> str:
    return str(field) if field.name else f"the kernel takes {field.type.name}"


def _usage(field: Field) -> str:
    owner = f"field {field.name}" if field.name else "the kernel"
    fields = [f"{each.type.name} {each.name}".replace("* ", "*") for each in _needed(field)]
    return f"{owner} takes {len(fields)} ({_listed(fields)})" if fields else f"{owner} takes none"


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + ", ..." * (len(names) > _MOST_NAMED) or "none"
