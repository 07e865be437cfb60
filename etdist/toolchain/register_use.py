"""Which f registers a piece of inline assembly reads and writes."""

from __future__ import annotations

from dataclasses import dataclass, field

from etdist.toolchain.encoder import ET_INSTRUCTIONS, csr_of
from etdist.toolchain.statements import FLOAT_REGISTERS, Statement, split_address, split_statements
from shires.isa import INSTRUCTIONS
from shires.isa.csrs import Csr

_UNMASKED = ("flq2", "fcmovm.ps")
_TENSOR_WRITERS = (Csr.TENSOR_FMA, Csr.TENSOR_QUANT, Csr.TENSOR_REDUCE)


@dataclass
class RegisterUse:
    reads: set[int] = field(default_factory=set)
    """Registers whose value from before the assembly is used."""
    vector_reads: set[int] = field(default_factory=set)
    """Those of them that a packed instruction uses."""
    writes: set[int] = field(default_factory=set)
    is_packed: bool = False
    is_tensor: bool = False
    """The tensor unit uses registers that the text does not name."""
    leaves_tensor_writing: bool = False


def narrows_mask(assembly: str) -> bool:
    """Whether this may turn lanes off. Restoring saved masks does not count."""
    return any(
        statement.operands[:1] == ["m0"] and statement.operands[-1].lower() not in ("0xff", "255")
        for statement in split_statements(assembly)
    )


def register_use(assembly: str, is_masked: bool = False) -> RegisterUse:
    """Under a narrowed mask, a packed instruction keeps some lanes of its target."""
    use = RegisterUse()
    may_skip = False
    for statement in split_statements(assembly):
        sources, target = _sources_and_target(statement)
        is_packed = statement.mnemonic in ET_INSTRUCTIONS and statement.mnemonic.startswith("f")
        merges = is_masked and is_packed and statement.mnemonic not in _UNMASKED
        if target is not None and (may_skip or merges):
            sources.add(target)
        use.reads |= sources - use.writes
        if is_packed:
            use.is_packed = True
            use.vector_reads |= sources - use.writes
        if target is not None:
            use.writes.add(target)
        may_skip |= statement.mnemonic.startswith(("b", "j"))
        _note_tensor_operation(use, statement)
    return use


def _sources_and_target(statement: Statement) -> tuple[set[int], int | None]:
    operands, mnemonic = statement.operands, statement.mnemonic
    addresses = [address for operand in operands if (address := split_address(operand))]
    names = [*operands, *(offset for offset, _ in addresses)]
    registers = [FLOAT_REGISTERS[name] for name in names if name in FLOAT_REGISTERS]
    is_store = mnemonic in INSTRUCTIONS and "fd" not in INSTRUCTIONS[mnemonic].fields
    if not operands or operands[0] not in FLOAT_REGISTERS or is_store:
        return set(registers), None
    reads_target = mnemonic.startswith("famo") or not mnemonic.startswith("f")
    return set(registers if reads_target else registers[1:]), registers[0]


def _note_tensor_operation(use: RegisterUse, statement: Statement) -> None:
    csr = csr_of(statement)
    if csr in (*_TENSOR_WRITERS, Csr.TENSOR_WAIT, Csr.TENSOR_STORE):
        use.is_tensor = True
        if csr != Csr.TENSOR_STORE:
            use.leaves_tensor_writing = csr in _TENSOR_WRITERS
