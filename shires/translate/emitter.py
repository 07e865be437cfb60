"""Emits the code for a hart's registers and clock, and its calls to the runtime."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from memsys.state import NOT_JUST_POLLS, TICKS
from noc.config import Config
from noc.native.routines import entry_of
from noc.native.structs import WORD, offset_of
from shires import state
from shires.fpu.formats import number as as_floats
from shires.ir.function import UNLIKELY, IrFunction
from shires.ir.types import LANES, Type, bit, i64, u8, u32
from shires.ir.values import Value, where
from shires.isa.hart import MaskFile, RegisterFile
from shires.tensor.transfers import await_transfer
from shires.translate.registers import Register, Registers

MASKS = Register("masks")


class TranslationOptions(NamedTuple):
    frm: int  # a write to it leaves the region, so it is a constant here
    is_optimised: bool
    tracks_flags: bool
    has_transfers: bool
    timed_chip: Config | None = None
    is_probed: bool = False
    is_checked: bool = False
    has_tensor_work: bool = False  # on the float registers
    has_all_lanes: bool = False  # m0 is full, and the region is left as soon as it is not


class Exit(NamedTuple):
    """How an instruction ends its block. With no target, the hart has trapped."""

    target: Value | int | None
    condition: Value | None = None
    is_call: bool = False
    leaves_region: bool = False


def _unfused(value: Value) -> Value:
    """Keep a result apart from the lane mask that follows.

    LLVM 22 can give masked three-input logic a wrong truth table (llvm-project#157929).
    """
    return as_floats(value).view(u32)


class _File:
    def __init__(self, read: Callable[[int], Value], write: Callable[[int, Any], None]) -> None:
        self._read, self._write = read, write

    def __getitem__(self, number: int) -> Value:
        return self._read(number)

    def __setitem__(self, number: int, value: Value | int) -> None:
        self._write(number, value)


class _Masks:
    def __init__(self, registers: Registers, m0: Value | None) -> None:
        self._registers, self._m0 = registers, m0

    @property
    def all(self) -> Value:
        return self._registers.read(MASKS)

    @all.setter
    def all(self, value: Value) -> None:
        self._registers.write(MASKS, value.u64)

    def __getitem__(self, number: int) -> Value:
        if number == 0 and self._m0 is not None:
            return self._m0
        return (self.all >> 8 * number).to(u8).view(bit)

    def __setitem__(self, number: int, lanes: Value) -> None:
        self.all = self.all & ~(0xFF << 8 * number) | lanes.view(u8).u64 << 8 * number

    def merge(self, number: int, lanes: Value) -> None:
        self[number] = where(self[0], lanes, self[number])


class Emitter:
    def __init__(
        self,
        code: IrFunction,
        registers: Registers,
        options: TranslationOptions,
        is_dead: Callable[[int, int], bool],
    ) -> None:
        """`is_dead(pc, number)` tells whether an x register's value at `pc` is never read."""
        self.code, self.registers, self.options, self.is_dead = code, registers, options, is_dead
        self.x: RegisterFile = _File(self._read_x, self._write_x)
        self.f: RegisterFile = _File(self._read_f, self._write_f)
        self.packed: RegisterFile = _File(self._read_f, self._write_packed)
        self.scalar: RegisterFile = _File(self._read_f, self._write_scalar)
        m0 = code.constant(bit.times(LANES), 1) if options.has_all_lanes else None
        self.m: MaskFile = _Masks(registers, m0)
        self.pc = self.next_pc = 0
        self._reads_sp = False  # whether the current instruction has read sp

    def begin_block(self, clock: Value) -> None:
        self.registers.begin_block()
        self.exit: Exit | None = None
        self._block_clock, self._retired = clock, 0
        self._may_use_floats = not self.options.has_transfers

    def begin_instruction(self, pc: int, size: int) -> None:
        self.pc, self.next_pc = pc, pc + size
        self._retired += 1
        self._reads_sp = False

    def end_block(self) -> None:
        self.registers.write_back()

    @property
    def clock(self) -> Value:
        """The hart's clock, which already counts the current instruction."""
        return self._block_clock + self._retired * TICKS

    def constant(self, type: Type, number: int) -> Value:
        return self.code.constant(type, number)

    def field(self, path: str) -> Value:
        return self.code.parameters[0].at(offset_of(state.HartState, path))

    def call_lean(self, routine: Callable[..., Any], *arguments: Value | int) -> Value:
        """Call a routine with the hart, or its port, first. It sees no current pc or clock."""
        words = [
            each.to(i64) if isinstance(each, Value) else self.constant(i64, each)
            for each in arguments
        ]
        return self.code.call(i64, entry_of(routine).symbol, self.code.parameters[0], *words)

    def call_in_spin(self, routine: Callable[..., Any], *arguments: Value | int) -> Value:
        """Call a routine after storing the pc and the clock. A spin may make this call."""
        self.field("port.pc").store(self.constant(i64, self.pc))
        self.field("port.clock").store(self.clock)
        return self.call_lean(routine, *arguments)

    def call(self, routine: Callable[..., Any], *arguments: Value | int) -> Value:
        """Call a routine that may see or do more than read the words that a spin polls."""
        self.field("port.polled_count").store(self.constant(i64, NOT_JUST_POLLS))
        return self.call_in_spin(routine, *arguments)

    def drops_result(self, rd: int) -> bool:
        """Tell whether nothing reads what the current instruction leaves in `rd`."""
        return not rd or self.is_dead(self.next_pc, rd)

    def lend_floats(self) -> None:
        """Hand the float registers to a routine that reads or writes them in memory."""
        self.registers.lend_floats()
        self._may_use_floats = not self.options.has_transfers

    @property
    def first_lane(self) -> Value:
        return self.code.constants(bit, [1] + [0] * (LANES - 1))

    def _read_x(self, number: int) -> Value:
        self._reads_sp |= number == state.SP
        return self.registers.read(Register("x", number)) if number else self.constant(i64, 0)

    def _write_x(self, number: int, value: Value | int) -> None:
        if number:
            word = value.to(i64) if isinstance(value, Value) else self.constant(i64, value)
            self.registers.write(Register("x", number), word)
            if number == state.SP:
                self._follow_stack(word)
            elif number == state.FP and self._reads_sp:
                self.field("x").at(state.FP * WORD).store(word)  # it leads to the callers

    def _follow_stack(self, sp: Value) -> None:
        """Store sp at once, because the runtime needs it to recognise stores to the stack."""
        self.field("x").at(state.SP * WORD).store(sp)
        if not self._reads_sp:
            self.field("stack.has_moved").store(self.constant(i64, True))

    def await_floats(self) -> None:
        if not self._may_use_floats:
            self._may_use_floats = True
            with self.code.when(self.field("is_transferring").load(i64).ne(0), UNLIKELY):
                self.call(await_transfer)

    def _float(self, number: int) -> Register:
        self.await_floats()
        return Register("f", number)

    def _read_f(self, number: int) -> Value:
        return self.registers.read(self._float(number))

    def _write_f(self, number: int, value: Value) -> None:
        self.registers.write(self._float(number), value.to(u32))

    def _write_packed(self, number: int, value: Value) -> None:
        if self.options.has_all_lanes:
            self.f[number] = value.splat() if value.type.lanes == 1 else value
        else:
            self.f[number] = where(self.m[0], _unfused(value), self.f[number])

    def _write_scalar(self, number: int, value: Value) -> None:
        lanes = value.splat() if value.type.lanes == 1 else value
        self.f[number] = where(self.first_lane, _unfused(lanes), 0)
