"""Seeded random programs that move vectors about, with what NumPy says they compute."""

from dataclasses import dataclass

import numpy as np

VARIABLES = 6
LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os", "-Oz", "-Og")

IN_FLOATS = """
typedef float vec;
static inline vec load(const float *p)
{ vec r; __asm__ volatile("flw.ps %0, 0(%1)" : "=f"(r) : "r"(p) : "memory"); return r; }
static inline void store(float *p, vec v)
{ __asm__ volatile("fsw.ps %1, 0(%0)" : : "r"(p), "f"(v) : "memory"); }
static inline vec add(vec a, vec b)
{ vec r; __asm__("fadd.ps %0, %1, %2" : "=f"(r) : "f"(a), "f"(b)); return r; }
"""
IN_SIMD_TYPES = """
#include <etdist/simd.h>
typedef f32x8 vec;
#define load f32x8_load
#define store f32x8_store
#define add(a, b) ((a) + (b))
"""
DECLARATIONS = """
#include <stdint.h>
#define APART __attribute__((noinline))
typedef struct { vec a, b; } two;
typedef struct { vec a; int tag; vec b, c; } three;
extern vec far_global;
vec far_second(vec a, vec b);
vec far_sum(vec a, vec b);
void far_store(float *to, vec a);
void far_fill(vec *to, const float *from);
vec far_call(vec (*function)(vec, vec), vec a, vec b);
void far_disturb(void);
"""
ZERO_ALL = "".join(f"fmv.w.x f{n}, zero;" for n in range(32))
CLOBBER_ALL = ",".join(f'"f{n}"' for n in range(32))
OTHER_FILE = f"""
vec far_global;
vec far_second(vec a, vec b) {{ far_disturb(); return b; }}
vec far_sum(vec a, vec b) {{ return add(a, b); }}
void far_store(float *to, vec a) {{ store(to, a); }}
void far_fill(vec *to, const float *from) {{ *to = load(from); }}
vec far_call(vec (*function)(vec, vec), vec a, vec b) {{ return function(a, b); }}
APART void far_disturb(void) {{ __asm__ volatile("{ZERO_ALL}" : : : {CLOBBER_ALL}); }}
"""
HELPERS = """
static vec own_global;
static APART vec second(vec a, vec b) { far_disturb(); return b; }
static APART vec sum(vec a, vec b) { return add(a, b); }
APART vec exported_sum(vec a, vec b) { return add(b, a); }
static APART vec tail(vec a, vec b) { return sum(b, a); }
static APART vec pick(int first, vec a, vec b) { return first ? a : b; }
static vec repeat(int n, vec a, vec b) { return n ? add(repeat(n - 1, a, b), b) : a; }
static APART two swap(two t) { two u = {t.b, t.a}; return u; }
static three turn(three t) { three u = {t.b, t.tag, t.c, t.a}; return u; }
static APART void assign(vec *to, vec a) { *to = a; }
static APART vec tenth(int n, vec a, vec b, vec c, vec d, vec e, vec f, vec g, vec h, vec i, vec j)
{ return n ? j : add(add(add(a, b), add(c, d)), add(add(e, f), add(g, add(h, i)))); }
static vec (*const table[])(vec, vec) = {second, sum};
"""

