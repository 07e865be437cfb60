"""What an integer instruction, a branch or a jump does with known operands, by its own meaning."""

import functools
from typing import NamedTuple

from shires.ir.folding import Folder
from shires.ir.types import i64
from shires.ir.values import Value
from shires.isa import INSTRUCTIONS, expand, size_of


class Outcome(NamedTuple):
    result: int  # for rd, as an unsigned word
    next_pc: int


class _KnownHart:
    def __init__(self, pc: int, size: int, registers: dict[int, int]) -> None:
        self._code, self._registers, self.x = Folder(), registers, self
        self.pc, self.next_pc = pc, pc + size
        self.result, self.target = 0, self.next_pc

    def __getitem__(self, number: int) -> Value:
        return self._code.constant(i64, self._registers[number])

    def __setitem__(self, _: int, value: Value | int) -> None:
        self.result = self._word(value)

    def _word(self, value: Value | int) -> int:
        return int(
            (value.i64 if isinstance(value, Value) else self._code.constant(i64, value)).name
        )

    def jump(self, target: Value | int, *, is_call: bool) -> None:
        self.target = self._word(target)

    def branch(self, condition: Value, target: int) -> None:
        if self._word(condition):
            self.target = target


@functools.lru_cache(maxsize=1 << 14)
def evaluate(pc: int, bits: int, rs1: int, rs2: int) -> Outcome:
    """The last two are the values of those registers."""
    mnemonic, operands = expand(bits)
    values = {operands.get("rs2", 0): rs2, operands.get("rs1", 0): rs1, 0: 0}
    hart = _KnownHart(pc, size_of(bits), values)
    INSTRUCTIONS[mnemonic].meaning(hart, **operands)
    return Outcome(hart.result, hart.target)
