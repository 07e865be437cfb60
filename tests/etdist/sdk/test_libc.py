import numpy as np
import pytest

import etdist

FORMATS = [
    ("%d|%5d|%-5d|%05d|%+d", (-1, 42, 42, -42, 7)),
    ("%x|%#X|%o|%.4u|%c|%%", (255, 255, 8, 12, 65)),
    ("%s|%6s|%-6s|%.2s", ("a", "bc", "de", "fgh")),
    ("%f|%.0f|%8.3f|%.20f", (1.5, 2.5, -0.0005, 0.1)),
    ("%e|%.2E|%g|%g|%g", (12345.678, 9.999e-300, 100000.0, 1e6, 0.00001234)),
]


def test_printing_formats_as_c_does(call):
    def literal(value):
        return f'"{value}"' if isinstance(value, str) else repr(value)

    prints = "".join(
        f'et_printf("{form}", {", ".join(map(literal, values))});' for form, values in FORMATS
    )
    wide = 'printf("%ld|%llx|%p", -(1L << 40), ~0ULL, (void *)16);'
    run = call(
        f"#include <etsoc/common/utils.h>\n#include <stdio.h>\nvoid body(void) {{ {prints}{wide} }}"
    )
    expected = [*(form % values for form, values in FORMATS), f"{-(1 << 40)}|{'f' * 16}|0x10"]
    assert run.prints == [(0, text) for text in expected]


def test_a_long_print_is_cut_short(call):
    run = call('#include <stdio.h>\nvoid body(void) { printf("%0200d", 1); }')
    assert run.prints == [(0, "0" * 127)]


def test_block_operations_take_any_alignment_and_overlap(call):
    data = np.arange(200, dtype=np.uint8)
    expected = data.copy()
    expected[3:40] = expected[101:138]
    expected[52:81] = expected[50:79].copy()
    expected[140:169] = expected[143:172].copy()
    expected[177:198] = 0xAB
    results = np.zeros(3, np.int32)
    source = """#include <string.h>
    void body(char *data, int *results)
    {
        memcpy(data + 3, data + 101, 37);
        memmove(data + 52, data + 50, 29);
        memmove(data + 140, data + 143, 29);
        memset(data + 177, 0xAB, 21);
        results[0] = memcmp(data + 3, data + 101, 37);
        results[1] = memcmp(data + 177, data + 1, 2) > 0;
        results[2] = strlen("four") + (strcmp("a", "b") < 0);
    }"""
    call(source, data, results, flags=["-fno-builtin"])
    np.testing.assert_array_equal(data, expected)
    assert results.tolist() == [0, 1, 5]


MATH = {
    "expf(x)": np.exp,
    "logf(x)": np.log,
    "sinf(x * M_PI)": lambda x: np.sin(np.float32(x * np.pi)),
    "tanhf(x)": np.tanh,
    "powf(x, 1.5f)": lambda x: x**1.5,
    "atan2f(x, 2)": lambda x: np.arctan2(x, 2),
    "nearbyintf(x)": np.rint,
    "floorf(x)": np.floor,
    "fmodf(x, 0.5f)": lambda x: x % 0.5,
    "sqrt((double)x) / 3": lambda x: np.sqrt(x) / 3,
}


def test_math_functions_and_doubles(call):
    inputs = np.random.default_rng(1).uniform(0.1, 9, 16).astype(np.float32)
    results = np.zeros((16, len(MATH)), np.float32)
    stores = "".join(f"*out++ = {expression};" for expression in MATH)
    source = f"""#include <math.h>
    void body(float *in, float *out)
    {{
        for (int i = 0; i < 16; i++) {{ float x = in[i]; {stores} }}
    }}"""
    call(source, inputs, results)
    expected = [reference(inputs.astype(np.float64)) for reference in MATH.values()]
    np.testing.assert_allclose(results.T, expected, rtol=3e-7)


@pytest.mark.parametrize("check", ["assert", "et_assert"])
def test_a_failed_assertion_fails_the_launch_and_says_where(call, check):
    includes = "#include <assert.h>\n#include <etsoc/common/utils.h>\n"
    with pytest.raises(etdist.KernelError) as failure:
        call(f"{includes}void body(int *n) {{ {check}(*n == 1); }}", np.zeros(1, np.int32))
    [(hart, text)] = failure.value.run.prints
    assert (hart, text.rstrip()) == (0, "kernel.c:4: assertion failed: *n == 1")


def test_an_abort_is_reported_at_the_line_that_asked_for_it(call):
    with pytest.raises(etdist.KernelError, match=r"kernel\.c:3"):
        call("#include <etsoc/common/utils.h>\nvoid body(void) { et_abort(); }")


def test_et_assert_evaluates_what_holds_twice_as_the_vendors_does(call):
    count = np.zeros(1, np.int32)
    call("#include <etsoc/common/utils.h>\nvoid body(int *n) { et_assert(++*n); }", count)
    assert count[0] == 2
