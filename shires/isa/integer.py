"""The integer instructions of RV64I, and multiplication and division."""

from __future__ import annotations

import operator
from collections.abc import Callable

from shires.ir.types import Type, i8, i16, i32, i64, u8, u16, u32, u64, u128
from shires.ir.values import Value, where
from shires.isa.costs import Cost
from shires.isa.hart import Hart
from shires.isa.table import MemoryAccess, et_insn, insn

Binary = Callable[[Value, Value], Value]


def shift_left(a: Value, b: Value) -> Value:
    return a << (b & a.type.bits - 1)


def shift_right(a: Value, b: Value) -> Value:
    return a >> (b & a.type.bits - 1)


def _safe_divisor(a: Value, b: Value) -> Value:
    """Divide by 1 in the two cases that trap on the host. For the overflow, that is also right."""
    traps = b.eq(0)
    if a.type.kind == "i":
        traps |= a.eq(1 << a.type.bits - 1) & b.eq(-1)
    return where(traps, 1, b)


def divide(a: Value, b: Value) -> Value:
    return where(b.eq(0), -1, a / _safe_divisor(a, b))


def remainder(a: Value, b: Value) -> Value:
    return where(b.eq(0), a, a % _safe_divisor(a, b))


def high_product(a: Value, b: Value) -> Value:
    """Each factor is extended by its own signedness."""
    return a.to(u128) * b.to(u128) >> 64


def _widened(result: Value) -> Value:
    """A 32-bit result is sign-extended, even an unsigned one."""
    return result.i32 if result.type.bits == 32 else result


def register_form(
    name: str, bits: str, type: Type, operation: Binary, cost: Cost = Cost.ONE_SLOT
) -> None:
    funct7, funct3 = bits.split()
    opcode = "0111011" if type.bits == 32 else "0110011"

    @insn(f"{name} rd, rs1, rs2", f"{funct7} rs2 rs1 {funct3} rd {opcode}", cost)
    def meaning(h: Hart, rd: int, rs1: int, rs2: int) -> None:
        h.x[rd] = _widened(operation(h.x[rs1].to(type), h.x[rs2].to(type)))


def immediate_form(name: str, bits: str, type: Type, operation: Binary) -> None:
    *high, funct3 = bits.split()
    opcode = "0011011" if type.bits == 32 else "0010011"
    field = "uimm" if high else "imm"
    top = f"{high[0]} uimm[{11 - len(high[0])}:0]" if high else "imm[11:0]"

    @insn(f"{name} rd, rs1, {field}", f"{top} rs1 {funct3} rd {opcode}")
    def meaning(h: Hart, rd: int, rs1: int, imm: int = 0, uimm: int = 0) -> None:
        source = h.x[rs1].to(type)
        h.x[rd] = _widened(operation(source, source.like(imm | uimm)))


register_form("add", "0000000 000", i64, operator.add)
register_form("sub", "0100000 000", i64, operator.sub)
register_form("sll", "0000000 001", u64, shift_left)
register_form("slt", "0000000 010", i64, operator.lt)
register_form("sltu", "0000000 011", u64, operator.lt)
register_form("xor", "0000000 100", i64, operator.xor)
register_form("srl", "0000000 101", u64, shift_right)
register_form("sra", "0100000 101", i64, shift_right)
register_form("or", "0000000 110", i64, operator.or_)
register_form("and", "0000000 111", i64, operator.and_)
register_form("addw", "0000000 000", i32, operator.add)
register_form("subw", "0100000 000", i32, operator.sub)
register_form("sllw", "0000000 001", u32, shift_left)
register_form("srlw", "0000000 101", u32, shift_right)
register_form("sraw", "0100000 101", i32, shift_right)

register_form("mul", "0000001 000", i64, operator.mul, Cost.MULTIPLY)
register_form("mulh", "0000001 001", i64, high_product, Cost.MULTIPLY)
register_form("mulhsu", "0000001 010", i64, lambda a, b: high_product(a, b.u64), Cost.MULTIPLY)
register_form("mulhu", "0000001 011", u64, high_product, Cost.MULTIPLY)
register_form("div", "0000001 100", i64, divide, Cost.DIVIDE)
register_form("divu", "0000001 101", u64, divide, Cost.DIVIDE)
register_form("rem", "0000001 110", i64, remainder, Cost.DIVIDE)
register_form("remu", "0000001 111", u64, remainder, Cost.DIVIDE)
register_form("mulw", "0000001 000", i32, operator.mul, Cost.MULTIPLY_WORD)
register_form("divw", "0000001 100", i32, divide, Cost.DIVIDE_WORD)
register_form("divuw", "0000001 101", u32, divide, Cost.DIVIDE_WORD)
register_form("remw", "0000001 110", i32, remainder, Cost.DIVIDE_WORD)
register_form("remuw", "0000001 111", u32, remainder, Cost.DIVIDE_WORD)

