"""Which f registers a piece of inline assembly reads and writes."""

from __future__ import annotations

from dataclasses import dataclass, field

from etdist.toolchain.encoder import ET_INSTRUCTIONS, csr_of
from etdist.toolchain.statements import FLOAT_REGISTERS, Statement, split_address, split_statements
from shires.isa.csrs import Csr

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


def register_use(assembly: str) -> RegisterUse:
    use = RegisterUse()
    may_skip = False
    for statement in split_statements(assembly):
        sources, target = _sources_and_target(statement)
        use.reads |= sources - use.writes
        if statement.mnemonic in ET_INSTRUCTIONS:
            use.is_packed |= statement.mnemonic.startswith("f")
            use.vector_reads |= sources - use.writes
        if target is not None:
            if may_skip and target not in use.writes:
                use.reads.add(target)
            use.writes.add(target)
        may_skip |= statement.mnemonic.startswith(("b", "j")) and statement.arguments.endswith("f")
        _note_tensor_operation(use, statement)
    return use


def _sources_and_target(statement: Statement) -> tuple[set[int], int | None]:
    operands = statement.operands
    addresses = [address for operand in operands if (address := split_address(operand))]
    names = [*operands, *(offset for offset, _ in addresses)]
    registers = [FLOAT_REGISTERS[name] for name in names if name in FLOAT_REGISTERS]
    is_store = bool(addresses) and statement.mnemonic.startswith("fs")
    if not operands or operands[0] not in FLOAT_REGISTERS or is_store:
        return set(registers), None
    reads_target = statement.mnemonic.startswith("famo") or not statement.mnemonic.startswith("f")
    return set(registers if reads_target else registers[1:]), registers[0]


def _note_tensor_operation(use: RegisterUse, statement: Statement) -> None:
    csr = csr_of(statement)
    if csr in (*_TENSOR_WRITERS, Csr.TENSOR_WAIT, Csr.TENSOR_STORE):
        use.is_tensor = True
        if csr != Csr.TENSOR_STORE:
            use.leaves_tensor_writing = csr in _TENSOR_WRITERS
