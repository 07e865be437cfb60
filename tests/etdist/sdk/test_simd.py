"""etdist/simd.h against NumPy, in C and C++."""

import numpy as np
import pytest

RNG = np.random.default_rng(1)
x, y = np.float32(RNG.integers(-400, 400, (2, 8)) / 8)
y[2] = x[2]
i, j = RNG.integers(-1000, 1000, (2, 8), np.int32)
u, v = i.view(np.uint32), j.view(np.uint32)
k = np.int32([7, 0, 3, 3, 6, 1, 2, 5])
lanes = np.arange(8)

FLOATS = {
    "x + y - 2.5f": x + y - 2.5,
    "-x * y + 0.1f": np.float32(np.float64(-x) * y + np.float32(0.1)),
    "x / y": x / y,
    "x * y[3] + x[0]": x * y[3] + x[0],
    "x + y[k[4]]": x + y[6],
    "x * in[1]": x * x[1],
    "f32x8_fma(x, y, x)": x * y + x,
    "f32x8_abs(x)": abs(x),
    "f32x8_min(x, y) + f32x8_max(x, f32x8_splat(0))": np.minimum(x, y) + np.maximum(x, 0),
    "f32x8_floor(x)": np.floor(x),
    "f32x8_ceil(x)": np.ceil(x),
    "f32x8_round(x)": np.rint(x),
    "f32x8_from_i32(i)": i,
    "__builtin_convertvector(u, f32x8)": np.float32(u),
    "f32x8_select(x < y, x, y * 2)": np.where(x < y, x, y * 2),
    "f32x8_splat(f32x8_sum(x))": x.sum(),
    "f32x8_splat(f32x8_reduce_max(x) - f32x8_reduce_min(y))": x.max() - y.min(),
    "f32x8_load(in + 3)": np.r_[x[3:], y[:3]],
    "f32x8_load_masked(in, mask8_first(k[2]))": x * (lanes < 3),
    "f32x8_gather(in + 8, k - 8)": x[k],
    "f32x8_gather_masked(in, k, k > 2)": x[k] * (k > 2),
    "({ f32x8 r = y; f32x8_store_masked(&r, x, i > 0); r; })": np.where(i > 0, x, y),
    "({ f32x8 r; f32x8_scatter((float *)&r, 7 - i32x8_lane_numbers(), x); r; })": x[::-1],
    "({ f32x8 r = y; f32x8_scatter_masked((float *)&r, k, x, k == 7); r; })": np.r_[y[:7], x[0]],
    "({ uint16_t h[8]; f32x8_store_f16(h, x * 1.01f); f32x8_load_f16(h); })": np.float16(x * 1.01),
    "({ f32x8 r = x; r[k[2]] = 9; r[0] = 4; r; })": np.r_[4, x[1:3], 9, x[4:]],
    "({ f32x8 r = {x[1], 2, 3, 4, 5, 6, 7, y[7]}; r + x; })": np.r_[x[1], 2:8, y[7]] + x,
    "__builtin_shufflevector(x, y, 1, 0, 3, 3, 5, 4, 7, 7)": x[[1, 0, 3, 3, 5, 4, 7, 7]],
    "__builtin_shufflevector(x, y, 15, 0, 8, 2, 4, 4, 9, 7)": np.r_[x, y][
        [15, 0, 8, 2, 4, 4, 9, 7]
    ],
    '({ f32x8 r; __asm__("fsub.ps %0, %1, %2" : "=f"(r) : "f"(x), "f"(y)); r; })': x - y,
}
INTEGERS = {
    "i * j + 7 - (i ^ 100000)": i * j + 7 - (i ^ 100000),
    "(~i & j) | (i & -16)": ~i & j | i & -16,
    "(i << 3) + (i >> 2) + (i << k) + (j >> k)": (i << 3) + (i >> 2) + (i << k) + (j >> k),
    "(u >> 5) + (u >> (u32x8)k)": (u >> 5) + (u >> np.uint32(k)),
    "i / (k + 1) + (i & 255) % 7": np.trunc(i / (k + 1)) + (i & 255) % 7,
    "i32x8_min(i, j) - i32x8_max(i, k)": np.minimum(i, j) - np.maximum(i, k),
    "u32x8_max(u, v) ^ u32x8_min(u, (u32x8)k)": np.maximum(u, v) ^ np.minimum(u, np.uint32(k)),
    "i32x8_splat(i32x8_sum(i) + i32x8_reduce_max(j))": i.sum() + j.max(),
    "i32x8_truncate(x)": np.trunc(x),
    "i32x8_round(x)": np.rint(x),
    "f32x8_to_f16(x)": np.float16(x).view(np.uint16),
    "i32x8_gather_i8((const int8_t *)(in + 16), k)": i.view(np.int8)[k],
    "i32x8_gather_i16((const int16_t *)(in + 16), k)": i.view(np.int16)[k],
    "({ i32x8 r = {0}; i32x8_scatter_i8((int8_t *)&r, i32x8_lane_numbers() * 4, i); r; })": i & 255,
    "u32x8_pack_low_halves(u, v)": np.r_[u, v].astype(np.uint16).view(np.int32),
    "i32x8_splat(mask8_bits(i > 0))": (i > 0) @ (1 << lanes),
    "mask8_from_bits(k[7])": -(5 >> lanes & 1),
    "i32x8_splat(mask8_any(k > 6) + 2 * mask8_all(k > 0) + 4 * mask8_all(mask8_first(99)))": 5,
    "(x < y) & ~(i > j) & 1": (x < y) & (i <= j),
    **{
        f"{a} {relation} {b}": -np.int32(eval(f"{a} {relation} {b}"))
        for a, b in ("xy", "ij", "uv")
        for relation in ("<", "<=", "==", "!=", ">=", ">")
    },
}