immediate_form("addi", "000", i64, operator.add)
immediate_form("slti", "010", i64, operator.lt)
immediate_form("sltiu", "011", u64, operator.lt)
immediate_form("xori", "100", i64, operator.xor)
immediate_form("ori", "110", i64, operator.or_)
immediate_form("andi", "111", i64, operator.and_)
immediate_form("slli", "000000 001", u64, operator.lshift)
immediate_form("srli", "000000 101", u64, operator.rshift)
immediate_form("srai", "010000 101", i64, operator.rshift)
immediate_form("addiw", "000", i32, operator.add)
immediate_form("slliw", "0000000 001", u32, operator.lshift)
immediate_form("srliw", "0000000 101", u32, operator.rshift)
immediate_form("sraiw", "0100000 101", i32, operator.rshift)


@insn("lui rd, imm", "imm[19:0] rd 0110111")
def lui(h: Hart, rd: int, imm: int) -> None:
    h.x[rd] = imm << 12


@insn("auipc rd, imm", "imm[19:0] rd 0010111")
def auipc(h: Hart, rd: int, imm: int) -> None:
    h.x[rd] = h.pc + (imm << 12)


@et_insn("packb rd, rs1, rs2", "1000000 rs2 rs1 110 rd 0111011")
def packb(h: Hart, rd: int, rs1: int, rs2: int) -> None:
    h.x[rd] = h.x[rs1] & 0xFF | (h.x[rs2] & 0xFF) << 8


@insn("jal rd, offset", "offset[20|10:1|11|19:12] rd 1101111")
def jal(h: Hart, rd: int, offset: int) -> None:
    h.x[rd] = h.next_pc
    h.jump(h.pc + offset, is_call=rd != 0)


@insn("jalr rd, imm(rs1)", "imm[11:0] rs1 000 rd 1100111")
def jalr(h: Hart, rd: int, rs1: int, imm: int) -> None:
    target = h.x[rs1] + imm & -2
    h.x[rd] = h.next_pc
    h.jump(target, is_call=rd != 0)


def branch(name: str, funct3: str, type: Type, holds: Binary) -> None:
    @insn(f"{name} rs1, rs2, offset", f"offset[12|10:5] rs2 rs1 {funct3} offset[4:1|11] 1100011")
    def meaning(h: Hart, rs1: int, rs2: int, offset: int) -> None:
        h.branch(holds(h.x[rs1].to(type), h.x[rs2].to(type)), h.pc + offset)


branch("beq", "000", i64, Value.eq)
branch("bne", "001", i64, Value.ne)
branch("blt", "100", i64, operator.lt)
branch("bge", "101", i64, operator.ge)
branch("bltu", "110", u64, operator.lt)
branch("bgeu", "111", u64, operator.ge)


def load(name: str, funct3: str, type: Type) -> None:
    @insn(
        f"{name} rd, imm(rs1)",
        f"imm[11:0] rs1 {funct3} rd 0000011",
        Cost.LOAD,
        MemoryAccess(type.nbytes),
    )
    def meaning(h: Hart, rd: int, rs1: int, imm: int) -> None:
        h.x[rd] = h.memory.load(type, rs1, imm)


def store(name: str, funct3: str, type: Type) -> None:
    @insn(
        f"{name} rs2, imm(rs1)",
        f"imm[11:5] rs2 rs1 {funct3} imm[4:0] 0100011",
        access=MemoryAccess(type.nbytes),
    )
    def meaning(h: Hart, rs1: int, rs2: int, imm: int) -> None:
        h.memory.store(h.x[rs2].to(type), rs1, imm)


load("lb", "000", i8)
load("lh", "001", i16)
load("lw", "010", i32)
load("ld", "011", i64)
load("lbu", "100", u8)
load("lhu", "101", u16)
load("lwu", "110", u32)
store("sb", "000", u8)
store("sh", "001", u16)
store("sw", "010", u32)
store("sd", "011", u64)
