"""The quick path of TensorFMA32: the host's own multiply-add, when rounding to nearest."""

from __future__ import annotations

import functools
import operator

from shires.ir.function import UNLIKELY, outlined
from shires.ir.types import f32, u32
from shires.ir.values import Value, where
from shires.tensor.arithmetic.product import Product, both_nonzero, spread, update
from shires.tensor.arithmetic.rows import COLUMNS, LINE, ROW, ROWS, SCRATCHPAD_LINES, Local

BLOCK = 8  # rows in flight, to hide the multiply-add's latency


def _unwrapped_a(product: Product) -> Value:
    """A's lines in a row, copied if they wrap round the scratchpad."""
    code = product.code
    lines = Local(product.scratchpad.at(product.a_start * LINE))
    with code.when(product.a_start + product.rows > SCRATCHPAD_LINES, UNLIKELY):
        lines.value = code.variable(u32.times(ROWS * COLUMNS))
        with code.count(0, product.rows.like(ROWS)) as row:
            lines.value.at(row * LINE).store(product.a_line(row).load(ROW))
    return lines.value


@outlined
def multiply_singles(control: Value, mask: Value, f: Value, scratchpad: Value) -> Value:
    """Returns the rows left untouched, as their block made a NaN."""
    code, product = control.code, Product(control, scratchpad)
    a_lines, left = _unwrapped_a(product), Local(mask.like(0))
    with code.count(0, product.rows, BLOCK) as top:

        def operands(step: Value) -> tuple[list[Value], Value]:
            words = a_lines.at(top * LINE + product.a_offset(step))
            return [spread(words.at(n * LINE)) for n in range(BLOCK)], product.b(step)

        places = [f.at(top * LINE).at(n * LINE) for n in range(BLOCK)]
        sums = [Local(place.load(ROW).view(f32)) for place in places]
        with code.when(product.overwrites):
            column, b = operands(top.like(0))
            for total, a in zip(sums, column, strict=True):
                total.value = a.view(f32) * b.view(f32)
        with code.count(product.overwrites.i64, product.steps) as step:
            column, b = operands(step)
            for total, a in zip(sums, column, strict=True):
                fused = a.view(f32).intrinsic("fma", b.view(f32), total.value)
                total.value = where(both_nonzero(a, b), fused, total.value)

        written = product.lanes(mask >> top, BLOCK)
        nans = [lanes & x.value.ne(x.value) for lanes, x in zip(written, sums, strict=True)]
        with code.either(functools.reduce(operator.or_, nans).any(), UNLIKELY) as otherwise:
            left.value |= mask & mask.like((1 << BLOCK) - 1) << top
            otherwise()
            for place, lanes, total in zip(places, written, sums, strict=True):
                update(place, lanes, total.value.view(u32))
    return left.value
