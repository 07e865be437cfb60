"""fexp, flog and frcp: a series in double precision, then rounding toward zero.

The manual promises 1 ULP. The chip reaches it with tables, so its last bit may differ from ours.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from shires.fpu.formats import DOUBLE, SIGN, SINGLE, Flag, flag, number
from shires.fpu.rounding import Rounding, narrow, widen
from shires.fpu.unit import Fpu
from shires.ir.function import outlined
from shires.ir.types import f64, i32, u32, u64
from shires.ir.values import Value, where

EXP2_SERIES = [math.log(2) ** n / math.factorial(n) for n in range(10)]
LOG2_SERIES = [2 / math.log(2) / (2 * n + 1) for n in range(7)]
SQRT_HALF = 0x3F3504F3


def _series(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.intrinsic("fma", x, coefficient)
    return total


def _truncated(x: Value) -> Value:
    return narrow(x.view(u64), DOUBLE, SINGLE, x.code.constant(u32, Rounding.RTZ))[0]


@outlined
def _exp2(a: Value) -> Value:
    x = widen(a)
    whole = x.intrinsic("roundeven")
    scale = (whole.to(i32).i64 + DOUBLE.bias << DOUBLE.fraction_bits).view(f64)
    result = _truncated(_series(x - whole, EXP2_SERIES) * scale)
    result = where(number(a) >= 128, SINGLE.infinity, where(number(a) < -126, 0, result))
    return where(SINGLE.is_nan(a), SINGLE.nan, result)


@outlined
def _log2(a: Value) -> Value:
    # With the mantissa between sqrt(1/2) and sqrt(2), nothing cancels near 1.
    exponent = (a - SQRT_HALF).i32 >> SINGLE.fraction_bits
    mantissa = widen(a - (exponent << SINGLE.fraction_bits))
    ratio = (mantissa - 1) / (mantissa + 1)
    result = _truncated(_series(ratio * ratio, LOG2_SERIES) * ratio + exponent.to(f64))
    result = where(a > SINGLE.infinity, SINGLE.nan, where(a.eq(SINGLE.infinity), a, result))
    return where(SINGLE.magnitude(a).eq(0), SIGN | SINGLE.infinity, result)


@outlined
def _reciprocal(a: Value) -> Value:
    x = widen(a)
    return _truncated(x.like(1) / x)


def exp2(fpu: Fpu, a: Value) -> Value:
    return _exp2(fpu.operand(a))


def log2(fpu: Fpu, a: Value) -> Value:
    a = fpu.operand(a)
    fpu.signal(lambda: flag(number(a) < 0, Flag.INVALID))
    return _log2(a)


def reciprocal(fpu: Fpu, a: Value) -> Value:
    a = fpu.operand(a)
    fpu.signal(lambda: flag(number(a).eq(0), Flag.DIVIDE_BY_ZERO))
    return _reciprocal(a)
