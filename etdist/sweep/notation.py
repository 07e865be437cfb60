"""Sweeps as people type them: `1,2,0xF0`, `n=64..4096:x2` and `out:c.npy:f32:{2*n}`."""

import ast
import operator
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from etdist.errors import InputError
from etdist.sweep.grid import MOST_POINTS
from etdist.sweep.points import Parameters, Value

_SLOT = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")
_RANGE = re.compile(r"(-?\d{1,20})\s*\.\.\s*(-?\d{1,20})(?:\s*:\s*(x?)(\d{1,20}))?")
_OPERATORS: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


def parse_shires(text: str) -> tuple[list[int], list[int]]:
    """Split a list such as `1,2,0xF0` into counts, which are decimal, and masks."""
    counts, masks = [], []
    for value in _values(text):
        if isinstance(value, int):
            counts.append(value)
        elif re.fullmatch(r"(?i)0x(_?[0-9a-f])+|0b(_?[01])+", str(value)):
            masks.append(int(str(value), 0))
        else:
            raise InputError(f"{value} is neither a count of shires, like 4, nor a mask, like 0xF")
    return counts, masks


def parse_variations(texts: Sequence[str]) -> dict[str, list[Value]]:
    grid: dict[str, list[Value]] = {}
    for text in texts:
        name, equals, values = map(str.strip, text.partition("="))
        if not equals or name in grid:
            raise InputError(f"--vary {text}: name each parameter once, as in n=64,128,256")
        grid[name] = list(_values(values))
    return grid


def fill(template: str, parameters: Parameters) -> str:
    def replacement(slot: re.Match[str]) -> str:
        return slot[0][0] if slot[1] is None else str(evaluate(slot[1], parameters))

    return _SLOT.sub(replacement, template)


def names_in(template: str) -> set[str]:
    return set(re.findall(r"\w+", " ".join(_SLOT.findall(template))))


def evaluate(formula: str, parameters: Parameters) -> Value:
    """Work out a formula such as `2*n`. A parameter's name alone gives its value unchanged."""

    def value_of(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.Name(name) if name in parameters:
                value = parameters[name]
                return int(value, 0) if isinstance(value, str) else value
            case ast.Name(name):
                raise InputError(f"{name} has no value; add --vary {name}=VALUE,VALUE")
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value_of(left), value_of(right))
        raise ValueError

    if formula.strip() in parameters:
        return parameters[formula.strip()]
    try:
        result: int | float = value_of(ast.parse(formula.strip(), mode="eval").body)
        return int(result) if result % 1 == 0 else result
    except (SyntaxError, ValueError, ArithmeticError, RecursionError):
        raise InputError(
            f"cannot work out {formula!r} from numbers, parentheses and + - * / // %"
        ) from None


def _values(text: str) -> Iterator[Value]:
    for word in map(str.strip, text.split(",")):
        if match := _RANGE.fullmatch(word):
            yield from _range(
                word, int(match[1]), int(match[2]), int(match[4] or 1), bool(match[3])
            )
        elif re.fullmatch(r"-?(0|[1-9]\d{0,19})", word):
            yield int(word)
        elif re.fullmatch(r"-?\d{1,20}(\.\d+|(\.\d+)?[eE][-+]?\d\d?)", word):
            yield float(word)
        elif not word or re.match(r"-?\d[\d.]*\s*\.\.", word):
            raise InputError(f"{text!r}: write values like 1,2,5 or 16..512:16 or 64..4096:x2")
        else:
            yield word


def _range(word: str, first: int, last: int, step: int, multiplies: bool) -> Iterator[int]:
    if last < first or step <= multiplies or (multiplies and first < 1):
        raise InputError(f"{word}: a range must go up, like 16..512:16 or 64..4096:x2")
    if not multiplies and (last - first) // step >= MOST_POINTS:
        raise InputError(f"{word}: a range holds at most {MOST_POINTS:,} values")
    while first <= last:
        yield first
        first = first * step if multiplies else first + step
