"""How TensorRecv and TensorReduce merge a received register into their own."""

from __future__ import annotations

from collections.abc import Callable

from shires.fpu.unit import Fpu
from shires.ir.types import lane_mask, vector
from shires.ir.values import Value
from shires.tensor.arithmetic.rows import Flags, cases

FUNCTIONS: dict[int, Callable[[Fpu, Value, Value], Value]] = {
    0: Fpu.add,
    2: Fpu.maximum,
    3: Fpu.minimum,
    4: lambda _, received, own: received + own,
    6: lambda _, received, own: received.i32.max(own),
    7: lambda _, received, own: received.i32.min(own),
    8: lambda _, received, own: received,
}


def tensor_combine(function: Value, mode: Value, register: Value, received: Value) -> Value:
    code, register = function.code, register.as_pointer()
    flags = Flags(code, mode)
    operands = received.as_pointer().load(vector), register.load(vector)
    for number in cases(function, FUNCTIONS):
        for fpu in flags.units():
            register.store(FUNCTIONS[number](fpu, *operands))
            flags.collect(code.constant(lane_mask, 1))
    return flags.value
