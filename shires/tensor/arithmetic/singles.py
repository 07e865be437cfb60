"""The quick path of TensorFMA32: the host's own multiply-add, when rounding to nearest."""

from __future__ import annotations

import functools
from collections.abc import Callable

from noc.native import fibers
from shires.fpu import host
from shires.fpu.formats import SINGLE
from shires.ir.function import LIKELY, UNLIKELY, outlined
from shires.ir.types import bit, f32, u32
from shires.ir.values import Value, where
from shires.tensor.arithmetic.product import MatrixProduct, both_nonzero, spread, update
from shires.tensor.arithmetic.rows import (
    COLUMNS,
    LINE,
    ROW,
    ROWS,
    SCRATCHPAD_LINES,
    Local,
    rows_in_flight,
)


def _unwrapped_a(product: MatrixProduct) -> Value:
    """Return a pointer to A's lines in a row, copying them if they wrap round the scratchpad."""
    code = product.code
    lines = Local(product.scratchpad.at(product.a_start * LINE))
    with code.when(product.a_start + product.rows > SCRATCHPAD_LINES, UNLIKELY):
        lines.value = code.variable(u32.times(ROWS * COLUMNS))
        with code.count(0, product.rows.like(ROWS)) as row:
            lines.value.at(row * LINE).store(product.a_line(row).load(ROW))
    return lines.value


def _least_exponent(count: Value, line: Callable[[Value], Value]) -> Value:
    """Return an exponent field that no number in these lines is below, except zero."""
    least = Local(count.code.constant(ROW, -1))
    with count.code.count(0, count) as index:
        least.value = least.value.min(SINGLE.magnitude(line(index)) - 1)
    return least.value.least() >> SINGLE.fraction_bits


def _may_flush_early(product: MatrixProduct) -> Value:
    """Tell whether the host could flush a sum that the chip rounds up to the smallest number.

    That takes a product whose last bit is finer than that number's.
    """
    if not fibers.FLUSHES_BEFORE_ROUNDING:
        return product.code.constant(bit, 0)
    a = _least_exponent(product.rows, lambda row: product.a_line(row).load(ROW))
    return a + _least_exponent(product.steps, product.b) <= SINGLE.bias + SINGLE.fraction_bits


class RowBlock:
    """Some rows of the result, which are computed together."""

    def __init__(self, product: MatrixProduct, a_lines: Value, f: Value) -> None:
        self._product, self._a_lines = product, a_lines
        self._places = [f.at(n * LINE) for n in range(rows_in_flight())]

    def _operands(self, step: Value) -> tuple[list[Value], Value]:
        words = self._a_lines.at(self._product.a_offset(step))
        return [spread(words.at(n * LINE)) for n in range(rows_in_flight())], self._product.b(step)

    def sums(self, *, is_exact: bool) -> list[Value]:
        """Compute the rows. `is_exact` is slower, but treats zeros and underflow as on the chip."""
        product, code = self._product, self._product.code
        multiply = host.multiply if is_exact else Value.__mul__
        sums = [Local(place.load(ROW).view(f32)) for place in self._places]
        with code.when(product.overwrites):
            column, b = self._operands(product.steps.like(0))
            for total, a in zip(sums, column, strict=True):
                total.value = multiply(a.view(f32), b.view(f32))
        with code.count(product.overwrites.i64, product.steps) as step:
            column, b = self._operands(step)
            for total, a in zip(sums, column, strict=True):
                if is_exact:
                    new = host.fma(a.view(f32), b.view(f32), total.value)
                    total.value = where(both_nonzero(a, b), new, total.value)
                else:
                    total.value = a.view(f32).intrinsic("fma", b.view(f32), total.value)
        return [total.value for total in sums]

    def write(self, written: list[Value], sums: list[Value]) -> None:
        for place, lanes, total in zip(self._places, written, sums, strict=True):
            update(place, lanes, total.view(u32))


def _anywhere(written: list[Value], conditions: list[Value]) -> Value:
    return functools.reduce(Value.__or__, map(Value.__and__, written, conditions)).any()


@outlined
def multiply_singles(control: Value, mask: Value, f: Value, scratchpad: Value) -> Value:
    """Multiply, and return the rows that are left undone because their block made a NaN."""
    code, product = control.code, MatrixProduct(control, scratchpad)
    a_lines, left = _unwrapped_a(product), Local(mask.like(0))
    needs_care = Local(_may_flush_early(product))
    with code.count(0, product.rows, rows_in_flight()) as top:
        block = RowBlock(product, a_lines.at(top * LINE), f.at(top * LINE))
        written = product.lanes(mask >> top, rows_in_flight())
        with code.when(~needs_care.value):
            # A step that should have been skipped can only show in a sum that is zero or a NaN.
            sums = block.sums(is_exact=False)
            needs_care.value = _anywhere(written, [~((x < 0) | (x > 0)) for x in sums])
            with code.when(~needs_care.value, LIKELY):
                block.write(written, sums)
        with code.when(needs_care.value):
            sums = block.sums(is_exact=True)
            with code.either(_anywhere(written, [x.ne(x) for x in sums]), UNLIKELY) as otherwise:
                left.value |= mask & mask.like((1 << rows_in_flight()) - 1) << top
                otherwise()
                block.write(written, sums)
    return left.value
