"""TensorFMA: a quick path where one applies, then an exact path for the rows that it left."""

from __future__ import annotations

from enum import IntEnum

from shires.fpu.formats import SIGN
from shires.fpu.unit import Rounding
from shires.ir.function import UNLIKELY, outlined
from shires.ir.values import Value, where
from shires.tensor.arithmetic.half_adder import add_products
from shires.tensor.arithmetic.halves import multiply_halves
from shires.tensor.arithmetic.integers import multiply_integers
from shires.tensor.arithmetic.product import MatrixProduct, both_nonzero, spread, update
from shires.tensor.arithmetic.rows import LINE, ROW, Flags, Local, cases, field
from shires.tensor.arithmetic.singles import multiply_singles


class Operands(IntEnum):
    SINGLES = 0
    HALVES = 1
    BYTES = 3


def _operands(control: Value) -> Value:
    return field(control, 1, 3)


@outlined
def multiply_exactly(
    control: Value, mask: Value, mode: Value, f: Value, scratchpad: Value
) -> Value:
    code, product = control.code, MatrixProduct(control, scratchpad)
    flags = Flags(code, mode)
    with code.count(0, product.steps) as step, product.each_row(mask) as row:
        a, b = spread(product.a_line(row).at(product.a_offset(step))), product.b(step)
        place, fresh = f.at(row * LINE), product.overwrites & step.eq(0)
        lanes = product.columns & (both_nonzero(a, b) | fresh)
        for operands in cases(_operands(control), (Operands.SINGLES, Operands.HALVES)):
            # A fresh sum starts from the zero that changes nothing.
            if operands == Operands.SINGLES:
                result = flags.fpu.fma(a, b, where(fresh, (a ^ b) & SIGN, place.load(ROW)))
            else:
                result = add_products(flags.fpu, a, b, where(fresh, SIGN, place.load(ROW)))
            update(place, lanes, result)
            flags.collect(lanes)
    return flags.value


def tensor_multiply(
    control: Value,
    row_mask: Value,
    mode: Value,
    tracks_flags: Value,
    f: Value,
    tenc: Value,
    scratchpad: Value,
) -> Value:
    f, tenc, scratchpad = f.as_pointer(), tenc.as_pointer(), scratchpad.as_pointer()
    code, product = control.code, MatrixProduct(control, scratchpad)
    operands, mask = _operands(control), row_mask & product.all_rows
    flags = Local(control.u32.like(0))
    with code.either(operands.eq(Operands.BYTES)) as otherwise:
        multiply_integers(control, mask, f, tenc, scratchpad)
        otherwise()
        clears = product.overwrites & mask.ne(product.all_rows)
        with code.when(clears, UNLIKELY), product.each_row(~mask) as row:
            update(f.at(row * LINE), product.columns, code.constant(ROW, 0))
        left = Local(mask)
        with code.when(tracks_flags.eq(0)):
            with code.when(operands.eq(Operands.SINGLES) & mode.eq(Rounding.RNE)):
                left.value = multiply_singles(control, mask, f, scratchpad)
            with code.when(operands.eq(Operands.HALVES)):
                left.value = multiply_halves(control, mask, f, scratchpad)
        with code.when(left.value.ne(0), UNLIKELY):
            flags.value = multiply_exactly(control, left.value, mode, f, scratchpad)
    return flags.value