@pytest.mark.parametrize(
    ("name", "level"), [("k.c", "-O0"), ("k.c", "-Os"), ("k.cpp", "-O3"), ("k.cpp", "-Og")]
)
def test_every_operation(build, launch, name, level):
    cases = FLOATS | INTEGERS
    stores = "\n".join(f"*out++ = (i32x8)({expression});" for expression in cases)
    source = f"""#include <etdist/simd.h>
    #include <etsoc/isa/hart.h>
    ETDIST_EXTERN int64_t entry_point(float **buffers)
    {{
        if (get_hart_id())
            return 0;
        const float *in = buffers[0];
        f32x8 x = f32x8_load(in), y = f32x8_load(in + 8);
        i32x8 i = i32x8_load(in + 16), j = i32x8_load(in + 24), k = i32x8_load(in + 32);
        u32x8 u = (u32x8)i, v = (u32x8)j;
        i32x8 *out = (i32x8 *)buffers[1];
        {stores}
        return 0;
    }}"""
    out = np.zeros((len(cases), 8), np.int32)
    elf = build(source, level, "-g", "-Wall", "-Wextra", "-Werror", name=name)
    launch(elf, np.r_[x.view(np.int32), y.view(np.int32), i, j, k], out)
    for row, (expression, expected) in zip(out, cases.items(), strict=True):
        if expression in FLOATS:
            np.testing.assert_array_equal(row.view(np.float32), expected, expression)
        else:
            np.testing.assert_array_equal(row, np.int64(expected).astype(np.int32), expression)


def test_operators_become_packed_instructions(call):
    source = """#include <etdist/simd.h>
    void body(f32x8 *x, float *scale, long *count)
    {
        for (f32x8 *end = x + *count; x != end; x++)
            *x = *x * *scale + *x;
    }"""
    values = np.ones((1000, 8), np.float32)
    idle, busy = (call(source, values, np.float32([2]), np.array([n])) for n in (0, 1000))
    assert (values == 3).all()
    assert (busy.instructions - idle.instructions) // 1000 <= 7
