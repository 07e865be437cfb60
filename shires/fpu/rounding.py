"""Rounding in any mode with exact flags, for what the host's own instructions cannot do."""

from __future__ import annotations

from enum import IntEnum

from shires.fpu.formats import DOUBLE, SIGN, SINGLE, Flag, Format, flag, number
from shires.ir.function import outlined
from shires.ir.types import f64, u64
from shires.ir.values import Value, where


class Rounding(IntEnum):
    RNE = 0
    RTZ = 1
    RDN = 2
    RUP = 3
    RMM = 4
    DYN = 7


def narrow(bits: Value, source: Format, target: Format, mode: Value) -> tuple[Value, Value]:
    """Round to a smaller format, flushing what is tiny after rounding. Returns bits and flags."""
    magnitude, negative = source.magnitude(bits), (bits & source.sign).ne(0)
    dropped = source.fraction_bits - target.fraction_bits
    tail, half = (1 << dropped) - 1, 1 << dropped - 1
    outward = where(mode.eq(Rounding.RDN), negative, ~negative & mode.eq(Rounding.RUP))
    increment = where(outward, bits.like(tail), 0)
    increment = where(mode.eq(Rounding.RMM), half, increment)
    increment = where(mode.eq(Rounding.RNE), (magnitude >> dropped & 1) + half - 1, increment)
    rounded = magnitude + increment >> dropped
    rebias = source.bias - target.bias << target.fraction_bits

    tiny = rounded < rebias + target.smallest
    huge = rounded >= rebias + target.infinity
    finite = magnitude < source.infinity
    result = where(tiny, 0, rounded - rebias)
    result = where(
        huge, bits.like(target.infinity) - (increment.eq(0) & finite).to(bits.type), result
    )
    result = where(source.is_nan(bits), target.nan, result.u32 | flag(negative, target.sign))

    flags = flag((magnitude & tail).ne(0), Flag.INEXACT)
    flags |= flag(tiny & magnitude.ne(0), Flag.UNDERFLOW | Flag.INEXACT)
    flags |= flag(huge, Flag.OVERFLOW | Flag.INEXACT)
    return result, where(finite, flags, 0)


def widen(bits: Value) -> Value:
    return number(SINGLE.flushed(bits)).to(f64)


@outlined
def exact_fma(a: Value, b: Value, c: Value, mode: Value) -> Value:
    """Return a * b + c in the low half of each lane, and its flags in the high half."""
    product, addend = widen(a) * widen(b), widen(c)  # exact in a double
    total = product + addend
    # Two-sum gives the error. Rounding to odd with it makes the second rounding the only one.
    from_addend = total - product
    error = (product - (total - from_addend)) + (addend - from_addend)
    bits = total.view(u64)
    inexact = error.ne(0) & (DOUBLE.magnitude(bits) < DOUBLE.infinity)
    overshot = (bits ^ error.view(u64)) >> 63
    bits = where(inexact, bits - overshot | 1, bits)

    result, flags = narrow(bits, DOUBLE, SINGLE, mode)
    downward_zero = total.eq(0) & mode.eq(Rounding.RDN)
    result = where(downward_zero, (a ^ b | c) & SIGN, result)
    numbers = ~SINGLE.is_nan(a) & ~SINGLE.is_nan(b)
    invalid = numbers & (product.ne(product) | total.ne(total) & ~SINGLE.is_nan(c))
    return result.u64 | (flags | flag(invalid, Flag.INVALID)).u64 << 32
