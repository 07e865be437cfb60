"""Works scalar integer operations out at once, so that a meaning can run on known numbers."""

import operator
from collections.abc import Callable

from shires.ir.function import IrFunction
from shires.ir.types import Type
from shires.ir.values import Value


def _quotient(a: int, b: int) -> int:
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "xor", "eq", "ne")},
    **{s + name: getattr(operator, name) for s in "su" for name in ("lt", "le", "gt", "ge")},
    **dict.fromkeys(("sdiv", "udiv"), _quotient),
    **dict.fromkeys(("srem", "urem"), lambda a, b: a - b * _quotient(a, b)),
    **dict.fromkeys(("ashr", "lshr"), operator.rshift),
    **dict.fromkeys(("sext", "zext", "trunc"), lambda a, _: a),
    **{"and": operator.and_, "or": operator.or_, "shl": operator.lshift},
}
_SIGNED = {"slt", "sle", "sgt", "sge", "sdiv", "srem", "ashr", "sext"}


class Folder(IrFunction):
    """Each of its values is a constant, whose name is its bits as a decimal number."""

    def __init__(self) -> None:
        super().__init__("folded", [], {})

    def emit(self, type: Type, instruction: str) -> Value:
        opcode, source, *rest = instruction.removeprefix("icmp ").replace(",", "").split()
        numbers = [int(word) for word in rest if word.isdecimal()]
        if opcode == "select":
            return self.constant(type, numbers[1] if numbers[0] else numbers[2])
        sign = (opcode in _SIGNED) << int(source[1:]) - 1
        first, second = ((each ^ sign) - sign for each in (numbers[0], numbers[-1]))
        return self.constant(type, _OPERATIONS[opcode](first, second))
