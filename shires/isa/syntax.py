"""Instructions as assembly text."""

from __future__ import annotations

import re

from shires.fpu.rounding import Rounding
from shires.isa import decode, size_of
from shires.isa.csrs import Csr

X_NAMES = (
    *("zero", "ra", "sp", "gp", "tp", "t0", "t1", "t2", "s0", "s1"),
    *(f"a{n}" for n in range(8)),
    *(f"s{n}" for n in range(2, 12)),
    *(f"t{n}" for n in range(3, 7)),
)
CSR_NAMES = {csr.value: csr.name.lower() for csr in Csr}
ROUNDING_NAMES = {mode.value: mode.name.lower() for mode in Rounding}


def disassemble(bits: int, pc: int) -> str:
    decoded = decode(bits)
    if decoded is None:
        return f".word {bits:#010x}" if size_of(bits) == 4 else f".half {bits:#06x}"
    instruction, values = decoded

    def spell(word: re.Match[str]) -> str:
        if word[0] not in values:
            return word[0]
        value = values[word[0]]
        match instruction.fields[word[0]].kind:
            case "x":
                return X_NAMES[value]
            case "f" | "m" as file:
                return f"{file}{value}"
            case "rounding":
                return ROUNDING_NAMES.get(value, str(value))
            case "csr":
                return CSR_NAMES.get(value, hex(value))
            case "relative":
                return hex(pc + value)
        if instruction.mnemonic in ("lui", "auipc", "c.lui", "fbci.ps"):
            return hex(value & 0xFFFFF)
        return str(value)

    shown = [each for each in instruction.operands if each != "rm" or values[each] != Rounding.DYN]
    return f"{instruction.mnemonic} {re.sub(r'[a-z0-9]+', spell, ', '.join(shown))}".rstrip()
