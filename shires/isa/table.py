"""The instruction table. Decoder, disassembler, assembler and translator all derive from it.

A pattern lists an instruction's bits from the highest down: runs of 0, 1 and - (ignored),
register fields, and pieces of an immediate such as `imm[12|10:5]`.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from memsys.access import Scope
from shires.isa.costs import Cost

# Field name: (kind, width, the number that all-zero bits stand for).
# A name ending in p is a compressed instruction's short register number.
FIXED_FIELDS = {
    **dict.fromkeys(("rd", "rs1", "rs2"), ("x", 5, 0)),
    **dict.fromkeys(("rdp", "rs1p", "rs2p"), ("x", 3, 8)),
    **dict.fromkeys(("fd", "fs1", "fs2", "fs3"), ("f", 5, 0)),
    **dict.fromkeys(("md", "ms1", "ms2"), ("m", 3, 0)),
    "rm": ("rounding", 3, 0),
    "csr": ("csr", 12, 0),
}
IMMEDIATE_KINDS = {"imm": "signed", "uimm": "unsigned", "offset": "relative"}


class Piece(NamedTuple):
    position: int  # of its lowest bit, in the instruction
    shift: int  # of its lowest bit, in the operand
    width: int


@dataclass(frozen=True)
class OperandField:
    kind: str  # x, f, m, rounding, csr, signed, unsigned, or relative (to the pc)
    pieces: tuple[Piece, ...]
    bias: int = 0

    @functools.cached_property
    def width(self) -> int:
        return max(piece.shift + piece.width for piece in self.pieces)

    def decode(self, bits: int) -> int:
        value = 0
        for position, shift, width in self.pieces:
            value |= (bits >> position & (1 << width) - 1) << shift
        if self.kind in ("signed", "relative"):
            value -= (value >> self.width - 1) << self.width
        return value + self.bias

    def encode(self, value: int) -> int:
        value -= self.bias
        return sum(
            (value >> shift & (1 << width) - 1) << position
            for position, shift, width in self.pieces
        )


class MemoryAccess(NamedTuple):
    size: int  # in bytes; for an access that m0 masks, those of one lane
    scope: Scope = Scope.PLAIN
    is_atomic: bool = False


@dataclass(frozen=True, eq=False)
class InstructionSpec:
    mnemonic: str
    operands: tuple[str, ...]  # as written in assembly, such as ("fd", "imm(rs1)")
    size: int
    mask: int
    match: int
    fields: Mapping[str, OperandField]
    standard: bool  # False for the chip's own extensions, which a stock assembler lacks
    meaning: Callable[..., None]
    nonzero: tuple[str, ...]  # fields whose zero encodes something else
    cost: Cost
    access: MemoryAccess | None

    def encode(self, **operands: int) -> int:
        return self.match | sum(field.encode(operands[name]) for name, field in self.fields.items())

    def decode(self, bits: int) -> dict[str, int]:
        return {name: field.decode(bits) for name, field in self.fields.items()}


INSTRUCTIONS: dict[str, InstructionSpec] = {}
Meaning = TypeVar("Meaning", bound=Callable[..., Any])


def insn(
    syntax: str,
    pattern: str,
    cost: Cost = Cost.ONE_SLOT,
    access: MemoryAccess | None = None,
    *,
    standard: bool = True,
    nonzero: str = "",
) -> Callable[[Meaning], Meaning]:
    """Enter an instruction. Its meaning takes the hart, then each field by name."""

    def enter(meaning: Meaning) -> Meaning:
        mnemonic, _, operands = syntax.partition(" ")
        size, mask, match, fields = _parse(pattern)
        if mnemonic in INSTRUCTIONS or size not in (16, 32):
            raise ValueError(f"{mnemonic}: defined twice, or its pattern has {size} bits")
        INSTRUCTIONS[mnemonic] = InstructionSpec(
            mnemonic,
            tuple(operands.replace(",", " ").split()),
            size // 8,
            mask,
            match,
            fields,
            standard,
            meaning,
            tuple(nonzero.split()),
            cost,
            access,
        )
        return meaning

    return enter


et_insn = functools.partial(insn, standard=False)


def _parse(pattern: str) -> tuple[int, int, int, dict[str, OperandField]]:
    position = mask = match = 0
    pieces: dict[str, list[Piece]] = {}
    for token in reversed(pattern.split()):
        if token[0] in "01-":
            mask |= int(token.replace("0", "1").replace("-", "0"), 2) << position
            match |= int(token.replace("-", "0"), 2) << position
            position += len(token)
            continue
        name, *spans = re.split(r"[\[|]", token.rstrip("]"))
        for span in reversed(spans or [f"{FIXED_FIELDS[name][1] - 1}:0"]):
            high, _, low = span.partition(":")
            width = int(high) - int(low or high) + 1
            pieces.setdefault(name, []).append(Piece(position, int(low or high), width))
            position += width
    fields = {
        name: OperandField(FIXED_FIELDS[name][0], tuple(parts), FIXED_FIELDS[name][2])
        if name in FIXED_FIELDS
        else OperandField(IMMEDIATE_KINDS[name], tuple(parts))
        for name, parts in pieces.items()
    }
    return position, mask, match, fields


class Decoded(NamedTuple):
    instruction: InstructionSpec
    operands: dict[str, int]


def size_of(bits: int) -> int:
    return 4 if bits & 3 == 3 else 2


@functools.cache
def _candidates(low_bits: int) -> list[InstructionSpec]:
    """List the instructions that may end in these seven bits, the most specific first."""
    found = [
        each for each in INSTRUCTIONS.values() if not (each.match ^ low_bits) & each.mask & 127
    ]
    return sorted(found, key=lambda each: -each.mask.bit_count())


@functools.lru_cache(maxsize=1 << 16)
def decode(bits: int) -> Decoded | None:
    """Find the instruction with these bits, or None for an illegal one."""
    for instruction in _candidates(bits & 127):
        if bits & instruction.mask == instruction.match:
            operands = instruction.decode(bits)
            if all(operands[name] for name in instruction.nonzero):
                return Decoded(instruction, operands)
    return None
