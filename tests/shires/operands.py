"""Random operands that crowd around the edges, and are the same on every machine."""

import numpy as np

SPECIAL_SINGLES = [0, 0, 1, 0x7FFFFF, 0x800000, 0x3F800000, 0x7F7FFFFF, 0x7F800000, 0x7F800000]
SPECIAL_SINGLES += [0x7F800001, 0x7FBFFFFF, 0x7FC00000, 0x7FFFFFFF]
# Where a single, its square, a half or an integer runs out of range or of fraction bits.
EDGE_EXPONENTS = [1, 2, 24, 63, 64, 102, 112, 113, 126, 142, 143, 149, 150, 157, 158, 159, 190, 254]


class Random(np.random.RandomState):
    """NumPy keeps this generator's streams the same in all versions, unlike `default_rng`'s."""

    integers = np.random.RandomState.randint


def mix(rng, *choices):
    """Each element from one of the arrays."""
    return np.choose(rng.integers(len(choices), size=np.shape(choices[0])), choices)


def noise(rng, shape, dtype=np.uint64):
    return rng.integers(0, np.iinfo(dtype).max + 1, shape, dtype)


def nudged(rng, values):
    return values + rng.integers(-2, 3, values.shape).astype(values.dtype)


def integers(rng, shape, dtype=np.uint64):
    bits, random = np.iinfo(dtype).bits, noise(rng, shape, dtype)
    shifts = rng.integers(0, bits, shape, dtype)
    signs = rng.choice([1 << n - 1 for n in (1, 8, 16, 32, 64) if n <= bits], shape).astype(dtype)
    values = mix(rng, random, random >> shifts, nudged(rng, 1 << shifts), nudged(rng, signs))
    values = mix(rng, values, values, values, values, rng.integers(0, 70, shape, dtype))
    return mix(rng, values, values, -values)


def integer_pair(rng, shape, dtype=np.uint64):
    a, b = integers(rng, shape, dtype), integers(rng, shape, dtype)
    b = mix(rng, b, b, b, nudged(rng, a))
    corners = np.array([0, 1, -1, -(1 << 31), (1 << 31) - 1, -(1 << 63)]).astype(dtype)
    a.flat[:36], b.flat[:36] = corners.repeat(6), np.tile(corners, 6)
    return a, b


def fractions(rng, shape, bits):
    random, cut = rng.integers(1 << bits, size=shape), rng.integers(bits + 1, size=shape)
    short = random >> cut << cut
    return mix(rng, random, short, nudged(rng, short), nudged(rng, 0 * cut)) % (1 << bits)


def singles(rng, shape):
    near_one, anywhere = rng.integers(115, 140, shape), rng.integers(256, size=shape)
    exponents = mix(rng, near_one, anywhere, rng.choice(EDGE_EXPONENTS, shape))
    values = exponents << 23 | fractions(rng, shape, 23)
    values = mix(rng, values, values, values, values, rng.choice(SPECIAL_SINGLES, shape))
    return (values | rng.integers(2, size=shape) << 31).astype(np.uint32)


def single_triple(rng, shape):
    """Often a + b or a * b + c cancels, or a * b lands where the range ends."""
    a, b, c = (singles(rng, shape) for _ in range(3))

    def near(values):
        signs = rng.integers(0, 2, shape, np.uint32) << 31
        # The bits of a computed NaN depend on the host.
        bits = np.where(np.isnan(values), 0x7FC00000, values.astype(np.float32).view(np.uint32))
        return nudged(rng, bits) ^ signs

    with np.errstate(all="ignore"):
        x = a.view(np.float32).astype(float)
        b = mix(rng, b, b, b, near(x), near(2.0**-126 / x), near(2.0**128 / x), near(x * 2.0**-24))
        product = x * b.view(np.float32)
        return a, b, mix(rng, c, c, near(product), near(product * 2.0**24))


def _with_signs(rng, *arrays):
    return [(x * rng.choice([-1, 1], x.shape)).astype(np.float32).view(np.uint32) for x in arrays]


def smallest_products(rng, shape):
    """a * b rounds to the smallest normal number or to one of its neighbours, and c is zero."""
    a = np.ldexp(1 + rng.integers(1 << 23, size=shape) / (1 << 23), -rng.integers(1, 127, shape))
    return _with_signs(rng, a, 2.0**-126 / a, 0 * a)


def smallest_sums(rng, shape):
    """c is the smallest normal number or the next, and a * b moves it by some eighths of a step."""
    exponents = rng.integers(26, 127, shape)
    a, b = np.ldexp(rng.integers(1, 14, shape), -exponents), np.ldexp(1.0, exponents - 152)
    return _with_signs(rng, a, b, 2.0**-126 + rng.integers(2, size=shape) * 2.0**-149)


def halves(rng, shape, exponents=range(32)):
    values = rng.choice(exponents, shape) << 10 | fractions(rng, shape, 10)
    return (values | rng.integers(2, size=shape) << 15).astype(np.uint16)


def masks(rng, harts):
    """All eight mask registers. A lone lane keeps its flags apart from those of the others."""
    registers = noise(rng, (harts, 8), np.uint8)
    random, lone = registers[:, 0], 1 << rng.integers(8, size=harts)
    registers[:, 0] = mix(rng, random, random, 0xFF, 0xFF, 0xFF, lone, lone, lone & random)
    return registers.view(np.uint64)[:, 0]


def float_controls(rng, harts):
    """Values for fcsr: a valid mode, and now and then some flags that must stay set."""
    flags = noise(rng, harts) & 0x8000001F
    return rng.integers(0, 5, harts, np.uint64) << 5 | flags * (rng.random(harts) < 0.1)
