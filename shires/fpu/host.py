"""The host's own multiply and multiply-add, made to underflow as the chip's do.

A result just under the smallest normal number can round up to it. The chip and x86 keep that
result, because they round and then flush. ARM flushes first, and gives zero. Sums need no such
care, since one that small is exact.
"""

from __future__ import annotations

from collections.abc import Callable

from noc.native import fibers
from shires.fpu.formats import SINGLE
from shires.ir.types import f32, u32
from shires.ir.values import Value, where


def multiply(a: Value, b: Value) -> Value:
    return _rounded_first(a * b, lambda: (a + a) * b)


def fma(a: Value, b: Value, c: Value) -> Value:
    return _rounded_first(a.intrinsic("fma", b, c), lambda: (a + a).intrinsic("fma", b, c + c))


def _rounded_first(result: Value, doubled: Callable[[], Value]) -> Value:
    """Twice the result is clear of the flush, so it shows what rounds to the smallest number.

    An operand that overflows when it is doubled is too coarse to leave an inexact result there.
    """
    if not fibers.FLUSHES_BEFORE_ROUNDING:
        return result
    halved = doubled().view(u32) - SINGLE.smallest
    return where(SINGLE.magnitude(halved).eq(SINGLE.smallest), halved.view(f32), result)
