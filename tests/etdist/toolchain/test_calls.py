import numpy as np
import pytest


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
