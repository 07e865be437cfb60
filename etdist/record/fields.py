"""The values of a record's header. In one that is read, any of them may be damaged."""

import reprlib
from collections.abc import Sequence
from typing import Any, TypeVar

from etdist.errors import InputError
from etdist.host.values import whole_number

T = TypeVar("T")


def as_unicode(text: str) -> str:
    """A file's name may hold bytes that are no UTF-8."""
    return text.encode(errors="replace").decode()


def field(table: object, key: str, kind: type[T]) -> T:
    value = table.get(key) if isinstance(table, dict) else None
    if type(value) is not kind:
        raise InputError(f"its {key!r} is missing, or of the wrong type")
    return value


def number(table: object, key: str, least: int, most: int) -> int:
    return whole_number(key, field(table, key, int), least, most)


def counts(table: object, key: str) -> list[int]:
    values = field(table, key, list)
    if not all(type(value) is int and value >= 0 for value in values):
        raise InputError(f"its {key!r} are not counts")
    return values


def rows(table: object, key: str, *kinds: type) -> list[tuple[Any, ...]]:
    values = field(table, key, list)
    if not all(type(row) is list and tuple(map(type, row)) == kinds for row in values):
        raise InputError(f"its {key!r} are not rows of {len(kinds)} values of the right types")
    return list(map(tuple, values))


def item(values: Sequence[T], index: object, what: str) -> T:
    if type(index) is not int or not 0 <= index < len(values):
        raise InputError(f"it has no {what} {reprlib.repr(index)}")
    return values[index]
