"""Code that calls a probe before each instruction and each access."""

from __future__ import annotations

from typing import Any

from memsys.access import Atomic, Scope
from shires.ir.types import LANES, Type, u8, u32
from shires.ir.values import Value
from shires.probes.routines import UNTIMED, probe_access, probe_instruction, probe_lanes
from shires.probes.state import Touch
from shires.translate.hart import HartEmitter
from shires.translate.memory import MemoryEmitter
from shires.translate.timing import TimedHart

UPDATE = Touch.READ | Touch.WRITE


class ProbedHart(HartEmitter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.memory = type("Memory", (_ProbedMemory, type(self.memory)), {})(self)

    def execute(self, pc: int, bits: int) -> None:
        self.registers.write_back()
        self.call_lean(probe_instruction, pc, self.now if isinstance(self, TimedHart) else UNTIMED)
        super().execute(pc, bits)


class ProbedTimedHart(ProbedHart, TimedHart):
    pass


class _ProbedMemory(MemoryEmitter):
    def load(self, type: Type, rs1: int, imm: int, mask: Value | None = None) -> Value:
        self._probe(Touch.READ | Touch.CACHED, self._h.x[rs1] + imm, type.nbytes, mask)
        return super().load(type, rs1, imm, mask)

    def store(self, value: Value, rs1: int, imm: int, mask: Value | None = None) -> None:
        self._probe(Touch.WRITE | Touch.CACHED, self._h.x[rs1] + imm, value.type.nbytes, mask)
        super().store(value, rs1, imm, mask)

    def gather(self, scope: Scope, size: int, base: Value, offsets: Value) -> Value:
        touch = Touch.READ | Touch.CACHED * (scope == Scope.PLAIN)
        self._probe_lanes(touch, base, offsets, size, self._h.m[0])
        return super().gather(scope, size, base, offsets)

    def scatter(self, scope: Scope, size: int, base: Value, offsets: Value, data: Value) -> None:
        touch = Touch.WRITE | Touch.CACHED * (scope == Scope.PLAIN)
        self._probe_lanes(touch, base, offsets, size, self._h.m[0])
        super().scatter(scope, size, base, offsets, data)

    def packed_atomic(
        self, scope: Scope, operation: Atomic, base: Value, offsets: Value, data: Value
    ) -> Value:
        self._probe_lanes(UPDATE, base, offsets, 4, self._h.m[0])
        return super().packed_atomic(scope, operation, base, offsets, data)

    def load_past_l1(self, scope: Scope, address: Value) -> Value:
        self._probe(Touch.READ, address, 4 * LANES, self._h.m[0])
        return super().load_past_l1(scope, address)

    def store_past_l1(self, scope: Scope, address: Value, value: Value) -> None:
        self._probe(Touch.WRITE, address, value.type.nbytes)
        super().store_past_l1(scope, address, value)

    def atomic(
        self, scope: Scope, operation: Atomic, size: int, address: Value, *rest: Any
    ) -> Value:
        self._probe(UPDATE, address, size)
        return super().atomic(scope, operation, size, address, *rest)

    def _probe(self, touch: int, address: Value, size: int, mask: Value | None = None) -> None:
        h = self._h
        if mask is None:
            h.call_lean(probe_access, touch, address, size)
        elif size < 4 * LANES:
            with h.code.when(mask.any()):
                h.call_lean(probe_access, touch, address, size)
        else:
            self._probe_lanes(touch, address, h.code.constants(u32, range(0, size, 4)), 4, mask)

    def _probe_lanes(self, touch: int, base: Value, offsets: Value, size: int, mask: Value) -> None:
        self._h.field("offsets").store(offsets)
        self._h.call_lean(probe_lanes, touch, base, size, mask.view(u8))
