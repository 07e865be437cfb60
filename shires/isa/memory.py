"""Float and vector memory accesses, local and global accesses, and atomics."""

from __future__ import annotations

from memsys.access import Atomic, Scope
from shires.ir.types import LANES, Type, u8, u16, u32, u64, vector
from shires.ir.values import Value
from shires.isa.costs import Cost
from shires.isa.hart import Hart
from shires.isa.table import MemoryAccess, et_insn, insn

CUSTOM = "0001011"
WORD, REGISTER = MemoryAccess(4), MemoryAccess(vector.nbytes)
# The letter in a mnemonic, and the lowest bit of funct7.
SCOPES = [("l", "0", Scope.LOCAL), ("g", "1", Scope.GLOBAL)]


@insn("flw fd, imm(rs1)", "imm[11:0] rs1 010 fd 0000111", Cost.LOAD, WORD)
def flw(h: Hart, fd: int, rs1: int, imm: int) -> None:
    h.scalar[fd] = h.memory.load(u32, rs1, imm)


@insn("fsw fs2, imm(rs1)", "imm[11:5] fs2 rs1 010 imm[4:0] 0100111", access=WORD)
def fsw(h: Hart, fs2: int, rs1: int, imm: int) -> None:
    h.memory.store(h.f[fs2].lane(0), rs1, imm)


@et_insn("flq2 fd, imm(rs1)", "imm[11:0] rs1 101 fd 0000111", Cost.LOAD, REGISTER)
def flq2(h: Hart, fd: int, rs1: int, imm: int) -> None:
    h.f[fd] = h.memory.load(vector, rs1, imm)


@et_insn("fsq2 fs2, imm(rs1)", "imm[11:5] fs2 rs1 101 imm[4:0] 0100111", access=REGISTER)
def fsq2(h: Hart, fs2: int, rs1: int, imm: int) -> None:
    h.memory.store(h.f[fs2], rs1, imm)


@et_insn("fbc.ps fd, imm(rs1)", f"imm[11:0] rs1 000 fd {CUSTOM}", Cost.LOAD, WORD)
def fbc_ps(h: Hart, fd: int, rs1: int, imm: int) -> None:
    h.packed[fd] = h.memory.load(u32, rs1, imm, h.m[0]).splat()


@et_insn("flw.ps fd, imm(rs1)", f"imm[11:0] rs1 010 fd {CUSTOM}", Cost.LOAD, WORD)
def flw_ps(h: Hart, fd: int, rs1: int, imm: int) -> None:
    h.packed[fd] = h.memory.load(vector, rs1, imm, h.m[0])


@et_insn("fsw.ps fs2, imm(rs1)", f"imm[11:5] fs2 rs1 110 imm[4:0] {CUSTOM}", access=WORD)
def fsw_ps(h: Hart, fs2: int, rs1: int, imm: int) -> None:
    h.memory.store(h.f[fs2], rs1, imm, h.m[0])


def gather_and_scatter(suffix: str, low_bits: str, funct3: str, size: int, scope: Scope) -> None:
    access = MemoryAccess(size, scope)
    high_bits = "01" if scope == Scope.PLAIN else "10"

    @et_insn(
        f"fg{suffix}.ps fd, fs1(rs2)",
        f"{high_bits}{low_bits} rs2 fs1 {funct3} fd {CUSTOM}",
        Cost.LANE_BY_LANE,
        access,
    )
    def gather(h: Hart, fd: int, fs1: int, rs2: int) -> None:
        h.packed[fd] = h.memory.gather(scope, size, h.x[rs2], h.f[fs1])

    @et_insn(
        f"fsc{suffix}.ps fs3, fs1(rs2)",
        f"11{low_bits} rs2 fs1 {funct3} fs3 {CUSTOM}",
        Cost.LANE_BY_LANE,
        access,
    )
    def scatter(h: Hart, fs3: int, fs1: int, rs2: int) -> None:
        h.memory.scatter(scope, size, h.x[rs2], h.f[fs1], h.f[fs3])


def _offsets_in_block(selectors: Value, base: Value, size: int) -> Value:
    """Return lane offsets that wrap inside the aligned 32 bytes around `base`."""
    width = 6 - size.bit_length()
    shifts = selectors.code.constants(u64, [lane * width for lane in range(LANES)])
    return (selectors.u64.splat() >> shifts).u32 * size + base.u32 & 32 - size


def block_gather_and_scatter(letter: str, low_bits: str, size: int) -> None:
    access = MemoryAccess(size)

    @et_insn(
        f"fg32{letter}.ps fd, rs1(rs2)", f"00{low_bits} rs2 rs1 001 fd {CUSTOM}", Cost.LOAD, access
    )
    def gather(h: Hart, fd: int, rs1: int, rs2: int) -> None:
        offsets = _offsets_in_block(h.x[rs1], h.x[rs2], size)
        h.packed[fd] = h.memory.gather(Scope.PLAIN, size, h.x[rs2] & -32, offsets)

    @et_insn(
        f"fsc32{letter}.ps fs3, rs1(rs2)", f"10{low_bits} rs2 rs1 001 fs3 {CUSTOM}", access=access
    )
    def scatter(h: Hart, fs3: int, rs1: int, rs2: int) -> None:
        offsets = _offsets_in_block(h.x[rs1], h.x[rs2], size)
        h.memory.scatter(Scope.PLAIN, size, h.x[rs2] & -32, offsets, h.f[fs3])


