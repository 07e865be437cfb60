"""TensorLoad's transforms. A transpose is an interleave followed by a transpose of words."""

from __future__ import annotations

from shires.ir.types import Type, u32
from shires.ir.values import Value, where
from shires.tensor.arithmetic.rows import (
    COLUMNS,
    LINE,
    ROW,
    ROWS,
    cases,
    field,
    is_set,
    scratchpad_line,
)

ELEMENT_BYTES = {1: 1, 2: 2, 3: 4}  # by the transform's two low bits


def _zipped(a: Value, b: Value) -> Value:
    lanes = a.type.lanes
    return a.join(b).shuffle([lane + side for lane in range(lanes) for side in (0, lanes)])


def _interleaved(parts: list[Value]) -> Value:
    if len(parts) == 1:
        return parts[0]
    return _zipped(_interleaved(parts[::2]), _interleaved(parts[1::2]))


def _transposed(rows: list[Value]) -> list[Value]:
    half = ROWS // 2
    for _ in range(half.bit_length()):
        pairs = map(_zipped, rows[:half], rows[half:])
        rows = [pair.shuffle(range(at, at + COLUMNS)) for pair in pairs for at in (0, COLUMNS)]
    return rows


def tensor_arrange(control: Value, row_mask: Value, lines: Value, scratchpad: Value) -> Value:
    code, lines, scratchpad = control.code, lines.as_pointer(), scratchpad.as_pointer()
    rows, transposes = field(control, 0, 4) + 1, is_set(control, 61)
    tile = code.variable(u32.times(ROWS * COLUMNS))

    for number in cases(field(control, 59, 2), ELEMENT_BYTES):
        part = Type("u", 8 * ELEMENT_BYTES[number], COLUMNS)
        ways = LINE // part.nbytes
        source = lines.at(control & LINE - part.nbytes)
        with code.count(0, where(transposes, ROWS, rows)) as row:
            parts = [source.at((row * ways + way) * LINE).load(part) for way in range(ways)]
            tile.at(row * LINE).store(_interleaved(parts))

    with code.when(transposes):
        places = [tile.at(row * LINE) for row in range(ROWS)]
        for place, words in zip(places, _transposed([at.load(ROW) for at in places]), strict=True):
            place.store(words)

    with code.count(0, rows) as row, code.when(is_set(row_mask, row)):
        line = scratchpad_line(scratchpad, field(control, 53, 6) + row)
        line.store(tile.at(row * LINE).load(ROW))
    return control.like(0)
