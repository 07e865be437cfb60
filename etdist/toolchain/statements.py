"""Splits assembly text into statements."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from shires.isa.syntax import ROUNDING_NAMES, X_NAMES

_F_NAMES = (
    *(f"ft{n}" for n in range(8)),
    *("fs0", "fs1"),
    *(f"fa{n}" for n in range(8)),
    *(f"fs{n}" for n in range(2, 12)),
    *(f"ft{n}" for n in range(8, 12)),
)


def _register_numbers(prefix: str, abi_names: tuple[str, ...]) -> dict[str, int]:
    numbered = enumerate(abi_names)
    return {name: number for number, abi in numbered for name in (abi, f"{prefix}{number}")}


FLOAT_REGISTERS = _register_numbers("f", _F_NAMES)
INTEGER_REGISTERS = _register_numbers("x", X_NAMES) | {"fp": 8}
MASK_REGISTERS = {f"m{number}": number for number in range(8)}
ROUNDING_MODES = {name: number for number, name in ROUNDING_NAMES.items()}

_LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])'"""
_COMMENT = re.compile(rf"({_LITERAL})|/\*(?s:.*?)\*/|(?:#|//).*")
_STATEMENT = re.compile(rf"(?:{_LITERAL}|[^;])+")
_PARTS = re.compile(r"""\s*((?:(?:[\w.$\\@()]+|"[^"]*")\s*:\s*)*)([^\s,]*)\s*(.*?)\s*""")
_OPERAND = re.compile(rf"(?:{_LITERAL}|[^,])+")
# In LLVM IR the base may still be a placeholder such as $0.
_ADDRESS = re.compile(r"(.*?)\s*\(\s*([\w${}:]+)\s*\)")


class Statement(NamedTuple):
    line: int
    labels: str
    name: str
    """A mnemonic, directive or macro. Empty after a lone label."""
    arguments: str

    @property
    def mnemonic(self) -> str:
        """The name lacks the prefix that upstream LLVM gives ET instructions."""
        return self.name.lower().removeprefix("aif.")

    @property
    def operands(self) -> list[str]:
        return [operand.strip() for operand in _OPERAND.findall(self.arguments)]

    def __str__(self) -> str:
        return f"{self.labels}{self.name} {self.arguments}".rstrip()


def split_statements(text: str) -> Iterator[Statement]:
    """The statements of the text, without comments. Lines count from 1."""
    bare = _COMMENT.sub(lambda found: found[1] or " " + "\n" * found[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), start=1):
        for piece in _STATEMENT.findall(line):
            parts = _PARTS.fullmatch(piece)
            if parts and (parts[1] or parts[2]):
                yield Statement(number, parts[1], parts[2], parts[3])


def split_address(operand: str) -> tuple[str, str] | None:
    """The offset and base of `offset(base)`. The offset may be empty."""
    address = _ADDRESS.fullmatch(operand)
    return (address[1], address[2]) if address else None
