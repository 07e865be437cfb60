"""The floating-point operations. Operands and results are lanes of bits.

Harts run with the host set to flush denormals, so a host instruction that rounds to nearest
gives the chip's result. Other modes take the exact path, as does whatever may raise a new flag in
a program that reads the flags.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

from shires.fpu import host
from shires.fpu.formats import DOUBLE, HALF, ONE, SIGN, SINGLE, Flag, Format, flag, number
from shires.fpu.rounding import Rounding, exact_fma, narrow
from shires.ir.function import LIKELY, IrFunction
from shires.ir.types import Type, f32, f64, u32, u64
from shires.ir.values import Value, where

__all__ = ["Fpu", "HartFpu", "Rounding"]

ROUND_TO_INTEGER = {
    Rounding.RNE: "roundeven",
    Rounding.RTZ: "trunc",
    Rounding.RDN: "floor",
    Rounding.RUP: "ceil",
    Rounding.RMM: "round",
}


class _Result(Value):
    """Bits with the chip's NaN. Further arithmetic can use `raw`, which may have any NaN."""

    raw: Value


def canonical(result: Value) -> Value:
    bits = where(result.ne(result), SINGLE.nan, result.view(u32))
    noted = _Result(bits.code, bits.type, bits.name)
    noted.raw = result.view(u32)
    return noted


def _term(bits: Value) -> Value:
    return number(bits.raw if isinstance(bits, _Result) else bits)


def _ordered(a: Value) -> Value:
    """Return an integer that sorts as the number does, with -0 below +0."""
    return a.i32 ^ (a.i32 >> 31) & ~SIGN


class Fpu:
    """One operation's view of the unit: its rounding mode, and the flags that it raises."""

    def __init__(self, code: IrFunction, mode: int | Value, *, tracks_flags: bool) -> None:
        self.fixed_mode = None if isinstance(mode, Value) else Rounding(mode)
        self.mode = mode.u32 if isinstance(mode, Value) else code.constant(u32, mode)
        self.tracks_flags = tracks_flags
        self.on_host = self.fixed_mode == Rounding.RNE and not tracks_flags
        self._raised: list[Value] = []

    def flags(self, lanes: Value) -> Value | None:
        """Return the flags that these lanes have raised since the last call, if any are tracked."""
        raised, self._raised = self._raised, []
        if not raised:
            return None
        return where(lanes, functools.reduce(operator.or_, raised), 0).union()

    def signal(self, flags: Callable[[], Value]) -> None:
        if self.tracks_flags:
            self._raised.append(flags())

    def operand(self, a: Value, format: Format = SINGLE) -> Value:
        """Raise the flags that reading `a` raises, and flush it to zero if it is denormal."""
        self.signal(lambda: flag(format.is_denormal(a), Flag.DENORMAL))
        self.signal(lambda: flag(format.is_signalling(a), Flag.INVALID))
        return format.flushed(a)

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        if self.on_host:
            return canonical(host.fma(_term(a), _term(b), _term(c)))
        result = exact_fma(self.operand(a), self.operand(b), self.operand(c), self.mode)
        self.signal(lambda: (result >> 32).u32)
        return result.u32

    def add(self, a: Value, b: Value) -> Value:
        return canonical(_term(a) + _term(b)) if self.on_host else self.fma(a, a.like(ONE), b)

    def multiply(self, a: Value, b: Value) -> Value:
        if self.on_host:
            return canonical(host.multiply(_term(a), _term(b)))
        return self.fma(a, b, (a ^ b) & SIGN)

    def _extreme(self, a: Value, b: Value, wins: Callable[[Value, Value], Value]) -> Value:
        a, b = self.operand(a), self.operand(b)
        result = where(SINGLE.is_nan(b) | wins(_ordered(a), _ordered(b)) & ~SINGLE.is_nan(a), a, b)
        return where(SINGLE.is_nan(result), SINGLE.nan, result)

    def minimum(self, a: Value, b: Value) -> Value:
        return self._extreme(a, b, operator.lt)

    def maximum(self, a: Value, b: Value) -> Value:
        return self._extreme(a, b, operator.gt)

    def equal(self, a: Value, b: Value) -> Value:
        return number(self.operand(a)).eq(number(self.operand(b)))

    def less(self, a: Value, b: Value) -> Value:
        self.signal(lambda: flag(SINGLE.is_nan(a) | SINGLE.is_nan(b), Flag.INVALID))
        return number(self.operand(a)) < number(self.operand(b))

    def less_or_equal(self, a: Value, b: Value) -> Value:
        self.signal(lambda: flag(SINGLE.is_nan(a) | SINGLE.is_nan(b), Flag.INVALID))
        return number(self.operand(a)) <= number(self.operand(b))

    def _whole(self, x: Value) -> Value:
        if self.fixed_mode is not None:
            return x.intrinsic(ROUND_TO_INTEGER[self.fixed_mode])
        result = x
        for mode, name in ROUND_TO_INTEGER.items():
            result = where(self.mode.eq(mode), x.intrinsic(name), result)
        return result

    def round(self, a: Value) -> Value:
        x = number(self.operand(a))
        whole = self._whole(x)
        self.signal(lambda: flag(whole.ne(x) & x.eq(x), Flag.INEXACT))
        return canonical(whole)

    def fraction(self, a: Value) -> Value:
        x = number(self.operand(a))
        part = where(SINGLE.magnitude(a).eq(SINGLE.infinity), 0.0, x - x.intrinsic("trunc"))
        return where(SINGLE.is_nan(a), SINGLE.nan, part.view(u32) | a & SIGN)

    def to_integer(self, a: Value, type: Type) -> Value:
        x = number(self.operand(a))
        whole = self._whole(x)
        low = -(1 << 31) if type.kind == "i" else 0
        below, fits = whole < low, (whole >= low) & (whole < low + (1 << 32))
        self.signal(lambda: where(fits, flag(whole.ne(x), Flag.INEXACT), Flag.INVALID))
        return where(fits, whole.to(type), where(below, a.like(low), low - 1)).u32

    def _narrow(self, bits: Value, source: Format, target: Format) -> Value:
        result, flags = narrow(bits, source, target, self.mode)
        self.signal(lambda: flags)
        return result

    def from_integer(self, a: Value) -> Value:
        if self.on_host:
            return a.to(f32).view(u32)
        return self._narrow(a.to(f64).view(u64), DOUBLE, SINGLE)

    def to_half(self, a: Value) -> Value:
        return self._narrow(self.operand(a), SINGLE, HALF)

    def from_half(self, a: Value) -> Value:
        magnitude = HALF.magnitude(self.operand(a, HALF))
        result = (magnitude << 13) + (SINGLE.bias - HALF.bias << 23)
        result = where(magnitude.eq(0), 0, result)
        result = where(magnitude.eq(HALF.infinity), SINGLE.infinity, result)
        return where(HALF.is_nan(a), SINGLE.nan, result | (a & HALF.sign) << 16)


