"""The layout of floating-point numbers, and tests on their bits."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from shires.ir.types import f32
from shires.ir.values import Value, where


class Flag(IntEnum):
    INEXACT = 1
    UNDERFLOW = 2
    OVERFLOW = 4
    DIVIDE_BY_ZERO = 8
    INVALID = 16
    DENORMAL = 1 << 31


class Format(NamedTuple):
    exponent_bits: int
    fraction_bits: int

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.fraction_bits

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def smallest(self) -> int:
        return 1 << self.fraction_bits

    @property
    def infinity(self) -> int:
        return self.sign - self.smallest

    @property
    def nan(self) -> int:
        return self.infinity | self.smallest >> 1

    def magnitude(self, a: Value) -> Value:
        return a & self.sign - 1

    def is_nan(self, a: Value) -> Value:
        return self.magnitude(a) > self.infinity

    def is_signalling(self, a: Value) -> Value:
        return self.is_nan(a) & (self.magnitude(a) < self.nan)

    def is_denormal(self, a: Value) -> Value:
        return self.magnitude(a) - 1 < self.smallest - 1

    def flushed(self, a: Value) -> Value:
        return where((a & self.infinity).eq(0), a & self.sign, a)


HALF, SINGLE, DOUBLE = Format(5, 10), Format(8, 23), Format(11, 52)
SIGN = SINGLE.sign
ONE = 0x3F800000


def number(bits: Value) -> Value:
    """View the bits as floats. The fence stops LLVM from folding x * 1, which must flush x."""
    return bits.view(f32).intrinsic("arithmetic.fence")


def flag(condition: Value, flags: int) -> Value:
    return -condition.u32 & flags


def classify(a: Value) -> Value:
    magnitude = SINGLE.magnitude(a)
    rank = magnitude.ne(0).u32 + (magnitude >= SINGLE.smallest).u32
    rank += (magnitude >= SINGLE.infinity).u32
    position = where(a.i32 < 0, a.like(3) - rank, rank + 4)
    position = where(SINGLE.is_nan(a), (magnitude >= SINGLE.nan).u32 + 8, position)
    return a.like(1) << position
