"""RV64I, M and C."""

import operator
from fractions import Fraction

from tests.shires.reference.hart import MEANINGS, defines, signed, unsigned


def arithmetic(names, operation, first=signed, second=signed):
    """A name's suffixes choose the form: i for an immediate, w for 32 bits."""
    for name in names.split():
        bits = 32 if name.endswith("w") else 64

        @defines(name)
        def meaning(h, rd, rs1, last, bits=bits, immediate="i" in name[2:]):
            a, b = first(h.x[rs1], bits), second(last if immediate else h.x[last], bits)
            h.set_x(rd, signed(operation(a, b), bits))


def shift_count(value, bits):
    return value % bits


def quotient(a, b):
    return int(Fraction(a, b)) if b else -1


def remainder(a, b):
    return a - b * quotient(a, b)


arithmetic("add addi addw addiw", operator.add)
arithmetic("sub subw", operator.sub)
arithmetic("slt slti", operator.lt)
arithmetic("sltu sltiu", operator.lt, unsigned, unsigned)
arithmetic("xor xori", operator.xor)
arithmetic("or ori", operator.or_)
arithmetic("and andi", operator.and_)
arithmetic("sll slli sllw slliw", operator.lshift, unsigned, shift_count)
arithmetic("srl srli srlw srliw", operator.rshift, unsigned, shift_count)
arithmetic("sra srai sraw sraiw", operator.rshift, signed, shift_count)
arithmetic("mul mulw", operator.mul)
arithmetic("mulh", lambda a, b: a * b >> 64)
arithmetic("mulhsu", lambda a, b: a * b >> 64, signed, unsigned)
arithmetic("mulhu", lambda a, b: a * b >> 64, unsigned, unsigned)
arithmetic("div divw", quotient)
arithmetic("divu divuw", quotient, unsigned, unsigned)
arithmetic("rem remw", remainder)
arithmetic("remu remuw", remainder, unsigned, unsigned)
arithmetic("packb", lambda a, b: a % 256 + b % 256 * 256)

MEANINGS["li"] = lambda h, rd, value: h.set_x(rd, value)
MEANINGS["lui"] = lambda h, rd, upper: h.set_x(rd, signed(upper << 12, 32))
MEANINGS["auipc"] = lambda h, rd, upper: h.set_x(rd, h.pc + signed(upper << 12, 32))


@defines("jal")
def jal(h, rd, target):
    h.set_x(rd, h.next_pc)
    h.next_pc = target


@defines("jalr")
def jalr(h, rd, offset, rs1):
    jal(h, rd, unsigned(h.x[rs1] + offset, 64) & ~1)


def branch(name, holds, view=signed):
    @defines(name)
    def meaning(h, rs1, rs2, target):
        if holds(view(h.x[rs1], 64), view(h.x[rs2], 64)):
            h.next_pc = target


branch("beq", operator.eq)
branch("bne", operator.ne)
branch("blt", operator.lt)
branch("bge", operator.ge)
branch("bltu", operator.lt, unsigned)
branch("bgeu", operator.ge, unsigned)


def short(name, full, expand=lambda *operands: operands):
    MEANINGS[f"c.{name}"] = lambda h, *operands: MEANINGS[full](h, *expand(*operands))


for name in ("add", "addw", "addi", "addiw", "sub", "subw", "xor", "or", "and", "andi"):
    short(name, name, lambda rd, last: (rd, rd, last))
for name in ("slli", "srli", "srai"):
    short(name, name, lambda rd, count: (rd, rd, count))
for name in ("lw", "ld", "sw", "sd"):
    short(name, name)
    short(f"{name}sp", name)
short("lui", "lui")
short("addi4spn", "addi")
short("addi16sp", "addi", lambda sp, value: (sp, sp, value))
short("li", "addi", lambda rd, value: (rd, 0, value))
short("mv", "add", lambda rd, rs2: (rd, 0, rs2))
short("j", "jal", lambda target: (0, target))
short("jr", "jalr", lambda rs1: (0, 0, rs1))
short("jalr", "jalr", lambda rs1: (1, 0, rs1))
short("beqz", "beq", lambda rs1, target: (rs1, 0, target))
short("bnez", "bne", lambda rs1, target: (rs1, 0, target))
