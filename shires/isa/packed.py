"""Packed integers, lane moves and the mask registers."""

from __future__ import annotations

import operator
from collections.abc import Callable

from shires.ir.types import LANES, Type, bit, i32, u8, u16, u32, vector
from shires.ir.values import Value, where
from shires.isa.costs import Cost
from shires.isa.hart import Hart
from shires.isa.integer import Binary
from shires.isa.table import et_insn

PACKED = "1111011"


def _lanes(result: Value) -> Value:
    """A comparison fills its lane with ones."""
    return -result.u32 if result.type.bits == 1 else result.u32


def binary(
    name: str, bits: str, type: Type, operation: Binary, cost: Cost = Cost.PACKED_INTEGER
) -> None:
    funct7, funct3 = bits.split()

    @et_insn(f"{name}.pi fd, fs1, fs2", f"{funct7} fs2 fs1 {funct3} fd {PACKED}", cost)
    def meaning(h: Hart, fd: int, fs1: int, fs2: int) -> None:
        h.packed[fd] = _lanes(operation(h.f[fs1].to(type), h.f[fs2].to(type)))


def unary(name: str, bits: str, operation: Callable[[Value], Value]) -> None:
    funct7, selector, funct3 = bits.split()

    @et_insn(
        f"{name}.pi fd, fs1", f"{funct7} {selector} fs1 {funct3} fd {PACKED}", Cost.PACKED_INTEGER
    )
    def meaning(h: Hart, fd: int, fs1: int) -> None:
        h.packed[fd] = operation(h.f[fs1])


def immediate(name: str, pattern: str, type: Type, operation: Binary) -> None:
    field = "uimm" if "uimm" in pattern else "imm"

    @et_insn(f"{name}.pi fd, fs1, {field}", pattern, Cost.PACKED_INTEGER)
    def meaning(h: Hart, fd: int, fs1: int, imm: int = 0, uimm: int = 0) -> None:
        source = h.f[fs1].to(type)
        h.packed[fd] = operation(source, source.like(imm | uimm))


