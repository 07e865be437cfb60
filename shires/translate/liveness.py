"""Whether a register's value is ever read, judged from the guest's code alone."""

from __future__ import annotations

from shires.ir.function import Function
from shires.ir.types import i64, pointer
from shires.translate.hart import Hart, Options
from shires.translate.regions import Text
from shires.translate.registers import Register, Registers

LOOKAHEAD = 200


def is_dead(text: Text, start: int, number: int) -> bool:
    """Says no when it cannot tell."""
    code, register = Function("probe", [pointer], {}), Register("x", number)
    h = Hart(code, Registers(code, ()), Options(0, False, False, False), lambda *_: False)
    seen, open_paths = set(), [start]
    while open_paths:
        pc = open_paths.pop()
        if pc in seen:
            continue
        seen.add(pc)
        bits = text.fetch(pc)
        if bits is None or len(seen) > LOOKAHEAD:
            return False
        h.begin_block(code.constant(i64, 0))
        h.execute(pc, bits)
        if register in h.registers.inputs:
            return False
        if register in h.registers.outputs:
            continue
        if h.exit is None or h.exit.condition is not None:
            open_paths.append(h.next_pc)
        if h.exit is not None and h.exit.target is not None:
            if not isinstance(h.exit.target, int):
                return False
            open_paths.append(h.exit.target)
    return True
