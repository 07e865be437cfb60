"""Rows of sixteen words: a scratchpad line, or a pair of registers."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from noc.native import jit
from shires.fpu.unit import Fpu, Rounding
from shires.ir.function import IrFunction
from shires.ir.types import Type, i32, u32
from shires.ir.values import Value

ROWS = COLUMNS = 16
ROW = u32.times(COLUMNS)
LINE = ROW.nbytes
SCRATCHPAD_LINES = 48
IGNORE_FLAGS = 8  # added to a rounding mode, lets the host do the arithmetic


def rows_in_flight() -> int:
    """Return how many rows' sums hide the host's latency, and still fit its registers."""
    return 8 if "+avx512f" in jit.host()[2] else 4


def field(control: Value, low: int, bits: int) -> Value:
    return control >> low & (1 << bits) - 1


def is_set(control: Value, position: Value | int) -> Value:
    return (control >> position & 1).ne(0)


def scratchpad_line(scratchpad: Value, index: Value) -> Value:
    return scratchpad.at(index.u32 % SCRATCHPAD_LINES * LINE)


def first_columns(count: Value) -> Value:
    return count.code.constants(i32, range(COLUMNS)) < count.i32


def cases(selector: Value, numbers: Iterable[int]) -> Iterator[int]:
    """Emit a switch. What the loop's body emits runs when the selector is that number."""
    code = selector.code
    labels, after = {number: code.new_label() for number in numbers}, code.new_label()
    code.switch(selector, labels, after)
    for number, label in labels.items():
        code.start(label)
        yield number
        code.jump(after)
    code.start(after)


class Local:
    """A value that loops and branches can change."""

    def __init__(self, initial: Value) -> None:
        self._type: Type = initial.type
        self._place = initial.code.variable(initial.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return self._place.load(self._type)

    @value.setter
    def value(self, value: Value) -> None:
        self._place.store(value)


class Flags(Local):
    """The floating-point flags of a whole operation."""

    def __init__(self, code: IrFunction, mode: Value) -> None:
        super().__init__(code.constant(u32, 0))
        self._mode = mode
        self.fpu = Fpu(code, mode & ~IGNORE_FLAGS, tracks_flags=True)

    def units(self) -> Iterator[Fpu]:
        """Have a loop's body emit its code twice: for the host's instructions, and exactly."""
        code = self._mode.code
        with code.either(self._mode.eq(Rounding.RNE | IGNORE_FLAGS)) as otherwise:
            yield Fpu(code, Rounding.RNE, tracks_flags=False)
            otherwise()
            yield self.fpu

    def collect(self, lanes: Value) -> None:
        raised = self.fpu.flags(lanes)
        if raised is not None:
            self.value |= raised
