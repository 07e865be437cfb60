"""To the compiler a vector is a float. All eight lanes must survive what it does with one."""

import numpy as np
import pytest

pytestmark = pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])

ZERO_ALL = "".join(f"fmv.w.x f{n}, zero;" for n in range(32))
CLOBBER_ALL = ",".join(f'"f{n}"' for n in range(32))
HELPERS = f"""
#define LOAD(v, p) __asm__ volatile("flw.ps %0, 0(%1)" : "=f"(v) : "r"(p) : "memory")
#define STORE(v, p) __asm__ volatile("fsw.ps %0, 0(%1)" : : "f"(v), "r"(p) : "memory")

/* Keeps no more of the f registers than the calling convention asks. */
__attribute__((noinline)) void disturb(void)
{{
    __asm__ volatile("{ZERO_ALL}" : : : {CLOBBER_ALL});
}}
"""


@pytest.fixture
def rows():
    return np.arange(1, 321, dtype=np.float32).reshape(40, 8)


@pytest.mark.parametrize(
    "between", ["s[0] = s[0] * s[1] + s[2] * s[3];", "s[0] /= s[1];", "disturb();"]
)
def test_a_named_register_keeps_its_vector_between_statements(call, rows, level, between):
    source = f"""void body(float *rows, volatile float *s)
    {{
        __asm__ volatile("fbci.ps f10, 0; fbci.ps f15, 0" : : : "f10", "f15");
        for (int i = 0; i < 40; i++) {{
            __asm__ volatile("flw.ps f14, 0(%0); fadd.ps f10, f10, f14; fsub.ps f15, f15, f14"
                             : : "r"(rows + 8 * i) : "f10", "f14", "f15");
            {between}
        }}
        __asm__ volatile("fsw.ps f10, 0(%0); fsw.ps f15, 32(%0)" : : "r"(rows) : "memory");
    }}"""
    total = rows.sum(axis=0)
    call(HELPERS + source, rows, np.ones(4, np.float32), flags=[level])
    np.testing.assert_array_equal(rows[:2], [total, -total])


def test_helpers_share_a_named_register(call, rows, level):
    source = """
    static void clear(void) { __asm__ volatile("fbci.ps f15, 0" : : : "f15"); }
    static void add(float *p)
    {
        __asm__ volatile("flw.ps f1, 0(%0); fadd.ps f15, f15, f1" : : "r"(p) : "f1", "f15");
    }
    void body(float *rows, volatile float *s)
    {
        clear(), add(rows), *s *= *s, add(rows + 8), *s += *s;
        __asm__ volatile("fsw.ps f15, 0(%0)" : : "r"(rows) : "memory");
    }"""
    total = rows[0] + rows[1]
    call(source, rows, np.ones(1, np.float32), flags=[level])
    np.testing.assert_array_equal(rows[0], total)


@pytest.mark.parametrize(
    ("count", "padding", "flags"),
    [(3, 1, []), (40, 1, []), (40, 2300, []), (40, 2300, ["-fno-omit-frame-pointer"])],
)
def test_vector_variables_survive_spills_and_calls(call, rows, level, count, padding, flags):
    loads = "".join(f"float v{n}; LOAD(v{n}, rows + {8 * n});\n" for n in range(count))
    stores = "".join(f"STORE(v{n}, rows + {8 * (count - 1 - n)});\n" for n in range(count))
    frame = f"volatile char padding[{padding}]; padding[0] = 0;"
    source = f"void body(float *rows) {{ {frame} {loads} disturb(); {stores} }}"
    expected = rows[:count][::-1].copy()
    call(HELPERS + source, rows, flags=[level, *flags])
    np.testing.assert_array_equal(rows[:count], expected)


def test_vector_variables_survive_copies(call, rows, level):
    source = """void body(float *rows, int *swaps)
    {
        float a, b;
        LOAD(a, rows); LOAD(b, rows + 8);
        for (int i = 0; i < *swaps; i++) {
            float old = a;
            a = b, b = old;
            STORE(a, rows + 16);
        }
        STORE(a, rows); STORE(b, rows + 8);
    }"""
    expected = rows[[1, 0]]
    call(HELPERS + source, rows, np.array([5], np.int32), flags=[level])
    np.testing.assert_array_equal(rows[:2], expected)


def test_vectors_pass_through_static_functions_and_arrays(call, rows, level):
    source = """
    static float sum(float a, float b)
    {
        __asm__("fadd.ps %0, %0, %1" : "+f"(a) : "f"(b));
        return a;
    }
    static float thrice(float a) { return sum(a, sum(a, a)); }
    void body(float *rows)
    {
        float v[2];
        for (int i = 0; i < 2; i++)
            LOAD(v[i], rows + 8 * i);
        STORE(sum(thrice(v[1]), v[0]), rows);
    }"""
    expected = rows[0] + 3 * rows[1]
    call(HELPERS + source, rows, flags=[level])
    np.testing.assert_array_equal(rows[0], expected)


def test_lanes_that_a_mask_turns_off_keep_their_old_values(call, rows, level):
    source = """void body(float *rows)
    {
        float v;
        LOAD(v, rows);
        __asm__ volatile("flw.ps f15, 32(%0)" : : "r"(rows) : "f15");
        disturb();
        __asm__ volatile("mov.m.x m0, zero, 0x0F");
        __asm__ volatile("fbci.ps %0, 0; fbci.ps f15, 0" : "+f"(v) : : "f15");
        __asm__ volatile("mov.m.x m0, zero, 0xFF");
        STORE(v, rows + 16);
        __asm__ volatile("fsw.ps f15, %0" : "=m"(*(float(*)[8])(rows + 24)));
    }"""
    call(HELPERS + source, rows, flags=[level])
    np.testing.assert_array_equal(rows[2:4], rows[:2] * ([0] * 4 + [1] * 4))


def test_gather_offsets_survive_in_a_named_register(call, rows, level):
    source = """void body(float *rows, int *offsets)
    {
        __asm__ volatile("flw.ps f15, 0(%0)" : : "r"(offsets) : "f15");
        disturb();
        __asm__ volatile("fgw.ps f1, f15(%0); fsw.ps f1, 0(%0)" : : "r"(rows) : "f1", "memory");
    }"""
    column = rows[:8, 0].copy()
    call(HELPERS + source, rows, 32 * np.arange(8, dtype=np.int32), flags=[level])
    np.testing.assert_array_equal(rows[0], column)


def test_a_helper_takes_vectors_by_pointer_if_inlining_can_keep_them(call, rows, level):
    padding = '__asm__ volatile("nop");' * 300
    source = f"""static void twice(float *v)
    {{
        {padding} __asm__("fadd.ps %0, %0, %0" : "+f"(*v));
    }}
    void body(float *rows)
    {{
        float v;
        LOAD(v, rows);
        twice(&v), twice(&v);
        STORE(v, rows);
    }}"""
    expected = 4 * rows[0]
    call(HELPERS + source, rows, flags=[level])
    np.testing.assert_array_equal(rows[0], expected)
