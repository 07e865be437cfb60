"""Operators that work element by element. Two operands broadcast, and one may be a number."""

import numbers
from collections.abc import Callable

from etdist.ops.dtypes import result_type
from etdist.ops.layout import common_shape
from etdist.ops.strided import A, Operation, Strided, apply, common_card, require_arrays


def _elementwise(operation: Operation, *inputs: A | float) -> A:
    name = operation.name.lower()
    require_arrays(name, *([x for x in inputs if not isinstance(x, numbers.Real)] or inputs))
    arrays: list[A] = [x for x in inputs if isinstance(x, Strided)]
    common_card(name, arrays)
    shape = common_shape(name, *(x.shape for x in arrays))
    out = arrays[0].new(shape, result_type(name, *(x.dtype for x in arrays)))
    apply(operation, out, *(x.broadcast(shape) if isinstance(x, Strided) else x for x in inputs))
    return out


def _unary(operation: Operation) -> Callable[[A], A]:
    def operator(x: A, /) -> A:
        return _elementwise(operation, x)

    operator.__name__ = operator.__qualname__ = operation.name.lower()
    return operator


def _binary(operation: Operation) -> Callable[[A | float, A | float], A]:
    def operator(x1: A | float, x2: A | float, /) -> A:
        return _elementwise(operation, x1, x2)

    operator.__name__ = operator.__qualname__ = operation.name.lower()
    return operator


negative = _unary(Operation.NEGATIVE)
abs = _unary(Operation.ABS)
floor = _unary(Operation.FLOOR)
ceil = _unary(Operation.CEIL)
round = _unary(Operation.ROUND)
sqrt = _unary(Operation.SQRT)
exp = _unary(Operation.EXP)
log = _unary(Operation.LOG)
sin = _unary(Operation.SIN)
cos = _unary(Operation.COS)
tanh = _unary(Operation.TANH)
sigmoid = _unary(Operation.SIGMOID)
silu = _unary(Operation.SILU)

add = _binary(Operation.ADD)
subtract = _binary(Operation.SUBTRACT)
multiply = _binary(Operation.MULTIPLY)
divide = _binary(Operation.DIVIDE)
pow = _binary(Operation.POW)
maximum = _binary(Operation.MAXIMUM)
minimum = _binary(Operation.MINIMUM)


def square(x: A, /) -> A:
    return _elementwise(Operation.MULTIPLY, x, x)


def reciprocal(x: A, /) -> A:
    return _elementwise(Operation.DIVIDE, 1, x)


def gelu(x: A, /, *, approximate: bool = False) -> A:
    """x times the normal distribution's share below x, or else GPT-2's formula with tanh."""
    return _elementwise(Operation.GELU_TANH if approximate else Operation.GELU, x)
