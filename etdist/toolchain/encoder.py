"""Rewrites ET instructions and CSR names as text that a stock assembler takes."""

from __future__ import annotations

import re

from etdist.toolchain.statements import (
    FLOAT_REGISTERS,
    INTEGER_REGISTERS,
    MASK_REGISTERS,
    ROUNDING_MODES,
    Statement,
    split_address,
)
from shires.isa import INSTRUCTIONS, InstructionSpec, OperandField
from shires.isa.csrs import Csr

ET_INSTRUCTIONS = {name: each for name, each in INSTRUCTIONS.items() if not each.standard}

# Which operand of each CSR instruction and pseudo-instruction is the CSR.
_CSR_POSITIONS = {
    "csrr": 1,
    **{f"csrr{action}{form}": 1 for action in "wsc" for form in ("", "i")},
    **{f"csr{action}{form}": 0 for action in "wsc" for form in ("", "i")},
}
REWRITTEN_MNEMONICS = frozenset({*ET_INSTRUCTIONS, *_CSR_POSITIONS})

_NAMED_VALUES = {
    "x": ("an integer register", INTEGER_REGISTERS),
    "f": ("an f register", FLOAT_REGISTERS),
    "m": ("a mask register", MASK_REGISTERS),
    "rounding": ("a rounding mode", ROUNDING_MODES),
}
# A leading zero means octal, which is left to the assembler.
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d*|0[xX][\da-fA-F]+)")


class BadOperands(Exception):
    """An ET instruction is written with operands that it cannot take."""


def csr_of(statement: Statement) -> int | None:
    """The CSR that a statement accesses, if it gives one by ET name or plain number."""
    position = _CSR_POSITIONS.get(statement.mnemonic)
    if position is None or position >= len(statement.operands):
        return None
    text = statement.operands[position]
    if _PLAIN_NUMBER.fullmatch(text):
        return int(text, 0)
    return Csr.__members__.get(text.upper().removeprefix("AIF."))


def rewrite(statement: Statement) -> list[str]:
    """Lines that stand for a statement whose mnemonic is in REWRITTEN_MNEMONICS."""
    operands = statement.operands
    if statement.mnemonic in ET_INSTRUCTIONS:
        return _encode(ET_INSTRUCTIONS[statement.mnemonic], operands)
    if (csr := csr_of(statement)) is not None:
        operands[_CSR_POSITIONS[statement.mnemonic]] = hex(csr)
    return [f"{statement.name} {', '.join(operands)}"]


def _encode(instruction: InstructionSpec, operands: list[str]) -> list[str]:
    word = instruction.match
    checks: list[str] = []
    terms: list[str] = []
    relocation = None
    for name, text in _field_texts(instruction, operands).items():
        field = instruction.fields[name]
        if field.kind in _NAMED_VALUES:
            word |= field.encode(_named_value(field, text))
            continue
        is_offset = f"{name}(rs1)" in instruction.operands
        lowest, highest = _limits(field, is_offset)
        complaint = f"{instruction.mnemonic} takes a value from {lowest} to {highest}"
        if _PLAIN_NUMBER.fullmatch(text):
            value = int(text, 0)
            if not (lowest <= value <= highest or lowest <= value - (1 << 32) < 0):
                raise BadOperands(f"{complaint}, not {text}")
            word |= field.encode(value)
        elif is_offset and text.startswith("%"):
            relocation = text
        else:
            checks += [f".if ({text}) < {lowest} || ({text}) > {highest}"]
            checks += [f'.error "{complaint}"', ".endif"]
            terms += [
                f"(((({text}) >> {shift}) & {(1 << width) - 1}) << {position})"
                for position, shift, width in field.pieces
            ]
    if relocation:
        return [_with_relocation(instruction, word, relocation)]
    return [*checks, f".insn 4, {' | '.join([f'{word:#010x}', *terms])}"]


def _field_texts(instruction: InstructionSpec, operands: list[str]) -> dict[str, str]:
    """The text written for each field."""
    forms = instruction.operands
    if forms[-1:] == ("rm",) and len(operands) == len(forms) - 1:
        operands = [*operands, "dyn"]
    mismatch = BadOperands(f"expected {instruction.mnemonic} {', '.join(forms)}")
    if len(operands) != len(forms):
        raise mismatch

    texts = {}
    for form, operand in zip(forms, operands, strict=True):
        address_form = split_address(form)
        if address_form is None:
            texts[form] = operand
            continue
        address = split_address(operand)
        if address is None or (not address_form[0] and address[0] not in ("", "0")):
            raise mismatch
        texts[address_form[1]] = address[1]
        if address_form[0]:
            texts[address_form[0]] = address[0] or "0"
    return texts


def _named_value(field: OperandField, text: str) -> int:
    description, values = _NAMED_VALUES[field.kind]
    if text not in values:
        raise BadOperands(f"{text!r} is not {description}")
    return values[text]


def _limits(field: OperandField, is_offset: bool) -> tuple[int, int]:
    """A bit pattern may be spelled signed or unsigned; an offset, lane or shift may not."""
    half = 1 << field.width - 1
    return (-half if field.width >= 8 else 0), (half if is_offset else 2 * half) - 1


def _with_relocation(instruction: InstructionSpec, word: int, offset: str) -> str:
    """The assembler fills in an offset such as %pcrel_lo(x) only in the standard formats."""
    registers = instruction.decode(word)
    data = instruction.operands[0]
    layout = "i" if data == "fd" else "s"
    opcode, function = word & 0x7F, word >> 12 & 7
    return f".insn {layout} {opcode}, {function}, f{registers[data]}, {offset}(x{registers['rs1']})"
