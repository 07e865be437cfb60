"""What traps on silicon becomes a call when the compiler chose it."""

import numpy as np
import pytest

import etdist

EDGES = [0.0, -0.0, 1.0, -1.0, 3.0, np.inf, -np.inf, np.nan, 3.4e38, 1.2e-38]


def random_floats(seed, count=400):
    return np.random.default_rng(seed).integers(0, 1 << 32, count, np.uint32).view(np.float32)


def assert_same_floats(actual, expected):
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_division_and_square_root_are_correctly_rounded(call, level):
    a = np.concatenate([np.repeat(EDGES, 10), random_floats(1)], dtype=np.float32)
    b = np.concatenate([np.tile(EDGES, 10), random_floats(2)], dtype=np.float32)
    quotients, roots = np.zeros_like(a), np.zeros_like(a)
    source = """#include <math.h>
    void body(float *a, float *b, float *quotients, float *roots)
    {
        for (int i = 0; i < 500; i++)
            quotients[i] = a[i] / b[i], roots[i] = sqrtf(a[i]);
    }"""
    call(source, a, b, quotients, roots, flags=[level])
    with np.errstate(all="ignore"):
        assert_same_floats(quotients, a / b)
        assert_same_floats(roots, np.sqrt(a))


def test_division_follows_the_rounding_mode(call):
    thirds = np.array([1, -1] * 4, np.float32)
    source = """void body(volatile float *x)
    {
        for (int i = 0; i < 8; i++) {
            __asm__ volatile("fsrm %0" : : "r"(i / 2) : "memory");
            x[i] /= 3;
        }
    }"""
    call(source, thirds)
    above = np.float32(1 / 3)
    below = np.nextafter(above, np.float32(0))
    assert thirds.tolist() == [above, -above, below, -below, below, -above, above, -below]


@pytest.mark.parametrize("kind", ["int64", "uint64"])
def test_conversions_of_64_bit_integers(call, kind):
    rng = np.random.default_rng(3)
    integers = rng.integers(0, 1 << 64, 200, np.uint64).view(kind) >> rng.integers(0, 64, 200, kind)
    floats = (integers * 0.7).astype(np.float32)
    # A value that fits in a word takes another way.
    edges = np.array([0, 2**31 - 128, 2**31 - 1, 2**31, 2**32, -(2**31), -(2**31) - 256, -1])
    integers[:8] = floats[:8] = edges if kind == "int64" else abs(edges)
    expected = floats.astype(kind), integers.astype(np.float32)
    source = f"""void body({kind}_t *integers, float *floats)
    {{
        for (int i = 0; i < 200; i++) {{
            float converted = integers[i];
            integers[i] = floats[i], floats[i] = converted;
        }}
    }}"""
    call(source, integers, floats)
    np.testing.assert_array_equal(integers, expected[0])
    np.testing.assert_array_equal(floats, expected[1])


def test_quantising_to_bytes_calls_no_routine(call):
    """LLVM makes a clamped conversion into one of 64 bits."""
    floats, bytes_ = np.linspace(-200, 200, 1000, dtype=np.float32), np.zeros(1000, np.int8)
    source = """void body(float *floats, int8_t *bytes)
    {
        for (int i = 0; i < 1000; i++) {
            int x = floats[i];
            bytes[i] = x > 127 ? 127 : x < -128 ? -128 : x;
        }
    }"""
    run = call(source, floats, bytes_)
    np.testing.assert_array_equal(bytes_, floats.clip(-128, 127).astype(np.int8))
    assert run.instructions < 1000 * 35


def test_inline_assembly_keeps_the_instruction_that_it_asks_for(call):
    with pytest.raises(etdist.KernelFault) as fault:
        call('void body(void) { __asm__ volatile("fdiv.s f0, f1, f2"); }')
    assert fault.value.cause == 30


def test_widening_to_double_is_exact(call):
    narrow = np.concatenate([EDGES, [1e-45, -3e-40], random_floats(4, 88)], dtype=np.float32)
    wide = np.zeros(100)
    source = "void body(float *a, double *b) { for (int i = 0; i < 100; i++) b[i] = a[i]; }"
    call(source, narrow, wide)
    with np.errstate(invalid="ignore"):
        assert_same_floats(wide, narrow.astype(np.float64))


@pytest.mark.parametrize(
    "read",
    ["fetestexcept(FE_ALL_EXCEPT)", '({ int f; __asm__ volatile("frflags %0" : "=r"(f)); f; })'],
)
def test_a_kernel_that_reads_the_flags_sees_none_from_division(call, read):
    x, flags = np.float32([1, 3, 0, 2]), np.int32([-1])
    source = f"""#include <fenv.h>
    #include <math.h>
    void body(volatile float *x, int *flags)
    {{
        x[1] = x[0] / x[1], x[2] = x[0] / x[2], x[3] = sqrtf(x[3]);
        *flags = {read};
    }}"""
    call(source, x, flags)
    np.testing.assert_array_equal(x, np.float32([1, 1 / 3, np.inf, 2**0.5]))
    assert flags[0] == 0
