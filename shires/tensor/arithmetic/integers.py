"""TensorIMA8A32. Bytes are widened to pairs of 16 bits, which hosts multiply and add at once."""

from __future__ import annotations

from shires.ir.function import outlined
from shires.ir.types import i16, u16, u32
from shires.ir.values import Value, where
from shires.tensor.arithmetic.product import MatrixProduct, spread, update
from shires.tensor.arithmetic.rows import COLUMNS, LINE, ROW, ROWS, Local, is_set, rows_in_flight


def _widened(line: Value, unsigned: Value) -> list[Value]:
    """Return the even bytes and the odd bytes of a line, each widened to 16 bits."""
    pairs = line.view(i16)
    keep = where(unsigned, line.code.constant(u16, 0xFF), 0xFFFF)
    return [high >> 8 & keep for high in (pairs << 8, pairs)]


def _dot(a: Value, b: Value) -> Value:
    products = a.view(i16).i32 * b.i32
    even, odd = (products.shuffle(range(first, 2 * COLUMNS, 2)) for first in (0, 1))
    return even + odd


@outlined
def multiply_integers(
    control: Value, mask: Value, f: Value, tenc: Value, scratchpad: Value
) -> Value:
    code, product = control.code, MatrixProduct(control, scratchpad)
    a_unsigned, b_unsigned, to_registers = (is_set(control, bit) for bit in (21, 22, 23))
    a_lines, block = code.variable(u32.times(2 * ROWS * COLUMNS)), rows_in_flight()
    with code.count(0, product.rows + block - 1 & -block) as row:
        line = where(is_set(mask, row), product.a_line(row).load(ROW), 0)
        for parity, half in enumerate(_widened(line, a_unsigned)):
            a_lines.at((row * 2 + parity) * LINE).store(half)

    with code.count(0, product.rows, block) as top:
        starts = [tenc.at((top + n) * LINE).load(ROW) for n in range(block)]
        sums = [Local(where(product.overwrites, 0, start)) for start in starts]

        def accumulate(step: Value) -> None:
            words = a_lines.at(top * 2 * LINE + product.a_offset(step))
            for parity, b in enumerate(_widened(product.b(step), b_unsigned)):
                for n, total in enumerate(sums):
                    total.value += _dot(spread(words.at((n * 2 + parity) * LINE)), b)

        def write(matrix: Value) -> None:
            for n, lanes in enumerate(product.lanes(product.all_rows >> top, block)):
                update(matrix.at((top + n) * LINE), lanes, sums[n].value)

        # A last step that goes to the registers never reaches TenC.
        tenc_steps = product.steps - to_registers.i64
        with code.when(tenc_steps > 0):
            with code.count(0, tenc_steps) as step:
                accumulate(step)
            write(tenc)
        with code.when(to_registers):
            accumulate(tenc_steps)
            write(f)
    return control.like(0).u32
