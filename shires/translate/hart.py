"""The hart that instructions' meanings act on while they are translated. Acting emits code."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from memsys.access import Cause
from shires import firmware, stacks, turns
from shires.fpu.unit import Fpu, HartFpu, Rounding
from shires.ir.function import UNLIKELY, IrFunction
from shires.ir.types import i64
from shires.ir.values import Value
from shires.isa import decode, size_of
from shires.isa.hart import CsrFile, Hart, Memory
from shires.translate.csrs import CsrEmitter
from shires.translate.emitter import Emitter, Exit, TranslationOptions
from shires.translate.memory import MemoryEmitter
from shires.translate.registers import Registers


class HartEmitter(Emitter):
    def __init__(
        self,
        code: IrFunction,
        registers: Registers,
        options: TranslationOptions,
        is_dead: Callable[[int, int], bool],
    ) -> None:
        super().__init__(code, registers, options, is_dead)
        self.csrs: CsrFile = CsrEmitter(self)
        self.memory: Memory = MemoryEmitter(self)

    def execute(self, pc: int, bits: int) -> None:
        self.begin_instruction(pc, size_of(bits))
        if decoded := decode(bits):
            hart: Hart = self  # the type checker confirms that nothing is missing
            decoded.instruction.meaning(hart, **decoded.operands)
        else:
            self.trap(Cause.ILLEGAL)

    def jump(self, target: Value | int, *, is_call: bool) -> None:
        if is_call:
            with self.code.when(self.field("stack.has_moved").load(i64).ne(0), UNLIKELY):
                self.call_lean(stacks.note_call, self.next_pc)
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
        fflags = self.field("fflags") if self.options.tracks_flags else None
        lanes = (lambda: self.first_lane) if scalar else (lambda: self.m[0])
        unit = HartFpu(self.code, min(mode, Rounding.RMM), fflags, lanes)
        yield unit
        unit.store_flags()
