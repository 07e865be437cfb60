"""Scalar and packed single precision."""

import math
import operator

from tests.shires.reference.floats import HALF, SIGN, SINGLE, Unit, classify
from tests.shires.reference.hart import DYNAMIC, MEANINGS, defines, signed, unsigned


def unit(h, mode=DYNAMIC):
    return Unit(h.csr, h.csr["frm"] if mode == DYNAMIC else mode)


def on_lane(h, arity, operation, operands):
    """`operands` are the source registers, then the rounding mode if there is one."""
    fpu = unit(h, *operands[arity:])
    return lambda lane: operation(fpu, *(h.f[source][lane] for source in operands[:arity]))


def packed(name, arity, operation):
    MEANINGS[name] = lambda h, fd, *rest: h.set_lanes(fd, on_lane(h, arity, operation, rest))


def both(name, arity, operation):
    @defines(f"{name}.s")
    def scalar(h, fd, *rest):
        h.set_scalar(fd, on_lane(h, arity, operation, rest)(0))

    packed(f"{name}.ps", arity, operation)


def to_integer(scalar_name, packed_name, arity, operation):
    @defines(scalar_name)
    def scalar(h, rd, *rest):
        h.set_x(rd, signed(on_lane(h, arity, operation, rest)(0), 32))

    packed(packed_name, arity, operation)


def from_integer(scalar_name, packed_name, view):
    @defines(scalar_name)
    def scalar(h, fd, rs1, mode):
        h.set_scalar(fd, unit(h, mode).rounded(view(h.x[rs1], 32)))

    packed(packed_name, 1, lambda fpu, a: fpu.rounded(view(a, 32)))


def comparison(name, relation):
    def holds(fpu, a, b):
        return fpu.compare(relation, a, b, quiet=name == "feq")

    packed(f"{name}.ps", 2, lambda *operands: -holds(*operands))
    MEANINGS[f"{name}.s"] = lambda h, rd, *fs: h.set_x(rd, on_lane(h, 2, holds, fs)(0))
    MEANINGS[f"{name}m.ps"] = lambda h, md, *fs: h.set_mask_lanes(md, on_lane(h, 2, holds, fs))


both("fadd", 2, Unit.add)
both("fsub", 2, lambda fpu, a, b: fpu.add(a, b ^ SIGN))
both("fmul", 2, Unit.multiply)
both("fmadd", 3, Unit.fma)
both("fmsub", 3, lambda fpu, a, b, c: fpu.sum(fpu.product(a, b), -fpu.operand(c)))
both("fnmsub", 3, lambda fpu, a, b, c: fpu.sum(-fpu.product(a, b), fpu.operand(c)))
both("fnmadd", 3, lambda fpu, a, b, c: fpu.sum(-fpu.product(a, b), -fpu.operand(c)))
both("fmin", 2, lambda fpu, a, b: fpu.extreme(min, a, b))
both("fmax", 2, lambda fpu, a, b: fpu.extreme(max, a, b))
both("fsgnj", 2, lambda _, a, b: a % SIGN + SIGN * (b >= SIGN))
both("fsgnjn", 2, lambda _, a, b: a % SIGN + SIGN * (b < SIGN))
both("fsgnjx", 2, lambda _, a, b: a % SIGN + SIGN * ((a >= SIGN) != (b >= SIGN)))
packed("fround.ps", 1, Unit.round)
packed("ffrc.ps", 1, lambda fpu, a: SINGLE.bits(math.modf(fpu.operand(a))[0]))
packed("fcvt.ps.f16", 1, lambda fpu, a: SINGLE.bits(fpu.operand(unsigned(a, 16), HALF)))
packed("fcvt.f16.ps", 1, lambda fpu, a: fpu.rounded(fpu.operand(a), HALF))
to_integer("fclass.s", "fclass.ps", 1, lambda _, a: classify(a))
to_integer("fcvt.w.s", "fcvt.pw.ps", 1, lambda fpu, a: fpu.to_integer(a, -(1 << 31)))
to_integer("fcvt.wu.s", "fcvt.pwu.ps", 1, lambda fpu, a: fpu.to_integer(a, 0))
from_integer("fcvt.s.w", "fcvt.ps.pw", signed)
from_integer("fcvt.s.wu", "fcvt.ps.pwu", unsigned)
comparison("feq", operator.eq)
comparison("flt", operator.lt)
comparison("fle", operator.le)
MEANINGS["fmv.x.w"] = lambda h, rd, fs1: h.set_x(rd, signed(h.f[fs1][0], 32))
MEANINGS["fmv.w.x"] = lambda h, fd, rs1: h.set_scalar(fd, h.x[rs1])


@defines("fbci.ps")
def fbci_ps(h, fd, upper):
    digit = upper % 16
    h.set_lanes(fd, lambda _: upper << 12 | digit * 0x110 | digit + (digit >= 8))
