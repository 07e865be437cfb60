"""The shape and operands of a TensorFMA. A step takes one word of each row of A and a line of B."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from shires.ir.types import u32
from shires.ir.values import Value, where
from shires.tensor.arithmetic.rows import (
    COLUMNS,
    LINE,
    ROW,
    SCRATCHPAD_LINES,
    field,
    first_columns,
    is_set,
    scratchpad_line,
)


def spread(word: Value) -> Value:
    """Load the word at this address into every column."""
    return word.load(u32).splat(COLUMNS)


def both_nonzero(a: Value, b: Value) -> Value:
    """Return the lanes that take part in a step. The rest keep their bits, even beside a NaN."""
    return a.ne(0) & b.ne(0)


class MatrixProduct:
    def __init__(self, control: Value, scratchpad: Value) -> None:
        self.code, self.scratchpad = control.code, scratchpad
        self.overwrites = is_set(control, 0)
        self.columns = first_columns((field(control, 55, 2) + 1) * 4)
        self.rows = field(control, 51, 4) + 1
        self.all_rows = (control.like(1) << self.rows) - 1
        self.steps = field(control, 47, 4) + 1
        self.a_start = field(control, 4, 6)
        self._a_offset = field(control, 43, 4)
        in_tenb, b_start = is_set(control, 20), field(control, 12, 6)
        self._b_start = where(in_tenb, SCRATCHPAD_LINES, b_start) * LINE
        self._b_end = where(in_tenb, control.like(2), 1) * (SCRATCHPAD_LINES * LINE)

    def a_line(self, row: Value) -> Value:
        return scratchpad_line(self.scratchpad, self.a_start + row)

    def a_offset(self, step: Value) -> Value:
        """Return where the step's word is in a line of A."""
        return (self._a_offset + step & COLUMNS - 1) * 4

    def b(self, step: Value) -> Value:
        offset = self._b_start + step * LINE
        offset = where(offset < self._b_end, offset, offset - SCRATCHPAD_LINES * LINE)
        return self.scratchpad.at(offset).load(ROW)

    @contextmanager
    def each_row(self, mask: Value) -> Iterator[Value]:
        with self.code.count(0, self.rows) as row, self.code.when(is_set(mask, row)):
            yield row

    def lanes(self, mask: Value, count: int) -> list[Value]:
        """Return the lanes to write in each of the mask's first rows."""
        bits = where(self.columns, mask.u32.splat(COLUMNS), 0)
        return [(bits & 1 << row).ne(0) for row in range(count)]


def update(place: Value, lanes: Value, row: Value) -> None:
    place.store(where(lanes, row, place.load(ROW)))
