"""Results on either side of the smallest normal number, where hosts differ from each other."""

import numpy as np
import pytest

from tests.shires import operands
from tests.shires.program import SEEDS, Program
from tests.shires.tensor_program import FMA_DONE, QUANT_DONE, TensorProgram

MULTIPLY_BY_ROW = 6


def test_a_product_that_rounds_up_to_the_smallest_number_is_kept(machine):
    rows = machine.observe(
        """
        li t0, 0x3f7ffffe; fmv.w.x f1, t0; li t0, 0x00800001; fmv.w.x f2, t0
        fmul.s f3, f1, f2; fmv.x.w s2, f3
        """,
        harts=1,
    )
    assert rows[0][0] == 0x00800000


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("width", ["s", "ps"])
def test_instructions_round_before_they_flush(check, width, seed):
    program, rng = Program(), operands.Random(seed)
    program.emit("mov.m.x m0, x0, 255")
    for name in ("fmul", "fmadd", "fmsub", "fnmadd", "fnmsub"):
        sources = "f1, f2" if name == "fmul" else "f1, f2, f3"
        for triple in (operands.smallest_products, operands.smallest_sums):
            program.record(f"{name} of {triple.__name__}", np.hstack(triple(rng, (64, 8))))
            program.emit("flq2 f1, 0(x3); flq2 f2, 32(x3); flq2 f3, 64(x3)")
            program.emit(f"{name}.{width} f4, {sources}, dyn; fsq2 f4, 96(x3)")
    check(program)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_tensor_unit_rounds_before_it_flushes(check, seed):
    p = TensorProgram(seed, reads_flags=False)
    one_step = 3 << 55 | 15 << 51 | 16 << 12
    for triple, overwrites in ((operands.smallest_products, 1), (operands.smallest_sums, 0)):
        a, b, c = triple(p.rng, (p.minions, 16))
        # Row n of A meets column n of B on the result's diagonal.
        lines = np.hstack([a.repeat(16, axis=1), np.tile(b, 32)])
        p.fill_l1_scratchpad(lines)
        p.fill_registers(np.tile(c, 16))
        p.write("tensor_fma", one_step | overwrites, waits=[FMA_DONE])
        p.keep_registers(triple.__name__)
        p.fill_registers(np.tile(a, 16))
        p.write("tensor_quant", 3 << 55 | 16 << 45 | MULTIPLY_BY_ROW, waits=[QUANT_DONE])
        p.keep_registers(f"quantised {triple.__name__}")
    check(p)
