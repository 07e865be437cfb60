"""The errors of the float functions, in units in the last place, against NumPy's doubles."""

import os

import numpy as np
import pytest

COUNT = int(os.environ.get("ETDIST_MATH_SAMPLES", 8192))
TINY, HUGE = 2.0**-126, float(np.finfo(np.float32).max)
SPECIAL = np.float32(
    [0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 1e30, -1e30, np.inf, -np.inf, np.nan]
)


def positive(rng):
    spread, near_one = 2 ** rng.uniform(-126, 128, COUNT // 2), rng.uniform(0.5, 2, COUNT // 2)
    return np.concatenate([spread, near_one])


def within(low, high):
    return lambda rng: rng.uniform(low, high, COUNT) * rng.choice([1, 1, 0.02], COUNT)


def rsqrt(x):
    return 1 / np.sqrt(x)


# The function, its reference, its inputs, and the error that the manual gives.
SCALAR = {
    "expf": (np.exp, within(-87.3, 88.7), 1.5),
    "exp2f": (np.exp2, within(-126, 128), 1),
    "exp10f": (lambda x: 10**x, within(-37.9, 38.5), 0.6),
    "logf": (np.log, positive, 2),
    "log2f": (np.log2, positive, 1),
    "log10f": (np.log10, positive, 0.6),
    "sinf": (np.sin, within(-33000, 33000), 1.5),
    "cosf": (np.cos, within(-33000, 33000), 1.5),
    "tanhf": (np.tanh, within(-10, 10), 1.5),
}
PACKED = {
    "f32x8_reciprocal": (np.reciprocal, lambda rng: positive(rng) / 4 + TINY, 1),
    "f32x8_sqrt": (np.sqrt, positive, 0.8),
    "f32x8_rsqrt": (rsqrt, positive, 1),
    "f32x8_exp": SCALAR["expf"],
    "f32x8_exp2": SCALAR["exp2f"],
    "f32x8_log": SCALAR["logf"],
    "f32x8_log2": SCALAR["log2f"],
}
FUNCTIONS = SCALAR | PACKED


def assert_within(actual, exact, allowed):
    """Zeros, infinities and NaNs must match, with subnormal results flushed."""
    rounded = np.where(abs(exact) < TINY, exact * 0, exact).astype(np.float32)
    is_plain = np.isfinite(rounded) & (rounded != 0)
    np.testing.assert_array_equal(actual[~is_plain], rounded[~is_plain])
    assert (np.signbit(actual) == np.signbit(rounded))[~np.isnan(rounded)].all()
    exact = exact[is_plain]
    error = (abs(actual[is_plain] - exact) / 2.0 ** (np.frexp(exact)[1] - 24)).max()
    print(f"largest error: {error:.3f} ULP")
    assert error <= allowed


@pytest.fixture
def apply(call):
    """Evaluate an expression of x and y, and give the results and the instructions for each."""

    def apply(expression, x, y=None):
        kind = "f32x8" if "f32x8" in expression else "float"
        source = f"""#include <etdist/simd.h>
        #include <math.h>
        void body({kind} *xs, {kind} *ys, long *bytes)
        {{
            for ({kind} *end = xs + *bytes / sizeof *xs; xs != end; xs++, ys++) {{
                {kind} x = *xs, y = *ys;
                *xs = {expression};
            }}
        }}"""
        results = np.array(x, np.float32)
        y = np.array(x if y is None else y, np.float32)
        run = call(source, results, y, np.array([results.nbytes]), flags=["-D_GNU_SOURCE"])
        return results, run.instructions / len(results)

    with np.errstate(all="ignore"):
        yield apply


@pytest.mark.parametrize("name", FUNCTIONS)
def test_errors_are_as_the_manual_says(apply, name):
    reference, inputs, allowed = FUNCTIONS[name]
    edges = [88.72283, 88.72284, -87.33654, -87.33655, TINY, 1e37, -HUGE, 1e-20, 1 + 2**-23]
    x = np.concatenate([inputs(np.random.default_rng(1)), SPECIAL, edges], dtype=np.float32)
    assert_within(apply(f"{name}(x)", x)[0], reference(np.float64(x)), allowed)


@pytest.mark.parametrize(("largest_exponent", "allowed"), [(8, 0.7), (126, 2)])
def test_powers(apply, largest_exponent, allowed):
    rng = np.random.default_rng(2)
    x = np.float32(positive(rng))
    y = rng.uniform(-largest_exponent, largest_exponent, COUNT) / np.log2(x)
    x = np.concatenate([x, np.repeat(SPECIAL, len(SPECIAL))], dtype=np.float32)
    y = np.concatenate([y, np.tile(SPECIAL, len(SPECIAL))], dtype=np.float32)
    assert_within(apply("powf(x, y)", x, y)[0], np.float64(x) ** np.float64(y), allowed)


def test_results_that_a_float_holds_come_out_exactly(apply):
    pairs = [(x, y) for x in range(-30, 100) for y in range(25) if abs(x) ** y <= 1 << 24]
    assert apply("powf(x, y)", *zip(*pairs, strict=True))[0].tolist() == [x**y for x, y in pairs]
    assert apply("log10f(x)", 10.0 ** np.arange(11))[0].tolist() == list(range(11))


def hard_floats(rng):
    """Half have mantissas near a power of two, where Newton's method meets ties."""
    bits = rng.integers(0, 1 << 32, COUNT, np.uint32)
    bits[::2] = (bits[::2] & 0xFF800000) + rng.integers(-3, 4, COUNT // 2).astype(np.uint32)
    return rng.permutation(bits).view(np.float32)


@pytest.mark.parametrize("mode", range(4), ids=["nearest", "toward zero", "down", "up"])
@pytest.mark.parametrize("expression", ["x / y", "sqrtf(x)"])
def test_division_and_roots_round_correctly_in_every_mode(apply, expression, mode):
    rng = np.random.default_rng(mode)
    x, y = hard_floats(rng), hard_floats(rng)
    y[:500] = rng.integers(1, 4000, 500)
    x[:500] = y[:500] ** 2
    # A double has enough bits that rounding it again gives the same float.
    exact = np.float64(x) / np.float64(y) if "/" in expression else np.sqrt(np.float64(x))
    expected = np.float32(exact)
    is_off = [False, abs(expected) > abs(exact), expected > exact, expected < exact][mode]
    expected = np.where(
        is_off, np.nextafter(expected, np.float32([0, 0, -np.inf, np.inf][mode])), expected
    )
    rounded = f'({{ __asm__ volatile("fsrmi {mode}" : "+f"(x)); {expression}; }})'
    np.testing.assert_array_equal(apply(rounded, x, y)[0], expected)


INSTRUCTIONS = {
    "1 / x": 21,
    "x / y": 21,
    "sqrtf(x)": 25,
    "expf(x)": 21,
    "exp2f(x)": 4,
    "logf(x)": 8,
    "log2f(x)": 4,
    "log10f(x)": 76,
    "powf(x, y)": 140,
    "tanhf(x)": 25,
    "sinf(x)": 48,
    "cosf(x)": 46,
}


@pytest.mark.parametrize("expression", INSTRUCTIONS)
def test_instruction_counts(apply, expression):
    x = np.linspace(0.1, 9, 4096)
    cost = apply(expression, x)[1] - apply("x + y", x)[1] + 1
    print(f"{expression}: {cost:.1f} instructions")
    assert round(cost) <= INSTRUCTIONS[expression]


def test_they_work_while_the_mask_is_off(apply):
    off = '__asm__ volatile("mov.m.x m0, zero, 0" : "+f"(x))'
    results = apply(f"({{ {off}; log2f(exp2f(8 / sqrtf(x))); }})", [4, 16])[0]
    assert results.tolist() == [4, 2]
