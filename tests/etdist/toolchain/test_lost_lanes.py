"""A vector survives, or the build fails at its line. ETDIST_VECTOR_SEEDS asks for more programs."""

import os

import numpy as np
import pytest

from etdist.errors import InputError
from etdist.toolchain import compile_kernel
from tests.etdist.toolchain.vector_programs import (
    ELSEWHERE,
    IN_FLOATS,
    IN_REGISTERS,
    IN_SIMD_TYPES,
    LEVELS,
    STEPS,
    make_program,
)

each_seed = pytest.mark.parametrize("seed", range(int(os.environ.get("ETDIST_VECTOR_SEEDS", 7))))
LOST = r"(?s)^\S+\.c:\d+: error: a vector held in a float loses lanes.*<etdist/simd\.h>"


@pytest.fixture
def run_program(write, launch):
    def run_program(rng, vector_type, steps, level):
        program = make_program(rng, vector_type, steps)
        sources = [write(name, text) for name, text in program.files.items()]
        elf = compile_kernel(sources, [level, *rng.choice([["-g"], ["-g0"], ["-g1"]])])
        launch(elf, program.rows, np.arange(1, 17, dtype=np.float32))
        np.testing.assert_array_equal(program.rows, program.expected)

    return run_program


@each_seed
def test_simd_types_survive_everything(run_program, seed):
    rng = np.random.default_rng(seed)
    run_program(rng, IN_SIMD_TYPES, rng.permutation(list(STEPS))[:16], LEVELS[seed % len(LEVELS)])


@each_seed
def test_floats_survive_in_registers(run_program, seed):
    rng = np.random.default_rng(seed)
    run_program(rng, IN_FLOATS, rng.choice(list(IN_REGISTERS), 12), LEVELS[seed % len(LEVELS)])


@each_seed
@pytest.mark.parametrize("part", range(3))
def test_floats_elsewhere_survive_or_are_refused(run_program, seed, part):
    rng = np.random.default_rng([seed, part])
    risky = list(ELSEWHERE)[(3 * seed + part) % len(ELSEWHERE)]
    steps = rng.permutation([risky, *rng.choice(list(IN_REGISTERS), 3)])
    refusal = None
    try:
        run_program(rng, IN_FLOATS, steps, rng.choice(LEVELS))
    except InputError as error:
        refusal = error
    if refusal:
        with pytest.raises(InputError, match=LOST):
            raise refusal


@pytest.mark.parametrize(
    "lines",
    [
        """vec all[8];
        for (int i = 0; i < *n; i++) all[i] = load(rows + 8 * i);
        for (int i = 0; i < *n; i++) store(rows + 8 * i, add(all[i], all[i]));""",
        """vec v = load(rows);
        v *= 2;
        store(rows, v);""",
    ],
    ids=["array", "arithmetic"],
)
@pytest.mark.parametrize("flag", ["-O0", "-g0"])
def test_the_error_names_both_lines(build, write, lines, flag):
    write("v.h", IN_FLOATS)
    source = f'#include "v.h"\nvoid body(float *rows, int *n) {{ {lines} }}'
    with pytest.raises(InputError, match=r"(?s)^\S*kernel\.c:3: error.*kernel\.c:4: note"):
        build(source, flag, "-c")


def test_a_struct_that_is_copied_as_integers_is_refused(build):
    source = """typedef struct { vec a, b, c; } three;
    static inline three step(three s) { three t = {s.b, s.a, s.c}; return t; }
    void body(float *rows, long n)
    {
        three s = {load(rows), load(rows + 8), load(rows)};
        for (long i = 0; i < n; i++)
            s = step(s);
        store(rows, add(s.a, s.c));
    }"""
    with pytest.raises(InputError, match=LOST):
        build(IN_FLOATS + source, "-c")


def test_objects_that_were_built_apart_are_checked_at_the_link(write):
    taker = IN_FLOATS + "void put(float *to, vec v) { store(to, v); }"
    giver = IN_FLOATS + "void put(float *, vec); void entry_point(float **a) { put(*a, load(*a)); }"
    objects = [
        write(f"{name}.o", compile_kernel([write(f"{name}.c", text)], ["-c"]))
        for name, text in (("taker", taker), ("giver", giver))
    ]
    with pytest.raises(InputError, match=r"(?s)giver\.c:9: error.*taker\.c:9: note"):
        compile_kernel(objects)


SCALAR_USES = """
#define PACKED(text, v) ({ vec r; __asm__(text : "=f"(r) : "f"(v)); r; })
static inline float total(vec v)
{
    v = add(v, PACKED("fswizz.ps %0, %1, 0xB1", v));
    v = add(v, PACKED("fswizz.ps %0, %1, 0x4E", v));
    return add(v, PACKED("fmvz.x.ps gp, %1, 4; fbcx.ps %0, gp", v));
}
__attribute__((noinline)) float halve(float x) { return x / 2; }
#include <etsoc/isa/hart.h>
int64_t entry_point(float **buffers)
{
    if (get_hart_id())
        return 0;
    float *rows = buffers[0], *bias = buffers[1], *out = buffers[2], spare[8];
    out[0] = total(add(*bias, load(rows)));
    out[1] = halve(total(load(rows)));
    __asm__ volatile("" : : : "memory");
    out[2] = PACKED("frcp.ps %0, %1", out[0] - 12);
    store(spare, PACKED("flog.ps %0, %1", out[1] - 2));
    out[3] = spare[0];
    __asm__ volatile("mov.m.x m0, zero, 1");
    store(out + 4, out[1]);
    __asm__ volatile("mov.m.x m0, zero, 0xFF");
    return 0;
}"""


@pytest.mark.parametrize("level", ["-O0", "-Os", "-O3"])
def test_using_lane_0_as_a_scalar_is_no_error(build, launch, level):
    rows, out = np.arange(1, 9, dtype=np.float32), np.zeros(6, np.float32)
    launch(build(IN_FLOATS + SCALAR_USES, level), rows, np.float32([40]), out)
    assert out.tolist() == [76, 18, 1 / 64, 4, 18, 0]
