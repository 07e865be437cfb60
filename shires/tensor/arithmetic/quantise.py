"""TensorQuant: a chain of transforms over a matrix in the registers."""

from __future__ import annotations

from enum import IntEnum

from shires.fpu.unit import Fpu
from shires.ir.types import LANES, i32, u8, u32, vector
from shires.ir.values import Value, where
from shires.tensor.arithmetic.rows import (
    COLUMNS,
    ROW,
    Flags,
    Local,
    cases,
    field,
    first_columns,
    scratchpad_line,
)

LONGEST_CHAIN = 10
REGISTERS = 32


class Transform(IntEnum):
    TO_FLOAT = 1
    TO_INTEGER = 2
    RELU = 3
    ADD_ROW = 4
    ADD_COLUMN = 5
    MULTIPLY_ROW = 6
    MULTIPLY_COLUMN = 7
    SATURATE_SIGNED = 8
    SATURATE_UNSIGNED = 9
    PACK = 10


def _transformed(transform: Transform, fpu: Fpu, row: Value, index: Value, line: Value) -> Value:
    by_column = transform in (Transform.ADD_COLUMN, Transform.MULTIPLY_COLUMN)
    operand = line.at(index * 4).load(u32).splat(COLUMNS) if by_column else line.load(ROW)
    match transform:
        case Transform.TO_FLOAT:
            return fpu.from_integer(row.i32)
        case Transform.TO_INTEGER:
            return fpu.to_integer(row, i32)
        case Transform.RELU:
            return row.i32.max(0)
        case Transform.ADD_ROW | Transform.ADD_COLUMN:
            return row + operand
        case Transform.MULTIPLY_ROW | Transform.MULTIPLY_COLUMN:
            return fpu.multiply(row, operand)
        case Transform.SATURATE_SIGNED:
            return row.i32.max(-128).min(127) & 0xFF
        case Transform.SATURATE_UNSIGNED:
            return row.i32.max(0).min(255)
        case Transform.PACK:
            return row.to(u8).view(u32).shuffle([0, 1, 2, 3] * 4)


def tensor_quantise(control: Value, mode: Value, f: Value, scratchpad: Value) -> Value:
    code, f, scratchpad = control.code, f.as_pointer(), scratchpad.as_pointer()
    flags = Flags(code, mode)
    quads, rows = field(control, 55, 2) + 1, field(control, 51, 4) + 1
    chain, next_line = Local(field(control, 0, 4 * LONGEST_CHAIN)), Local(field(control, 45, 6))
    with code.count(0, control.like(LONGEST_CHAIN)):
        selector = chain.value & 15
        chain.value = where(selector.eq(0), 0, chain.value >> 4)
        line = scratchpad_line(scratchpad, next_line.value)
        for transform in map(Transform, cases(selector, map(int, Transform))):
            written = first_columns(quads if transform == Transform.PACK else quads * 4)
            for fpu in flags.units():
                with code.count(0, rows) as index:
                    first = field(control, 57, 5) + index * 2
                    low, high = (f.at((first + n & REGISTERS - 1) * vector.nbytes) for n in (0, 1))
                    row = low.load(vector).join(high.load(vector))
                    row = where(written, _transformed(transform, fpu, row, index, line), row)
                    flags.collect(written)
                    low.store(row.shuffle(range(LANES)))
                    high.store(row.shuffle(range(LANES, COLUMNS)))
            if Transform.ADD_ROW <= transform <= Transform.MULTIPLY_COLUMN:
                next_line.value += 1
    return flags.value
