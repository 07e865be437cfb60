"""Scalar and packed single precision. A scalar operation is the packed one on lane 0."""

from __future__ import annotations

from collections.abc import Callable

from shires.fpu import approximate
from shires.fpu.formats import SIGN, classify
from shires.fpu.unit import Fpu, Rounding
from shires.ir.types import i32, u32, vector
from shires.ir.values import Value
from shires.isa.costs import Cost
from shires.isa.hart import Hart
from shires.isa.table import et_insn, insn

SCALAR, PACKED = "1010011", "1111011"
Operation = Callable[..., Value]


def _sources(pattern: str) -> list[str]:
    return sorted(token for token in pattern.split() if token.startswith("fs"))


def arithmetic(
    name: str, pattern: str, operation: Operation, cost: Cost = Cost.FLOAT, rm: int = Rounding.RNE
) -> None:
    """`operation` takes the unit and the source registers; `rm` serves if there is no field."""
    sources = _sources(pattern)
    scalar = name.endswith(".s")
    operands = ", ".join(["fd", *sources, *(["rm"] if " rm " in pattern else [])])

    @insn(f"{name} {operands}", pattern, cost, standard=scalar)
    def meaning(h: Hart, fd: int, rm: int = rm, **fields: int) -> None:
        with h.fpu(rm, scalar=scalar) as fpu:
            result = operation(fpu, *(h.f[fields[source]] for source in sources))
        (h.scalar if scalar else h.packed)[fd] = result


def scalar_and_packed(
    name: str, pattern: str, operation: Operation, cost: Cost = Cost.FLOAT
) -> None:
    arithmetic(f"{name}.s", f"{pattern} fd {SCALAR}", operation, cost)
    arithmetic(f"{name}.ps", f"{pattern} fd {PACKED}", operation, cost)


def sign_injection(name: str, funct3: str, operation: Callable[[Value, Value], Value]) -> None:
    pattern = f"0010000 fs2 fs1 {funct3}"
    scalar_and_packed(name, pattern, lambda _, a, b: operation(a, b), Cost.PACKED_INTEGER)


def fused(name: str, variant: str, operation: Operation) -> None:
    arithmetic(f"{name}.s", f"fs3 00 fs2 fs1 rm fd 100{variant}11", operation)
    arithmetic(f"{name}.ps", f"fs3 {variant} fs2 fs1 rm fd 1011011", operation)


def unary(
    name: str, bits: str, operation: Operation, cost: Cost = Cost.FLOAT, rm: int = Rounding.RNE
) -> None:
    funct7, selector, funct3 = bits.split()
    arithmetic(name, f"{funct7} {selector} fs1 {funct3} fd {PACKED}", operation, cost, rm)


scalar_and_packed("fadd", "0000000 fs2 fs1 rm", Fpu.add)
scalar_and_packed("fsub", "0000100 fs2 fs1 rm", lambda fpu, a, b: fpu.add(a, b ^ SIGN))
scalar_and_packed("fmul", "0001000 fs2 fs1 rm", Fpu.multiply)
sign_injection("fsgnj", "000", lambda a, b: a & ~SIGN | b & SIGN)
sign_injection("fsgnjn", "001", lambda a, b: a & ~SIGN | ~b & SIGN)
sign_injection("fsgnjx", "010", lambda a, b: a ^ b & SIGN)
scalar_and_packed("fmin", "0010100 fs2 fs1 000", Fpu.minimum)
scalar_and_packed("fmax", "0010100 fs2 fs1 001", Fpu.maximum)
fused("fmadd", "00", Fpu.fma)
fused("fmsub", "01", lambda fpu, a, b, c: fpu.fma(a, b, c ^ SIGN))
fused("fnmsub", "10", lambda fpu, a, b, c: fpu.fma(a ^ SIGN, b, c))
fused("fnmadd", "11", lambda fpu, a, b, c: fpu.fma(a ^ SIGN, b, c ^ SIGN))

