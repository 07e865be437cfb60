"""The adder behind TensorFMA16A32: two products of halves and a single, rounded toward zero.

It is not IEEE's. Each term is first cut to 25 bits below the largest exponent, and a product's
exponent is the sum of its factors', with no normalising.
"""

from __future__ import annotations

from typing import NamedTuple

from shires.fpu.formats import HALF, SIGN, SINGLE, Flag, Format, flag
from shires.fpu.unit import Fpu
from shires.ir.types import f32, i32
from shires.ir.values import Value, where

POINT = 25  # fraction bits in a term
SPARE = POINT - SINGLE.fraction_bits
# Zero, and an infinity or NaN, get exponents that no sum of finite numbers comes near.
ABSENT, UNBOUNDED = -1 << 10, 1 << 24


class Term(NamedTuple):
    significand: Value  # signed
    exponent: Value

    def times(self, other: Term) -> Term:
        return Term(self.significand * other.significand, self.exponent + other.exponent)


def _unpack(bits: Value, format: Format, shift: int, rebias: int) -> Term:
    exponent = (bits & format.infinity).i32
    size = (bits.i32 & format.smallest - 1 | format.smallest) << shift
    significand = where(exponent.eq(0), 0, where((bits & format.sign).ne(0), -size, size))
    finite = where(exponent.eq(0), ABSENT, (exponent >> format.fraction_bits) + rebias)
    return Term(significand, where(exponent.eq(format.infinity), UNBOUNDED, finite))


def halves(word: Value) -> list[Value]:
    return [word & 0xFFFF, word >> 16]


def left_factors(word: Value) -> list[Term]:
    """Unpack two halves, scaled so that a product with a right factor lines up with an addend."""
    shift, rebias = POINT - 2 * HALF.fraction_bits, SINGLE.bias - 2 * HALF.bias
    return [_unpack(half, HALF, shift, rebias) for half in halves(word)]


def right_factors(word: Value) -> list[Term]:
    return [_unpack(half, HALF, 0, 0) for half in halves(word)]


def addend(bits: Value) -> Term:
    significand, exponent = _unpack(bits, SINGLE, SPARE, 0)
    return Term(significand, exponent.max(0))


def packed(term: Term) -> Value:
    """Return the bits of a sum, with +0 for any zero."""
    fraction = term.significand.max(-term.significand) >> SPARE & SINGLE.smallest - 1
    return (term.significand & SIGN | term.exponent << SINGLE.fraction_bits | fraction).u32


def products_negative(a: Value, b: Value) -> Value:
    """Return a word whose sign is set where both products have theirs set."""
    return (a ^ b) & (a ^ b) << 16


class Sum:
    """Terms are cut toward the sign opposite to their sum's, so both signs are tried."""

    def __init__(self, first: Term, second: Term, third: Term) -> None:
        self.exponent = first.exponent.max(second.exponent).max(third.exponent)
        self._cut = [self._both_ways(term) for term in (first, second, third)]
        x, y, z = self._cut
        self.positive, self.negative = x[0] + y[0] + z[0], x[1] + y[1] + z[1]
        self.size = self.positive.max(self.negative)
        # Without the first bit that does not fit a single, rounding to nearest is rounding down.
        self._single = (self.size & ~(self.size >> SINGLE.fraction_bits + 1)).to(f32)

    def _both_ways(self, term: Term) -> tuple[Value, Value]:
        distance = (self.exponent - term.exponent).u32.min(31)
        return term.significand >> distance, -term.significand >> distance

    def lost_bits(self, index: int) -> Value:
        positive, negative = self._cut[index]
        return (positive + negative).ne(0)

    def residue(self) -> Value:
        """Return a value that is not zero where the terms cancel but for bits that were cut off."""
        return where(self.size.eq(0), self.positive | self.negative, 0)

    def rounded(self) -> Term:
        """Return the sum as a term again. An UNBOUNDED exponent stays far out of range."""
        bits = self._single.view(i32)
        size = (bits & SINGLE.smallest - 1 | SINGLE.smallest) << SPARE
        size = where(self.size.eq(0), 0, size)
        exponent = self.exponent + (bits >> SINGLE.fraction_bits) - (SINGLE.bias + POINT)
        exponent = where(self.size.eq(0), self.exponent & -1 << 16, exponent)
        return Term(where(self.positive < 0, -size, size), exponent)

    def inexact(self) -> Value:
        dropped = self.size ^ self._single.i32
        return (self.positive + self.negative | dropped).ne(0)


def _rounds_residue_up(total: Sum, first: Term, second: Term, third: Term) -> Value:
    """Tell whether a residue becomes one unit or none, which depends on the adder's wiring."""
    third_leads = third.exponent.eq(total.exponent)
    leader = where(first.exponent.eq(total.exponent), first.significand, second.significand)
    leader = where(third_leads, third.significand, leader)
    last = where(third_leads, first.significand, third.significand)
    borrows = where(third_leads, total.lost_bits(0), total.lost_bits(2)) & ((leader ^ last) < 0)
    return borrows ^ ((leader ^ total.positive) < 0)


def _unbounded(fpu: Fpu, a: Value, b: Value, c: Value, finite: Value) -> Value:
    """Return the infinity or NaN that the operands give, or else `finite`."""
    c = fpu.operand(c)
    nan, invalid = SINGLE.is_nan(c), c.ne(c)
    up, down = c.eq(SINGLE.infinity), c.eq(SINGLE.infinity | SIGN)
    for left, right in zip(halves(a), halves(b), strict=True):
        x, y = (HALF.magnitude(fpu.operand(half, HALF)) for half in (left, right))
        infinite, by_zero = x.max(y).eq(HALF.infinity), x.min(y).eq(0)
        negative = ((left ^ right) & HALF.sign).ne(0)
        nan |= x.max(y) > HALF.infinity
        invalid |= infinite & by_zero
        up |= infinite & ~by_zero & ~negative
        down |= infinite & ~by_zero & negative
    invalid |= up & down
    fpu.signal(lambda: flag(invalid, Flag.INVALID))
    result = where(up | down, flag(down, SIGN) | SINGLE.infinity, finite)
    return where(nan | invalid, SINGLE.nan, result)


def add_products(fpu: Fpu, a: Value, b: Value, c: Value) -> Value:
    """Carry out one step exactly, for any operands, and raise its flags."""
    terms = [*map(Term.times, left_factors(a), right_factors(b)), addend(c)]
    total = Sum(*terms)
    result = packed(total.rounded())
    result = where(total.size.eq(0), products_negative(a, b) & c & SIGN, result)
    unit = (total.exponent - POINT << SINGLE.fraction_bits).u32
    residue = where(_rounds_residue_up(total, *terms), unit, 0) | total.positive & SIGN
    result = where(total.residue().ne(0), residue, result)
    fpu.signal(lambda: flag(total.inexact() & (total.exponent < UNBOUNDED // 2), Flag.INEXACT))
    return _unbounded(fpu, a, b, c, result)
