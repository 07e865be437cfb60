"""Floating point by exact rational arithmetic. Operands and results are bit patterns."""

import math
import struct
from fractions import Fraction

INEXACT, UNDERFLOW, OVERFLOW, DIVIDE_BY_ZERO, INVALID, DENORMAL = 1, 2, 4, 8, 16, 1 << 31
RNE, RTZ, RDN, RUP, RMM = range(5)
SIGN, ONE = 0x80000000, 0x3F800000


class Format:
    def __init__(self, code, bits, precision):
        self.code, self.size, self.precision = code, bits // 8, precision
        self.sign = 1 << bits - 1
        self.smallest = 1 << precision - 1
        self.infinity = self.sign - self.smallest
        self.nan = self.infinity | self.smallest >> 1
        self.top_exponent = (1 << bits - precision - 1) - 1

    def value(self, bits):
        return struct.unpack(self.code, bits.to_bytes(self.size, "little"))[0]

    def bits(self, value):
        """The pattern of a number that the format holds exactly."""
        if math.isnan(value):
            return self.nan
        return int.from_bytes(struct.pack(self.code, value), "little")

    def is_signalling(self, bits):
        return self.infinity < bits & ~self.sign < self.nan


HALF, SINGLE = Format("<e", 16, 11), Format("<f", 32, 24)


def is_negative(x):
    return math.copysign(1, x) < 0


def exponent_of(x):
    """The floor of log2 |x|, for an x whose denominator is a power of two."""
    top, bottom = x.as_integer_ratio()
    return top.bit_length() - bottom.bit_length()


def order(x):
    return x, not is_negative(x)


def classify(bits):
    x = SINGLE.value(bits)
    if math.isnan(x):
        return 1 << 8 if SINGLE.is_signalling(bits) else 1 << 9
    rank = 3 if math.isinf(x) else 2 if abs(x) >= 2.0**-126 else 1 if x else 0
    return 1 << (3 - rank if is_negative(x) else 4 + rank)


class Unit:
    """Rounds in one mode, and raises its flags in `csr["fflags"]`."""

    def __init__(self, csr, mode):
        self.csr, self.mode = csr, mode

    def signal(self, flags, condition=True):
        if condition:
            self.csr["fflags"] |= flags

    def operand(self, bits, format=SINGLE):
        self.signal(INVALID, format.is_signalling(bits))
        if 0 < bits & ~format.sign < format.smallest:
            self.signal(DENORMAL)
            bits &= format.sign
        return format.value(bits)

    def whole(self, x):
        if self.mode == RMM:
            return math.trunc(Fraction(x) + Fraction(-1 if x < 0 else 1, 2))
        return (round, math.trunc, math.floor, math.ceil)[self.mode](x)

    def rounded(self, x, format=SINGLE):
        if x == 0 or not math.isfinite(x):
            return format.bits(x)
        sign = format.sign if x < 0 else 0
        scale = exponent_of(x) + 1 - format.precision
        steps = Fraction(x) / Fraction(2) ** scale
        result = math.ldexp(self.whole(steps), scale)
        self.signal(INEXACT, steps.denominator != 1)
        if exponent_of(result) < 1 - format.top_exponent:
            self.signal(UNDERFLOW | INEXACT)
            return sign
        if exponent_of(result) > format.top_exponent:
            self.signal(OVERFLOW | INEXACT)
            return sign | format.infinity - (self.mode in (RTZ, RUP if sign else RDN))
        return format.bits(result)

    def product(self, a, b, format=SINGLE):
        """Exact, since a double has twice the precision and range."""
        x, y = self.operand(a, format), self.operand(b, format)
        self.signal(INVALID, {abs(x), abs(y)} == {0, math.inf})
        return x * y

    def sum(self, *terms):
        if not all(map(math.isfinite, terms)):
            self.signal(INVALID, math.inf in terms and -math.inf in terms)
            return SINGLE.bits(sum(terms))
        if total := sum(map(Fraction, terms)):
            return self.rounded(total)
        return SIGN * (any if self.mode == RDN else all)(map(is_negative, terms))

    def add(self, a, b):
        return self.sum(self.operand(a), self.operand(b))

    def multiply(self, a, b):
        return self.rounded(self.product(a, b))

    def fma(self, a, b, c):
        return self.sum(self.product(a, b), self.operand(c))

    def extreme(self, choose, a, b):
        numbers = [x for x in (self.operand(a), self.operand(b)) if not math.isnan(x)]
        return SINGLE.bits(choose(numbers, key=order, default=math.nan))

    def compare(self, relation, a, b, quiet):
        x, y = self.operand(a), self.operand(b)
        self.signal(INVALID, not quiet and (math.isnan(x) or math.isnan(y)))
        return relation(x, y)

    def round(self, a):
        x = self.operand(a)
        if math.isfinite(x):
            self.signal(INEXACT, x % 1 != 0)
            x = math.copysign(self.whole(x), x)
        return SINGLE.bits(x)

    def to_integer(self, a, lowest):
        x, highest = self.operand(a), lowest + (1 << 32) - 1
        if math.isfinite(x) and lowest <= self.whole(x) <= highest:
            self.signal(INEXACT, x % 1 != 0)
            return self.whole(x)
        self.signal(INVALID)
        return lowest if x < 0 else highest

    def dot_of_halves(self, a, b, c=None):
        """a[0] * b[0] + a[1] * b[1] + c, as the tensor unit's three-way adder gives it."""
        products = [self.product(x, y, HALF) for x, y in zip(a, b, strict=True)]
        if c is None:
            return self.sum(*products)
        terms = [self.operand(c), *products]
        if not all(map(math.isfinite, terms)) or not any(terms):
            return self.sum(*terms)

        # A product is not normalised: its exponent is the sum of its factors' exponents.
        factors = [[terms[0]], *([HALF.value(x), HALF.value(y)] for x, y in zip(a, b, strict=True))]
        exponents = [sum(map(exponent_of, factors[n])) if terms[n] else -math.inf for n in range(3)]
        leader = exponents.index(max(exponents))
        last = 0 if leader else 1

        # Each term is floored to 25 bits below the leader's point. A cut leaves a trace of an
        # eighth of that step, or five eighths if it is in the last input and that is subtracted.
        step = math.copysign(2.0 ** (exponents[leader] - 25), terms[leader])
        total = 0
        for n, term in enumerate(terms):
            steps = term / step
            total += math.floor(steps)
            if steps % 1:
                self.signal(INEXACT)
                total += 5 / 8 if n == last and steps < 0 else 1 / 8
        if total == 0:
            return 0
        kept = math.floor(abs(total)) or round(abs(total))
        return self.rounded(math.copysign(kept, total) * step)