# Each sets x from y and z. `one` and `two_` are 1 and 2, which the compiler does not know.
IN_REGISTERS = {
    "x = add(y, z);": lambda y, z: y + z,
    "x = one ? z : y;": lambda y, z: z,
    "x = second(y, z);": lambda y, z: z,
    "x = sum(y, z);": lambda y, z: y + z,
    "x = exported_sum(y, z);": lambda y, z: y + z,
    "x = tail(y, z);": lambda y, z: y + z,
    "x = pick(one, y, z);": lambda y, z: y,
    "x = repeat(two_, y, z);": lambda y, z: y + 2 * z,
    "far_disturb(); x = y;": lambda y, z: y,
    "scratch[0] /= scratch[1]; x = z;": lambda y, z: z,
    "two t = {y, z}; x = swap(t).a;": lambda y, z: z,
    "vec p = y, q = z; for (int i = 0; i < one; i++) { vec r = p; p = q, q = r; } x = p;": (
        lambda y, z: z
    ),
    "vec r = y; switch (two_) { case 0: r = z; case 3: break; case 2: r = add(y, z); } x = r;": (
        lambda y, z: y + z
    ),
    "store(scratch + 8, y); x = add(load(scratch + 8), z);": lambda y, z: y + z,
}
ELSEWHERE = {
    "vec v[3] = {z, y, z}; x = v[one];": lambda y, z: y,
    "vec v[3]; v[one] = y, v[two_] = z; x = add(v[1], v[2]);": lambda y, z: y + z,
    "three t = {y, 0, z, y}; for (int i = 0; i < one; i++) t = turn(t); x = t.a;": lambda y, z: z,
    "two t[2] = {{y, y}, {y, z}}, u; __builtin_memcpy(&u, t + one, sizeof u); x = u.b;": (
        lambda y, z: z
    ),
    "union { vec v; uint32_t bits[sizeof(vec) / 4]; } u = {y}; u.bits[0] ^= one - 1; x = u.v;": (
        lambda y, z: y
    ),
    "vec r; assign(&r, z); x = r;": lambda y, z: z,
    "volatile vec r = y; x = r;": lambda y, z: y,
    "own_global = y; far_disturb(); x = own_global;": lambda y, z: y,
    "far_global = z; far_disturb(); x = far_global;": lambda y, z: z,
    "*(vec *)(scratch + 8) = y; far_disturb(); x = *(vec *)(scratch + 8);": lambda y, z: y,
    "x = y + z;": lambda y, z: y + z,
    "x = table[one](y, z);": lambda y, z: y + z,
    "x = tenth(one, y, z, y, z, y, z, y, z, y, z);": lambda y, z: z,
    "x = far_second(y, z);": lambda y, z: z,
    "x = far_sum(y, z);": lambda y, z: y + z,
    "x = far_call(sum, y, z);": lambda y, z: y + z,
    "far_store(scratch + 8, y); x = load(scratch + 8);": lambda y, z: y,
    "vec r; store(scratch + 8, z); far_fill(&r, scratch + 8); x = r;": lambda y, z: z,
}
STEPS = IN_REGISTERS | ELSEWHERE


@dataclass
class Program:
    files: dict[str, str]
    rows: np.ndarray
    expected: np.ndarray


def make_program(rng, vector_type, steps):
    """The kernel takes the rows, which it updates, and 16 floats that start as 1, 2, ..."""
    rows = rng.integers(1, 100, (VARIABLES, 8)).astype(np.float32)
    values = rows.copy()
    lines = [f"vec v{n} = load(rows + {8 * n});" for n in range(VARIABLES)]
    for number, step in enumerate(steps):
        # Each step uses the last one's result, so that none is dead.
        x, y, z = number % VARIABLES, (number - 1) % VARIABLES, rng.integers(VARIABLES)
        lines.append(f"{{ vec x, y = v{y}, z = v{z}; {step} v{x} = add(x, y); }}")
        values[x] = STEPS[step](values[y], values[z]) + values[y]
    lines += [f"store(rows + {8 * n}, v{n});" for n in range(VARIABLES)]
    body = "\n".join(lines)
    main = f"""#include <etsoc/isa/hart.h>
    int64_t entry_point(float **buffers)
    {{
        if (get_hart_id())
            return 0;
        float *rows = buffers[0], *scratch = buffers[1];
        int one = scratch[0], two_ = scratch[1];
        {body}
        return 0;
    }}"""
    start = vector_type + DECLARATIONS
    return Program({"main.c": start + HELPERS + main, "other.c": start + OTHER_FILE}, rows, values)
