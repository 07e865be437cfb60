"""The instruction set. Importing a module enters its instructions in the table."""

from shires.isa import compressed, floating, integer, memory, packed, system  # noqa: F401
from shires.isa.compressed import expand
from shires.isa.table import INSTRUCTIONS, Decoded, InstructionSpec, OperandField, decode, size_of

__all__ = [
    "INSTRUCTIONS",
    "Decoded",
    "InstructionSpec",
    "OperandField",
    "decode",
    "expand",
    "size_of",
]