def vector_bypass(letter: str, scope_bit: str, scope: Scope) -> None:
    access = MemoryAccess(4, scope)

    @et_insn(
        f"flw{letter}.ps fd, (rs1)",
        f"000100{scope_bit} 00000 rs1 111 fd {CUSTOM}",
        Cost.LOAD,
        access,
    )
    def load(h: Hart, fd: int, rs1: int) -> None:
        h.packed[fd] = h.memory.load_past_l1(scope, h.x[rs1])

    @et_insn(
        f"fsw{letter}.ps fs3, (rs1)", f"010100{scope_bit} 00000 rs1 111 fs3 {CUSTOM}", access=access
    )
    def store(h: Hart, fs3: int, rs1: int) -> None:
        # Silicon ignores the mask here, whatever the manual says.
        h.memory.store_past_l1(scope, h.x[rs1], h.f[fs3])


def scalar_bypass(name: str, funct7: str, type: Type, scope: Scope) -> None:
    @et_insn(
        f"{name} rs2, (rs1)",
        f"{funct7} rs2 rs1 011 ----- 0111011",
        access=MemoryAccess(type.nbytes, scope),
    )
    def meaning(h: Hart, rs1: int, rs2: int) -> None:
        h.memory.store_past_l1(scope, h.x[rs1], h.x[rs2].to(type))


def scalar_atomic(name: str, bits: str, size: int, scope: Scope, operation: Atomic) -> None:
    funct7, funct3 = bits.split()
    access = MemoryAccess(size, scope, is_atomic=True)

    @et_insn(f"{name} rd, rs2, (rs1)", f"{funct7} rs2 rs1 {funct3} rd 0111011", access=access)
    def meaning(h: Hart, rd: int, rs1: int, rs2: int) -> None:
        expected = h.x[31 if operation == Atomic.CMPSWAP else 0]
        h.x[rd] = h.memory.atomic(scope, operation, size, h.x[rs1], h.x[rs2], expected, rd)


def packed_atomic(name: str, funct7: str, scope: Scope, operation: Atomic) -> None:
    access = MemoryAccess(4, scope, is_atomic=True)

    @et_insn(f"{name} fd, fs1(rs2)", f"{funct7} rs2 fs1 100 fd {CUSTOM}", Cost.LANE_BY_LANE, access)
    def meaning(h: Hart, fd: int, fs1: int, rs2: int) -> None:
        h.packed[fd] = h.memory.packed_atomic(scope, operation, h.x[rs2], h.f[fs1], h.f[fd])


SCALAR_ATOMICS = {
    Atomic.ADD: "00000",
    Atomic.SWAP: "00001",
    Atomic.XOR: "00100",
    Atomic.OR: "01000",
    Atomic.AND: "01100",
    Atomic.MIN: "10000",
    Atomic.MAX: "10100",
    Atomic.MINU: "11000",
    Atomic.MAXU: "11100",
    Atomic.CMPSWAP: "11110",
}
PACKED_ATOMICS = {
    Atomic.ADD: "000011",
    Atomic.SWAP: "000111",
    Atomic.AND: "001011",
    Atomic.OR: "001111",
    Atomic.XOR: "010011",
    Atomic.MIN: "010111",
    Atomic.MAX: "011011",
    Atomic.MINU: "011111",
    Atomic.MAXU: "100011",
    Atomic.FLOAT_MIN: "011000",
    Atomic.FLOAT_MAX: "010100",
}

for _width, _bits, _size in (("b", "00100", 1), ("h", "01000", 2), ("w", "10000", 4)):
    gather_and_scatter(_width, _bits, "001", _size, Scope.PLAIN)
    block_gather_and_scatter(_width, _bits, _size)

for _letter, _bit, _scope in SCOPES:
    vector_bypass(_letter, _bit, _scope)
    scalar_bypass(f"sb{_letter}", f"000100{_bit}", u8, _scope)
    scalar_bypass(f"sh{_letter}", f"000110{_bit}", u16, _scope)
    for _width, _bits, _size in (("b", "0000", 1), ("h", "0010", 2), ("w", "0100", 4)):
        gather_and_scatter(_width + _letter, _bits + _bit, "111", _size, _scope)
    for _operation, _bits in SCALAR_ATOMICS.items():
        _name = f"amo{_operation.name.lower()}{_letter}"
        scalar_atomic(f"{_name}.w", f"{_bits}0{_bit} 010", 4, _scope, _operation)
        scalar_atomic(f"{_name}.d", f"{_bits}0{_bit} 011", 8, _scope, _operation)
    for _operation, _bits in PACKED_ATOMICS.items():
        _float, _, _name = _operation.name.lower().rpartition("_")
        _name = f"famo{_name}{_letter}.{'ps' if _float else 'pi'}"
        packed_atomic(_name, _bit + _bits, _scope, _operation)
