"""What the tensor unit computes in registers and the scratchpad, as LLVM functions.

Every parameter and result is an i64. Callers set the host to flush denormals and round to nearest.
A caller that has no use for the flags of `tensor_quantise` or `tensor_combine` can add
`IGNORE_FLAGS` to their mode.
"""

from __future__ import annotations

import inspect

from shires.ir.function import IrFunction
from shires.ir.types import i64, u64
from shires.tensor.arithmetic.arrange import tensor_arrange
from shires.tensor.arithmetic.combine import tensor_combine
from shires.tensor.arithmetic.multiply import tensor_multiply
from shires.tensor.arithmetic.quantise import tensor_quantise
from shires.tensor.arithmetic.rows import IGNORE_FLAGS

__all__ = ["IGNORE_FLAGS", "define"]


def define(module: dict[str, str]) -> None:
    for body in (tensor_multiply, tensor_quantise, tensor_combine, tensor_arrange):
        code = IrFunction(body.__name__, [i64] * len(inspect.signature(body).parameters), module)
        code.give(body(*code.parameters).to(u64))
        code.define(u64)
