"""Code that calls a probe before each instruction and each access."""

from __future__ import annotations

from typing import Any

from memsys.access import Atomic, Scope
from shires.ir.types import LANES, Type, u8, u32
from shires.ir.values import Value
from shires.isa import decode
from shires.isa.costs import Cost
from shires.isa.csrs import Csr
from shires.probes.routines import UNTIMED, probe_access, probe_instruction, probe_lanes
from shires.probes.state import Touch
from shires.timing import billing
from shires.translate.effects import effects_of
from shires.translate.emitter import MASKS
from shires.translate.hart import HartEmitter
from shires.translate.memory import MemoryEmitter
from shires.translate.timing import TimedCsrs, TimedHart, TimedMemory

UPDATE = Touch.READ | Touch.WRITE


class ProbedHart(HartEmitter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.memory = type("Memory", (_ProbedMemory, type(self.memory)), {})(self)

    def execute(self, pc: int, bits: int) -> None:
        self.registers.write_back()
        self.call_lean(probe_instruction, pc, self.now if isinstance(self, TimedHart) else UNTIMED)
        super().execute(pc, bits)


class _BilledHart(TimedHart):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.memory, self.csrs = _BilledMemory(self), _BilledCsrs(self)

    def await_register(self, register: int) -> None:
        self.call_lean(billing.bill_operand, register, self.now)
        super().await_register(register)

    def note_results(self, written: set[int], on_time: Value, ready_by: float) -> None:
        super().note_results(written, on_time, ready_by)
        for register in sorted(written):
            self.call_lean(billing.note_result, register, on_time)


class ProbedTimedHart(ProbedHart, _BilledHart):
    def execute(self, pc: int, bits: int) -> None:
        decoded = decode(bits)
        slots, *_ = self.figures_of(decoded.instruction.cost if decoded else Cost.ONE_SLOT)
        self.call_lean(billing.bill_instruction, pc, self.now, slots, self.pace)
        if MASKS in effects_of(bits).inputs:
            self.call_lean(billing.note_lanes, self.m[0].view(u8))
        super().execute(pc, bits)


class _BilledCsrs(TimedCsrs):
    def read(self, csr: int) -> Value:
        if csr == Csr.FCCNB:
            self._h.call_lean(billing.note_csr, csr, 0, 0)
        return super().read(csr)

    def write(self, csr: int, value: Value, x31: Value, old: Value) -> Value:
        self._h.call_lean(billing.note_csr, csr, value, x31)
        return super().write(csr, value, x31, old)


class _BilledMemory(TimedMemory):
    def load_past_l1(self, scope: Scope, address: Value) -> Value:
        self._h.call_lean(billing.note_bypass, address, False)
        return super().load_past_l1(scope, address)

    def store_past_l1(self, scope: Scope, address: Value, value: Value) -> None:
        self._h.call_lean(billing.note_bypass, address, True)
        super().store_past_l1(scope, address, value)

    def atomic(
        self, scope: Scope, operation: Atomic, size: int, address: Value, operand: Value, *rest: Any
    ) -> Value:
        may_only_look = operation in (Atomic.ADD, Atomic.OR, Atomic.XOR)
        self._h.call_lean(billing.note_bypass, address, operand.ne(0).u64 if may_only_look else 1)
        return super().atomic(scope, operation, size, address, operand, *rest)

    def fence(self) -> None:
        self._h.call_lean(billing.note_fence)
        super().fence()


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
