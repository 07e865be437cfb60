"""Code for a checked launch, which keeps a note on the value in each float register."""

from __future__ import annotations

from typing import Any

from memsys.access import Scope
from noc.native.structs import WORD
from shires import float_checks
from shires.csrs.table import rule_of
from shires.float_checks import PC_SHIFT, Misuse, Note, Reading
from shires.ir.function import UNLIKELY
from shires.ir.types import i64, u8
from shires.ir.values import Value, where
from shires.isa import decode
from shires.isa.csrs import Csr
from shires.isa.table import Decoded
from shires.state import REGISTERS, SP, SPILL_SLOTS
from shires.translate.csrs import CsrEmitter
from shires.translate.hart import HartEmitter

ORIGIN = -1 << PC_SHIFT  # the part of a note that results inherit
UNMASKED = ("flq2", "fsq2", "fcmovm.ps")
BYPASSING_STORES = ("fswl.ps", "fswg.ps")
LANE_MOVES = ("fmvz.x.ps", "fmvs.x.ps")


def _mask_of(registers: set[int]) -> int:
    return sum(1 << each for each in registers)


class _FloatInstruction:
    def __init__(self, decoded: Decoded) -> None:
        self.operands, spec = decoded.operands, decoded.instruction
        self.name, self.is_scalar, self.access = spec.mnemonic, spec.standard, spec.access
        self.sources = [self.operands[n] for n in ("fs1", "fs2", "fs3") if n in self.operands]
        self.target = self.operands.get("fd")
        self.is_move = self.name == "fsgnj.s" and len(set(self.sources)) == 1
        # A register that is spilled keeps its note, in a slot for that offset from sp.
        is_spill = self.name in ("flw", "fsw", "flq2", "fsq2") and self.operands["rs1"] == SP
        self.slot = REGISTERS + self.operands["imm"] // 4 % SPILL_SLOTS * 2 if is_spill else None

    @property
    def reading(self) -> Reading:
        if self.slot is not None or self.operands.get("rd") == 0:
            return Reading.SAVE
        if not self.is_scalar:
            return Reading.VECTOR_STORE if self.access and self.target is None else Reading.VECTOR
        return Reading.MOVE if self.is_move or self.name in ("fsw", "fmv.x.w") else Reading.SCALAR


