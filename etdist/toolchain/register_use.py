"""Which f registers a piece of inline assembly reads and writes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from etdist.toolchain.encoder import ET_INSTRUCTIONS, csr_of
from etdist.toolchain.statements import FLOAT_REGISTERS, Statement, split_address, split_statements
from shires.isa import INSTRUCTIONS
from shires.isa.csrs import Csr

ALL_LANES = 0xFF
Masks = frozenset[int]
"""The values that m0 may have. One that is computed at run time counts as both extremes."""
FULL_MASK: Masks = frozenset({ALL_LANES})
ANY_MASK: Masks = frozenset({0, ALL_LANES})
UNMASKED = ("flq2", "fsq2", "fcmovm.ps")

_TENSOR_WRITERS = (Csr.TENSOR_FMA, Csr.TENSOR_QUANT, Csr.TENSOR_REDUCE)


@dataclass
class RegisterUse:
    reads: set[int] = field(default_factory=set)
    """Registers whose value from before the assembly is used."""
    writes: set[int] = field(default_factory=set)
    is_packed: bool = False
    is_tensor: bool = False
    """The tensor unit uses registers that the text does not name."""
    leaves_tensor_writing: bool = False


def masks_after(statement: Statement, before: Masks) -> Masks:
    """Restoring the saved masks counts as turning every lane on."""
    if statement.mnemonic == "mova.m.x":
        return FULL_MASK
    if statement.operands[:1] != ["m0"]:
        return before
    values = [_number(operand) for operand in statement.operands[1:]]
    known = 0
    for value in values:
        known |= (value or 0) & ALL_LANES
    return frozenset({known, ALL_LANES} if None in values else {known})


def _number(operand: str) -> int | None:
    try:
        return 0 if operand in ("zero", "x0") else int(operand, 0)
    except ValueError:
        return None


def narrows_mask(assembly: str) -> bool:
    """Whether this may leave lanes turned off for the code that follows."""
    masks = FULL_MASK
    for statement in split_statements(assembly):
        masks = masks_after(statement, masks)
    return masks != FULL_MASK


def is_packed(statement: Statement) -> bool:
    return statement.mnemonic in ET_INSTRUCTIONS and statement.mnemonic.startswith("f")


def is_branch(statement: Statement) -> bool:
    return statement.mnemonic.startswith(("b", "j"))


def register_use(assembly: str, is_masked: bool = False) -> RegisterUse:
    """Under a narrowed mask, a packed instruction keeps some lanes of its target."""
    use = RegisterUse()
    masks = ANY_MASK if is_masked else FULL_MASK
    may_skip = False
    for statement in split_statements(assembly):
        sources, target = sources_and_target(statement)
        merges = masks != FULL_MASK and is_packed(statement) and statement.mnemonic not in UNMASKED
        if target is not None and (may_skip or merges):
            sources.append(target)
        use.reads |= set(sources) - use.writes
        use.is_packed |= is_packed(statement)
        if target is not None:
            use.writes.add(target)
        may_skip |= is_branch(statement)
        masks = masks_after(statement, masks)
        _note_tensor_operation(use, statement)
    return use


def sources_and_target(
    statement: Statement, numbers: Mapping[str, int] = FLOAT_REGISTERS
) -> tuple[list[int], int | None]:
    operands, mnemonic = statement.operands, statement.mnemonic
    addresses = [address for operand in operands if (address := split_address(operand))]
    names = [*operands, *(offset for offset, _ in addresses)]
    registers = [numbers[name] for name in names if name in numbers]
    is_store = mnemonic in INSTRUCTIONS and "fd" not in INSTRUCTIONS[mnemonic].fields
    if not operands or operands[0] not in numbers or is_store:
        return registers, None
    reads_target = mnemonic.startswith("famo") or not mnemonic.startswith("f")
    return registers if reads_target else registers[1:], registers[0]


def _note_tensor_operation(use: RegisterUse, statement: Statement) -> None:
    csr = csr_of(statement)
    if csr in (*_TENSOR_WRITERS, Csr.TENSOR_WAIT, Csr.TENSOR_STORE):
        use.is_tensor = True
        if csr != Csr.TENSOR_STORE:
            use.leaves_tensor_writing = csr in _TENSOR_WRITERS