unary("fround.ps", "0101100 00001 rm", Fpu.round)
unary("ffrc.ps", "0101100 00010 000", Fpu.fraction)
unary("flog.ps", "0101100 00011 000", approximate.log2, Cost.EXP_LOG)
unary("fexp.ps", "0101100 00100 000", approximate.exp2, Cost.EXP_LOG)
unary("frcp.ps", "0101100 00111 000", approximate.reciprocal, Cost.RECIPROCAL)
unary("fclass.ps", "1110000 00000 001", lambda _, a: classify(a))
unary("fcvt.pw.ps", "1100000 00000 rm", lambda fpu, a: fpu.to_integer(a, i32))
unary("fcvt.pwu.ps", "1100000 00001 rm", lambda fpu, a: fpu.to_integer(a, u32))
unary("fcvt.ps.pw", "1101000 00000 rm", lambda fpu, a: fpu.from_integer(a.i32))
unary("fcvt.ps.pwu", "1101000 00001 rm", Fpu.from_integer)
unary("fcvt.ps.f16", "1101000 01010 000", Fpu.from_half)
unary("fcvt.f16.ps", "1101100 01001 000", Fpu.to_half, rm=Rounding.DYN)


def comparison(name: str, relation: str, holds: Operation) -> None:
    @insn(
        f"{name}.s rd, fs1, fs2",
        f"1010000 fs2 fs1 0{relation} rd {SCALAR}",
        Cost.COMPARE_TO_INTEGER,
    )
    def scalar(h: Hart, rd: int, fs1: int, fs2: int) -> None:
        with h.fpu(scalar=True) as fpu:
            h.x[rd] = holds(fpu, h.f[fs1], h.f[fs2]).lane(0)

    @et_insn(
        f"{name}m.ps md, fs1, fs2",
        f"1010000 fs2 fs1 1{relation} 00 md {PACKED}",
        Cost.COMPARE_TO_MASK,
    )
    def into_mask(h: Hart, md: int, fs1: int, fs2: int) -> None:
        with h.fpu() as fpu:
            result = holds(fpu, h.f[fs1], h.f[fs2])
        h.m.merge(md, result)

    pattern = f"1010000 fs2 fs1 0{relation} fd {PACKED}"
    arithmetic(f"{name}.ps", pattern, lambda fpu, a, b: -holds(fpu, a, b).u32)


comparison("fle", "00", Fpu.less_or_equal)
comparison("flt", "01", Fpu.less)
comparison("feq", "10", Fpu.equal)


def conversions(word: str, selector: str) -> None:
    type = u32 if word == "wu" else i32

    @insn(
        f"fcvt.{word}.s rd, fs1, rm",
        f"1100000 {selector} fs1 rm rd {SCALAR}",
        Cost.COMPARE_TO_INTEGER,
    )
    def to_integer(h: Hart, rd: int, fs1: int, rm: int) -> None:
        with h.fpu(rm, scalar=True) as fpu:
            h.x[rd] = fpu.to_integer(h.f[fs1], type).lane(0).i32

    @insn(f"fcvt.s.{word} fd, rs1, rm", f"1101000 {selector} rs1 rm fd {SCALAR}", Cost.FLOAT)
    def from_integer(h: Hart, fd: int, rs1: int, rm: int) -> None:
        with h.fpu(rm, scalar=True) as fpu:
            h.scalar[fd] = fpu.from_integer(h.x[rs1].to(type).splat())


conversions("w", "00000")
conversions("wu", "00001")


@insn("fclass.s rd, fs1", f"1110000 00000 fs1 001 rd {SCALAR}", Cost.COMPARE_TO_INTEGER)
def fclass_s(h: Hart, rd: int, fs1: int) -> None:
    h.x[rd] = classify(h.f[fs1]).lane(0)


@insn("fmv.x.w rd, fs1", f"1110000 00000 fs1 000 rd {SCALAR}", Cost.MOVE_TO_INTEGER)
def fmv_x_w(h: Hart, rd: int, fs1: int) -> None:
    h.x[rd] = h.f[fs1].lane(0).i32


@insn("fmv.w.x fd, rs1", f"1111000 00000 rs1 000 fd {SCALAR}", Cost.PACKED_INTEGER)
def fmv_w_x(h: Hart, fd: int, rs1: int) -> None:
    h.scalar[fd] = h.x[rs1].u32


@et_insn("fbci.ps fd, uimm", "uimm[19:0] fd 0011111", Cost.PACKED_INTEGER)
def fbci_ps(h: Hart, fd: int, uimm: int) -> None:
    # The last hex digit repeats and is rounded, which spells thirds, fifths and the like.
    digit = uimm & 15
    h.packed[fd] = h.constant(vector, uimm << 12 | digit << 8 | digit << 4 | digit + digit // 8)