class HartFpu(Fpu):
    """The unit for one instruction, which raises flags in the hart's `fflags`."""

    def __init__(
        self, code: IrFunction, mode: int, fflags: Value | None, lanes: Callable[[], Value]
    ) -> None:
        """`fflags` points to them, if they are tracked. Only the active `lanes` raise any."""
        super().__init__(code, mode, tracks_flags=fflags is not None)
        self._fflags, self._lanes = fflags, lanes

    def store_flags(self) -> None:
        if self._fflags is not None and self._raised:
            flags = self.flags(self._lanes())
            assert flags is not None
            self._fflags.store(self._fflags.load(u64) | flags.u64)

    def fma(self, a: Value, b: Value, c: Value) -> Value:
        """Once a result has been inexact, ordinary numbers raise nothing new."""
        if self._fflags is None or self.fixed_mode != Rounding.RNE:
            return super().fma(a, b, c)
        self.store_flags()
        quick = host.fma(number(a), number(b), number(c)).view(u32)
        size = SINGLE.magnitude(quick)
        is_zero_product = SINGLE.magnitude(a).min(SINGLE.magnitude(b)).eq(0)
        is_odd = (size >= SINGLE.infinity) | (size <= SINGLE.smallest) & ~is_zero_product
        is_odd |= SINGLE.is_denormal(a) | SINGLE.is_denormal(b) | SINGLE.is_denormal(c)
        was_inexact = (self._fflags.load(u64) & Flag.INEXACT).ne(0)
        code, result = a.code, a.code.variable(quick.type)
        with code.either(was_inexact & ~(is_odd & self._lanes()).any(), LIKELY) as otherwise:
            result.store(quick)
            otherwise()
            result.store(super().fma(a, b, c))
            self.store_flags()
        return result.load(quick.type)
