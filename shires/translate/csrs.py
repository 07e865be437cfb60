"""Code for CSR accesses. The number is part of the instruction, so it calls that row's routines."""

import inspect
from collections.abc import Callable

from noc.native.routines import entry_of
from shires.csrs.registers import read_zero, refuse
from shires.csrs.table import CsrRoutine, rule_of
from shires.ir.function import UNLIKELY
from shires.ir.types import i64
from shires.ir.values import Value
from shires.translate.emitter import Emitter, Exit


def arguments_for(routine: CsrRoutine, **offered: Value | int) -> list[Value | int]:
    """Pick the values that the routine's parameters name, after the first, which is the hart."""
    source = entry_of(routine).source
    assert callable(source)
    _, *names = inspect.signature(source).parameters
    return [offered["value" if name == "control" else name] for name in names]


class CsrEmitter:
    def __init__(self, hart: Emitter) -> None:
        self._h = hart

    def read(self, csr: int) -> Value:
        h, rule = self._h, rule_of(csr)
        if rule.is_for_hart_0:
            with h.code.when((h.field("port.index").load(i64) & 1).ne(0), UNLIKELY):
                h.call(refuse, csr)
        if rule.read is read_zero:
            return h.constant(i64, 0)
        return h.call(rule.read, *arguments_for(rule.read, csr=csr))

    def exchange(self, csr: int, update: Callable[[Value], Value]) -> Value:
        h, rule = self._h, rule_of(csr)
        old = self.read(csr)
        value, x31 = update(old), h.x[31]
        if rule.uses_floats:
            h.lend_floats()
        if rule.sets_rounding:
            h.exit = Exit(h.next_pc, leaves_region=True)
        return self.write(csr, value, x31, old)

    def write(self, csr: int, value: Value, x31: Value, old: Value) -> Value:
        write = rule_of(csr).write
        result = self._h.call(write, *arguments_for(write, csr=csr, value=value, x31=x31))
        return result if entry_of(write).result else old