class CheckedHart(HartEmitter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.csrs = type("Csrs", (_CheckedCsrs, type(self.csrs)), {})(self)
        self._notes: dict[int, Value] = {}
        self._changed: set[int] = set()
        # Since the notes were last stored, the registers whose alarms were tested.
        self._read: set[int] = set()
        self._written: set[int] = set()

    def execute(self, pc: int, bits: int) -> None:
        decoded = decode(bits)
        if decoded and "csr" in decoded.operands:
            self._store_notes()
        if not decoded or not {"fd", "fs1", "fs2", "fs3"} & decoded.operands.keys():
            super().execute(pc, bits)
            return
        instruction, self.pc = _FloatInstruction(decoded), pc
        if self.options.has_tensor_work:
            self._test_alarms(instruction)
        self._check_lanes(instruction)
        super().execute(pc, bits)
        if not self.exit:
            self._update_notes(instruction)

    def end_block(self) -> None:
        self._store_notes()
        super().end_block()

    def _cell(self, number: int) -> Value:
        return self.field("float_notes.registers").at(number * WORD)

    def _note(self, number: int) -> Value:
        if number not in self._notes:
            self._notes[number] = self._cell(number).load(i64)
        return self._notes[number]

    def _set_note(self, number: int, note: Value) -> None:
        self._notes[number] = note
        self._changed.add(number)

    def _store_notes(self) -> None:
        for number in sorted(self._changed):
            self._cell(number).store(self._notes[number])
        self._notes, self._changed, self._read, self._written = {}, set(), set(), set()

    def _call_check(self, routine: Any, *arguments: Value | int) -> None:
        """A check stores no clock and ends no spin, so that it cannot change the run."""
        pc = self.field("port.pc").load(i64)
        self.field("port.pc").store(self.constant(i64, self.pc))
        self.call_lean(routine, *arguments)
        self.field("port.pc").store(pc)

    def _test_alarms(self, instruction: _FloatInstruction) -> None:
        read = set(instruction.sources) - self._read - self._written
        read = set() if instruction.reading == Reading.SAVE else read
        written = set() if instruction.target is None else {instruction.target} - self._written
        if read or written:
            alarms = self.field("float_notes.alarms").load(i64)
            with self.code.when((alarms & _mask_of(read | written)).ne(0), UNLIKELY):
                masks = _mask_of(read), _mask_of(written)
                self._call_check(float_checks.check_use, *masks, instruction.reading)
        self._read |= read
        self._written |= written

    def _has_upper_lanes(self, instruction: _FloatInstruction) -> Value:
        lanes = self.constant(u8, 0xFF) if instruction.name in UNMASKED else self.m[0].view(u8)
        return (lanes & 0xFE).ne(0)

    def _check_lanes(self, instruction: _FloatInstruction) -> None:
        """Cleared lanes matter once they leave the registers."""
        name, operands, access = instruction.name, instruction.operands, instruction.access
        if name in BYPASSING_STORES:
            with self.code.when(self.m[0].view(u8).ne(0xFF), UNLIKELY):
                self._call_check(
                    float_checks.report_misuse, Misuse.MASKED_STORE, operands["fs3"], 0
                )
        is_store = access and instruction.target is None and instruction.slot is None
        if instruction.is_scalar or not (is_store or (name in LANE_MOVES and operands["uimm"])):
            return
        register = instruction.sources[-1]
        is_plain = access and access.scope == Scope.PLAIN
        note = self._note(register)
        is_wrong = note >= (Note.CLEARED if is_plain else Note.LOST)
        is_wrong &= self._has_upper_lanes(instruction) if access else is_wrong
        address = self.x[operands.get("rs2", operands.get("rs1", 0))]
        with self.code.when(is_wrong, UNLIKELY):
            self._call_check(float_checks.report_lanes, register, note, address)

    def _update_notes(self, instruction: _FloatInstruction) -> None:
        target, slot, new = instruction.target, instruction.slot, None
        if target is None and slot is not None:
            self._set_note(slot, self._note(instruction.sources[0]))
            self._set_note(slot + 1, self.f[instruction.sources[0]].view(i64).lane(0))
        elif target is not None and instruction.is_scalar:
            new = self._scalar_note(instruction, target)
        elif target is not None:
            new = self._vector_note(instruction, target)
        for source in instruction.sources:
            self._set_note(source, self._note(source) & ~Note.UNREAD)
        if target is not None and new is not None:
            self._set_note(target, new)

    def _reloaded_note(self, slot: int, target: int, compared: int) -> Value:
        """Other frames and other stores use the same slot, so the value must match too."""
        change = self._note(slot + 1) ^ self.f[target].view(i64).lane(0)
        return where((change & compared).eq(0), self._note(slot), 0)

    def _scalar_note(self, instruction: _FloatInstruction, target: int) -> Value:
        """Lanes are lost if it writes over a vector that nobody has read, or copies one."""
        old, unread = self._note(target), Note.VECTOR | Note.UNREAD
        is_lost = (old & unread).eq(unread) | (old & Note.LOST).ne(0) & (old & Note.SCALAR).ne(0)
        if instruction.is_move:
            is_lost |= (self._note(instruction.sources[0]) & (Note.VECTOR | Note.LOST)).ne(0)
        elif instruction.slot is not None:
            copied = self._reloaded_note(instruction.slot, target, 0xFFFF_FFFF)
            is_lost |= (copied & (Note.VECTOR | Note.LOST)).ne(0)
        own = Note.SCALAR | self.pc << PC_SHIFT
        note = where(is_lost, old.like(own | Note.LOST), own | Note.CLEARED)
        return where(self.f[target].lane(0).ne(0), note, Note.SCALAR)  # zero is zero in all lanes

    def _vector_note(self, instruction: _FloatInstruction, target: int) -> Value:
        if instruction.slot is not None:
            return self._reloaded_note(instruction.slot, target, -1) & ~Note.UNREAD
        origin = self.constant(i64, 0)
        is_broadcast = instruction.name == "fswizz.ps" and not instruction.operands["uimm"]
        for source in [] if instruction.access or is_broadcast else instruction.sources:
            origin = origin.max(self._note(source))
        note = origin & ORIGIN | Note.VECTOR | Note.UNREAD
        return where(self._has_upper_lanes(instruction), note, self._note(target))


class _CheckedCsrs(CsrEmitter):
    def write(self, csr: int, value: Value, x31: Value, old: Value) -> Value:
        is_watched = rule_of(csr).uses_floats or csr == Csr.TENSOR_WAIT
        if is_watched and self._h.options.has_tensor_work:
            self._h.call(float_checks.note_tensor_csr, csr, value)
        return super().write(csr, value, x31, old)