def _packed_and_repeated(a: Value, type: Type) -> Value:
    return a.to(type).shuffle(list(range(LANES)) * (32 // type.bits)).view(u32)


binary("fadd", "0000011 000", u32, operator.add)
binary("fsub", "0000111 000", u32, operator.sub)
binary("fxor", "0000011 100", u32, operator.xor)
binary("for", "0000011 110", u32, operator.or_)
binary("fand", "0000011 111", u32, operator.and_)
binary("fsll", "0000011 001", u32, lambda a, b: where(b < 32, a << b, 0))
binary("fsrl", "0000011 101", u32, lambda a, b: where(b < 32, a >> b, 0))
binary("fsra", "0000111 101", i32, lambda a, b: a >> b.u32.min(31))
binary("fmul", "0001011 000", u32, operator.mul, Cost.FLOAT)
binary("fmulh", "0001011 001", i32, lambda a, b: a.i64 * b.i64 >> 32, Cost.FLOAT)
binary("fmulhu", "0001011 010", u32, lambda a, b: a.u64 * b.u64 >> 32, Cost.FLOAT)
binary("fmin", "0010111 000", i32, Value.min)
binary("fmax", "0010111 001", i32, Value.max)
binary("fminu", "0010111 010", u32, Value.min)
binary("fmaxu", "0010111 011", u32, Value.max)
binary("fle", "1010011 000", i32, operator.le)
binary("flt", "1010011 001", i32, operator.lt)
binary("feq", "1010011 010", i32, Value.eq)
binary("fltu", "1010011 011", u32, operator.lt)
unary("fnot", "0000011 00000 010", operator.invert)
unary("fsat8", "0000011 00000 011", lambda a: a.i32.max(-128).min(127) & 0xFF)
unary("fsatu8", "0000011 00001 011", lambda a: a.i32.max(0).min(255))
unary("fpackrepb", "0010011 00000 000", lambda a: _packed_and_repeated(a, u8))
unary("fpackreph", "0010011 00000 001", lambda a: _packed_and_repeated(a, u16))
immediate("faddi", "imm[9:5] 10 imm[4:0] fs1 000 fd 0111111", u32, operator.add)
immediate("fandi", "imm[9:5] 10 imm[4:0] fs1 001 fd 0111111", u32, operator.and_)
immediate("fslli", f"0100111 uimm[4:0] fs1 001 fd {PACKED}", u32, operator.lshift)
immediate("fsrli", f"0100111 uimm[4:0] fs1 101 fd {PACKED}", u32, operator.rshift)
immediate("fsrai", f"0100111 uimm[4:0] fs1 111 fd {PACKED}", i32, operator.rshift)


@et_insn("fbci.pi fd, imm", "imm[19:0] fd 1011111", Cost.PACKED_INTEGER)
def fbci_pi(h: Hart, fd: int, imm: int) -> None:
    h.packed[fd] = h.constant(vector, imm)


@et_insn("fbcx.ps fd, rs1", "------------ rs1 011 fd 0001011", Cost.PACKED_INTEGER)
def fbcx_ps(h: Hart, fd: int, rs1: int) -> None:
    h.packed[fd] = h.x[rs1].u32.splat()


@et_insn("fcmov.ps fd, fs1, fs2, fs3", "fs3 10 fs2 fs1 010 fd 0111111", Cost.PACKED_INTEGER)
def fcmov_ps(h: Hart, fd: int, fs1: int, fs2: int, fs3: int) -> None:
    h.packed[fd] = where(h.f[fs1].ne(0), h.f[fs2], h.f[fs3])


@et_insn("fcmovm.ps fd, fs1, fs2", "0000000 fs2 fs1 000 fd 1110111", Cost.PACKED_INTEGER)
def fcmovm_ps(h: Hart, fd: int, fs1: int, fs2: int) -> None:
    h.f[fd] = where(h.m[0], h.f[fs1], h.f[fs2])


@et_insn(
    "fswizz.ps fd, fs1, uimm", f"1110011 uimm[7:3] fs1 uimm[2:0] fd {PACKED}", Cost.PACKED_INTEGER
)
def fswizz_ps(h: Hart, fd: int, fs1: int, uimm: int) -> None:
    h.packed[fd] = h.f[fs1].shuffle([lane & 4 | uimm >> lane % 4 * 2 & 3 for lane in range(LANES)])


@et_insn(
    "fmvz.x.ps rd, fs1, uimm", f"1110000 00 uimm[2:0] fs1 000 rd {PACKED}", Cost.MOVE_TO_INTEGER
)
def fmvz_x_ps(h: Hart, rd: int, fs1: int, uimm: int) -> None:
    h.x[rd] = h.f[fs1].lane(uimm)


@et_insn(
    "fmvs.x.ps rd, fs1, uimm", f"1110000 00 uimm[2:0] fs1 010 rd {PACKED}", Cost.MOVE_TO_INTEGER
)
def fmvs_x_ps(h: Hart, rd: int, fs1: int, uimm: int) -> None:
    h.x[rd] = h.f[fs1].lane(uimm).i32


@et_insn("fltm.pi md, fs1, fs2", f"0011111 fs2 fs1 000 00 md {PACKED}", Cost.MASK)
def fltm_pi(h: Hart, md: int, fs1: int, fs2: int) -> None:
    h.m.merge(md, h.f[fs1].i32 < h.f[fs2].i32)


@et_insn("fsetm.pi md, fs1", f"1010011 00000 fs1 100 00 md {PACKED}", Cost.MASK)
def fsetm_pi(h: Hart, md: int, fs1: int) -> None:
    h.m.merge(md, h.f[fs1].ne(0))


def mask_logic(name: str, funct3: str, operation: Binary) -> None:
    @et_insn(
        f"{name} md, ms1, ms2",
        f"0110011 00 ms2 00 ms1 {funct3} 00 md {PACKED}",
        Cost.MASK,
    )
    def meaning(h: Hart, md: int, ms1: int, ms2: int) -> None:
        h.m[md] = operation(h.m[ms1], h.m[ms2])


mask_logic("maskxor", "100", operator.xor)
mask_logic("maskor", "110", operator.or_)
mask_logic("maskand", "111", operator.and_)


@et_insn("masknot md, ms1", f"0110011 00000 00 ms1 010 00 md {PACKED}", Cost.MASK)
def masknot(h: Hart, md: int, ms1: int) -> None:
    h.m[md] = ~h.m[ms1]


@et_insn("maskpopc rd, ms1", f"0101001 00000 00 ms1 000 rd {PACKED}", Cost.MOVE_TO_INTEGER)
def maskpopc(h: Hart, rd: int, ms1: int) -> None:
    h.x[rd] = h.m[ms1].view(u8).intrinsic("ctpop")


@et_insn("maskpopcz rd, ms1", f"0101010 00000 00 ms1 000 rd {PACKED}", Cost.MOVE_TO_INTEGER)
def maskpopcz(h: Hart, rd: int, ms1: int) -> None:
    h.x[rd] = (~h.m[ms1]).view(u8).intrinsic("ctpop")


@et_insn("mov.m.x md, rs1, uimm", f"0101011 uimm[7:3] rs1 uimm[2:0] 00 md {PACKED}", Cost.MASK)
def mov_m_x(h: Hart, md: int, rs1: int, uimm: int) -> None:
    h.m[md] = (h.x[rs1].to(u8) | uimm).view(bit)


@et_insn("mova.x.m rd", f"1101011 00000 00000 000 rd {PACKED}", Cost.MOVE_TO_INTEGER)
def mova_x_m(h: Hart, rd: int) -> None:
    h.x[rd] = h.m.all


@et_insn("mova.m.x rs1", f"1101011 00000 rs1 001 00000 {PACKED}", Cost.MASK)
def mova_m_x(h: Hart, rs1: int) -> None:
    h.m.all = h.x[rs1]
