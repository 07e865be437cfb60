import numpy as np
import pytest

from etdist.toolchain.compiler import compile_to_assembly
from etdist.toolchain.options import parse_flags
from etdist.toolchain.vector_spills import spill_bytes


@pytest.mark.parametrize("level", ["-O0", "-O2", "-Os"])
@pytest.mark.parametrize("count", [12, 40])
def test_a_local_function_takes_any_number_of_arguments(call, level, count):
    parameters = ", ".join(f"long a{n}, float b{n}" for n in range(count))
    total = " + ".join(f"{n + 1} * a{n} + (int)b{n}" for n in range(count))
    arguments = ", ".join(f"a[{n}], b[{n}]" for n in range(count))
    source = f"""static __attribute__((noinline)) long sum({parameters}) {{ return {total}; }}
    void body(long *a, float *b) {{ *a = sum({arguments}); }}"""
    a, b = np.arange(5, 5 + count), np.arange(count, dtype=np.float32)
    expected = a @ np.arange(1, count + 1) + b.sum()
    call(source, a, b, flags=[level])
    assert a[0] == expected


def assembly_of(path, *flags):
    return compile_to_assembly(path, parse_flags(flags))[0]


def test_a_helper_that_keeps_its_registers_to_itself_is_not_forced_inline(write):
    step = 'asm volatile("flw.ps f1, 0(%0); fsw.ps f1, 32(%0)" : : "r"(p++) : "f1", "memory");'
    source = f"static void layer(float *p) {{ {step * 200} }}\n"
    source += "void body(float **p) { layer(p[0]), layer(p[1]), layer(p[2]); }"
    assert assembly_of(write("layers.c", source)).count("flw.ps") == 200


def test_a_loop_nest_does_not_fill_the_stack_with_pointers(write):
    terms = " + ".join(f"in[(y + {n}) * pitch * {n + 1} + x * step]" for n in range(40))
    source = f"""void body(float *in, float *restrict out, long size, long pitch, long step)
    {{
        for (long z = 0; z < size; z++, in += size)
            for (long y = 0; y < size; y++)
                for (long x = 0; x < size; x++)
                    *out++ = {terms};
    }}"""
    assert 0 < spill_bytes(assembly_of(write("nest.c", source))) <= 1024
