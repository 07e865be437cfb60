"""What instructions read and write, found by running their meanings into a scratch function."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from shires.ir.function import IrFunction
from shires.ir.types import i64, pointer
from shires.isa import size_of
from shires.translate.emitter import TranslationOptions
from shires.translate.hart import HartEmitter
from shires.translate.regions import Text
from shires.translate.registers import Register, Registers

LOOKAHEAD = 200


class Effects(NamedTuple):
    inputs: set[Register]
    outputs: set[Register]
    successors: list[int] | None  # as distances; None after a computed jump


@functools.lru_cache(maxsize=1 << 14)
def effects_of(bits: int) -> Effects:
    code = IrFunction("probe", [pointer], {})
    h = HartEmitter(
        code, Registers(code, ()), TranslationOptions(0, False, False, False), lambda *_: False
    )
    h.begin_block(code.constant(i64, 0))
    h.execute(0, bits)
    successors = [size_of(bits)] if h.exit is None or h.exit.condition is not None else []
    target = h.exit.target if h.exit else None
    if isinstance(target, int):
        successors.append(target)
    is_known = target is None or isinstance(target, int)
    return Effects(h.registers.inputs, h.registers.outputs, successors if is_known else None)


def is_dead(
    text: Text, start: int, number: int, may_read: Callable[[int], bool] = lambda _: False
) -> bool:
    """Tell whether an x register's value at `start` is surely never read.

    `may_read(bits)` names instructions whose reads do not count.
    """
    register, seen, open_paths = Register("x", number), set(), [start]
    while open_paths:
        pc = open_paths.pop()
        if pc in seen:
            continue
        seen.add(pc)
        bits = text.fetch(pc)
        if bits is None or len(seen) > LOOKAHEAD:
            return False
        inputs, outputs, successors = effects_of(bits)
        if register in inputs and not may_read(bits):
            return False
        if register not in outputs:
            if successors is None:
                return False
            open_paths += [pc + distance for distance in successors]
    return True
