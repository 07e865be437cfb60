"""The hart that an instruction's meaning acts on. Acting on it emits code."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from memsys.access import Cause
from memsys.state import ANYTHING, TICKS
from noc.config import Config
from noc.native.routines import entry_of
from noc.native.structs import WORD, offset_of
from shires import csrs, firmware, stacks, state, turns
from shires.fpu.formats import number as as_floats
from shires.fpu.unit import Fpu, Rounding
from shires.ir.function import UNLIKELY, IrFunction
from shires.ir.types import LANES, Type, bit, i64, u8, u32, u64
from shires.ir.values import Value, where
from shires.isa import decode, size_of
from shires.isa.csrs import Csr
from shires.tensor.transfers import await_transfer
from shires.translate.memory import Memory
from shires.translate.registers import Register, Registers

MASKS = Register("masks")
USE_FLOAT_REGISTERS = (Csr.TENSOR_FMA, Csr.TENSOR_QUANT, Csr.TENSOR_STORE, Csr.TENSOR_REDUCE)


class TranslationOptions(NamedTuple):
    frm: int  # a write to it leaves the region, so it is a constant here
    is_optimised: bool
    tracks_flags: bool
    has_transfers: bool
    timed_chip: Config | None = None
    is_probed: bool = False


class Exit(NamedTuple):
    """How an instruction ends its block. With no target, the hart has trapped."""

    target: Value | int | None
    condition: Value | None = None
    is_call: bool = False
    leaves_region: bool = False


def _unfused(value: Value) -> Value:
    """Keeps a result apart from the lane mask that follows.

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
    def __init__(self, registers: Registers) -> None:
        self._registers = registers

    @property
    def all(self) -> Value:
        return self._registers.read(MASKS)

    @all.setter
    def all(self, value: Value) -> None:
        self._registers.write(MASKS, value.u64)

    def __getitem__(self, number: int) -> Value:
        return (self.all >> 8 * number).to(u8).view(bit)

    def __setitem__(self, number: int, lanes: Value) -> None:
        self.all = self.all & ~(0xFF << 8 * number) | lanes.view(u8).u64 << 8 * number

    def merge(self, number: int, lanes: Value) -> None:
        self[number] = where(self[0], lanes, self[number])


class Csrs:
    def __init__(self, hart: Hart) -> None:
        self._hart = hart

    def read(self, csr: int) -> Value:
        return self._hart.call(csrs.read_csr, csr)

    def exchange(self, csr: int, update: Callable[[Value], Value]) -> Value:
        h = self._hart
        old = self.read(csr)
        value, x31 = update(old), h.x[31]
        if csr in USE_FLOAT_REGISTERS:
            h.lend_floats()
        if csr in (Csr.FRM, Csr.FCSR):
            h.exit = Exit(h.next_pc, leaves_region=True)
        return self.write(csr, value, x31, old)

    def write(self, csr: int, value: Value, x31: Value, old: Value) -> Value:
        return self._hart.call(csrs.write_csr, csr, value, x31, old)


class Hart:
    def __init__(
        self,
        code: IrFunction,
        registers: Registers,
        options: TranslationOptions,
        is_dead: Callable[[int, int], bool],
    ) -> None:
        """`is_dead(pc, number)` tells whether an x register's value at `pc` is never read."""
        self.code, self.registers, self.options, self.is_dead = code, registers, options, is_dead
        self.x = _File(self._read_x, self._write_x)
        self.f = _File(self._read_f, self._write_f)
        self.packed = _File(self._read_f, self._write_packed)
        self.scalar = _File(self._read_f, self._write_scalar)
        self.m = _Masks(registers)
        self.csrs = Csrs(self)
        self.memory = Memory(self)
        self._reads_sp = False  # the current instruction has

    def begin_block(self, clock: Value) -> None:
        self.registers.begin_block()
        self.exit: Exit | None = None
        self._block_clock, self._retired = clock, 0
        self._may_use_floats = not self.options.has_transfers

    def execute(self, pc: int, bits: int) -> None:
        self.pc, self.next_pc = pc, pc + size_of(bits)
        self._retired += 1
        if decoded := decode(bits):
            self._reads_sp = False
            decoded.instruction.meaning(self, **decoded.operands)
        else:
            self.trap(Cause.ILLEGAL)

    def end_block(self) -> None:
        self.registers.write_back()

    @property
    def clock(self) -> Value:
        """With the current instruction counted."""
        return self._block_clock + self._retired * TICKS

    def constant(self, type: Type, number: int) -> Value:
        return self.code.constant(type, number)

    def field(self, path: str) -> Value:
        return self.code.parameters[0].at(offset_of(state.HartState, path))

    def call_lean(self, routine: Callable[..., Any], *arguments: Value | int) -> Value:
        """Call a routine that takes the hart, or its port, first."""
        words = [
            each.to(i64) if isinstance(each, Value) else self.constant(i64, each)
            for each in arguments
        ]
        return self.code.call(i64, entry_of(routine).symbol, self.code.parameters[0], *words)

    def call_in_spin(self, routine: Callable[..., Any], *arguments: Value | int) -> Value:
        """The same, after telling the hart where it is."""
        self.field("port.pc").store(self.constant(i64, self.pc))
        self.field("port.clock").store(self.clock)
        return self.call_lean(routine, *arguments)

    def call(self, routine: Callable[..., Any], *arguments: Value | int) -> Value:
        """The same, for a routine that may see or do more than the words that a spin polls."""
        self.field("port.word_count").store(self.constant(i64, ANYTHING))
        return self.call_in_spin(routine, *arguments)

    def drops_result(self, rd: int) -> bool:
        """Whether nothing reads what the current instruction leaves in `rd`."""
        return not rd or self.is_dead(self.next_pc, rd)

    def jump(self, target: Value | int, *, is_call: bool) -> None:
        if is_call:
            with self.code.when(self.field("stack.has_moved").load(i64).ne(0), UNLIKELY):
                self.call_lean(stacks.settle_stack)
        self.exit = Exit(target, is_call=is_call)

    def branch(self, condition: Value, target: int) -> None:
        self.exit = Exit(target, condition)

    def trap(self, cause: Cause) -> None:
        self.call(turns.trap, cause)
        self.exit = Exit(None)

    def syscall(self, *arguments: Value) -> Value:
        return self.call(firmware.system_call, *arguments)

    @contextmanager
    def fpu(self, rm: int = Rounding.RNE, *, scalar: bool = False) -> Iterator[Fpu]:
        mode = self.options.frm if rm == Rounding.DYN else rm
        if mode > Rounding.RMM:
            self.trap(Cause.ILLEGAL)
        unit = Fpu(self.code, min(mode, Rounding.RMM), tracks_flags=self.options.tracks_flags)
        yield unit
        if (
            self.options.tracks_flags
            and (flags := unit.flags(self._first_lane if scalar else self.m[0])) is not None
        ):
            self.field("fflags").store(self.field("fflags").load(u64) | flags.u64)

    def lend_floats(self) -> None:
        self.registers.lend_floats()
        self._may_use_floats = not self.options.has_transfers

    @property
    def _first_lane(self) -> Value:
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

    def _follow_stack(self, sp: Value) -> None:
        """The runtime tells stores to the stack by sp, so it cannot wait for the block's end."""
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
        self.f[number] = where(self.m[0], _unfused(value), self.f[number])

    def _write_scalar(self, number: int, value: Value) -> None:
        lanes = value.splat() if value.type.lanes == 1 else value
        self.f[number] = where(self._first_lane, _unfused(lanes), 0)
