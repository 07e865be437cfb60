"""The quick path of TensorFMA16A32, which keeps its sums unpacked from step to step."""

from __future__ import annotations

from shires.fpu.formats import SIGN, SINGLE
from shires.ir.function import UNLIKELY, IrFunction, outlined
from shires.ir.types import i32
from shires.ir.values import Value, where
from shires.tensor.arithmetic import half_adder
from shires.tensor.arithmetic.half_adder import Sum, Term
from shires.tensor.arithmetic.product import MatrixProduct, both_nonzero, spread, update
from shires.tensor.arithmetic.rows import COLUMNS, LINE, ROW, ROWS, Local, rows_in_flight


class Factors:
    """The lines of an operand, which are unpacked once for all steps."""

    PLANES = 4

    def __init__(self, code: IrFunction) -> None:
        self._lines = code.variable(i32.times(ROWS * self.PLANES * COLUMNS))

    def _planes(self, index: Value) -> list[Value]:
        return [self._lines.at((index * self.PLANES + n) * LINE) for n in range(self.PLANES)]

    def store(self, index: Value, factors: list[Term]) -> None:
        for place, plane in zip(self._planes(index), [*factors[0], *factors[1]], strict=True):
            place.store(plane)

    def line(self, index: Value) -> list[Term]:
        planes = [place.load(ROW).i32 for place in self._planes(index)]
        return [Term(*planes[:2]), Term(*planes[2:])]

    def word(self, index: Value, offset: Value) -> list[Term]:
        planes = [spread(place.at(offset)).i32 for place in self._planes(index)]
        return [Term(*planes[:2]), Term(*planes[2:])]


def _sign_of_zero(product: MatrixProduct, row: Value, start: Value) -> Value:
    """A sum stays at -0 for as long as every product that it takes is negative."""
    sign, line = Local(start), product.a_line(row)
    with product.code.count(0, product.steps) as step:
        a, b = spread(line.at(product.a_offset(step))), product.b(step)
        taken = both_nonzero(a, b) | product.overwrites & step.eq(0)
        sign.value = where(taken, sign.value & half_adder.products_negative(a, b), sign.value)
    return sign.value & SIGN


@outlined
def multiply_halves(control: Value, mask: Value, f: Value, scratchpad: Value) -> Value:
    """Multiply, and return the rows left undone for an infinity, a NaN, a denormal or a residue."""
    code, product = control.code, MatrixProduct(control, scratchpad)
    a, b, left = Factors(code), Factors(code), Local(mask.like(0))
    block = rows_in_flight() // 2  # a sum takes two registers
    with code.count(0, product.rows + block - 1 & -block) as row:
        a.store(row, half_adder.left_factors(product.a_line(row).load(ROW)))
    with code.count(0, product.steps) as step:
        b.store(step, half_adder.right_factors(product.b(step)))

    with code.count(0, product.rows, block) as top:
        places = [f.at((top + n) * LINE) for n in range(block)]
        starts = [where(product.overwrites, SIGN, place.load(ROW)) for place in places]
        sums = [list(map(Local, half_adder.addend(start))) for start in starts]
        residues = [Local(start.i32.like(0)) for start in starts]
        with code.count(0, product.steps) as step:
            line, offset = b.line(step), product.a_offset(step)
            for n, (significand, exponent) in enumerate(sums):
                first, second = map(Term.times, a.word(top + n, offset), line)
                total = Sum(first, second, Term(significand.value, exponent.value))
                significand.value, exponent.value = total.rounded()
                residues[n].value |= total.residue()

        for n, lanes in enumerate(product.lanes(mask >> top, block)):
            term = Term(*(part.value for part in sums[n]))
            hard = (term.exponent > 0xFF) | residues[n].value.ne(0) | SINGLE.is_denormal(starts[n])
            with code.either((hard & lanes).any(), UNLIKELY) as otherwise:
                left.value |= mask.like(1 << n) << top
                otherwise()
                result, zero = Local(half_adder.packed(term)), term.significand.eq(0)
                with code.when((zero & lanes & (starts[n].i32 < 0)).any(), UNLIKELY):
                    sign = _sign_of_zero(product, top + n, starts[n])
                    result.value = where(zero, sign, result.value)
                update(places[n], lanes, result.value)
    return left.value
