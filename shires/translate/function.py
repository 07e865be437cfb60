"""A region as one host function: its blocks, the ways between them, and the ways in and out."""

from __future__ import annotations

import functools
from typing import NamedTuple

from shires.csrs.table import rule_of
from shires.ir.function import LIKELY, IrFunction
from shires.ir.types import i64, pointer
from shires.ir.values import Value
from shires.translate.checking import CheckedHart
from shires.translate.effects import is_dead
from shires.translate.emitter import Exit, TranslationOptions
from shires.translate.hart import HartEmitter
from shires.translate.probing import ProbedHart, ProbedTimedHart
from shires.translate.regions import Region, Text, csr_of, target_of
from shires.translate.registers import Register, Registers
from shires.translate.timing import TimedHart

SYMBOL = "region"


class _Block(NamedTuple):
    inputs: set[Register]
    outputs: set[Register]
    successors: list[int]


def _promoted_files(region: Region, options: TranslationOptions) -> list[str]:
    if not options.is_optimised:
        return []
    lends_floats = any(rule_of(csr_of(bits)).uses_floats for bits in region.instructions.values())
    return ["x", "masks"] if lends_floats or options.has_transfers else ["x", "masks", "f"]


class _Translator:
    def __init__(self, text: Text, region: Region, options: TranslationOptions) -> None:
        self.region, self.module = region, dict[str, str]()
        self.code = IrFunction(SYMBOL, [pointer], self.module)
        self.registers = Registers(self.code, _promoted_files(region, options))
        kind: type[HartEmitter] = TimedHart if options.timed_chip else HartEmitter
        if options.is_probed:
            kind = ProbedTimedHart if options.timed_chip else ProbedHart
        if options.is_checked:
            kind = type("Checked", (CheckedHart, kind), {})
        self.h = kind(self.code, self.registers, options, functools.partial(is_dead, text))
        self.clock = self.code.variable(i64)
        targets = {pc: target_of(pc, bits) for pc, bits in region.instructions.items()}
        self.lane_tests = set(region.after_m0_writes if options.has_all_lanes else ())
        self.leaders = {*region.entries, *targets.values(), *self.lane_tests}
        # A call within the region, which is a jal with a link register, returns to one of these.
        self.return_sites = [
            pc + 4
            for pc, bits in region.instructions.items()
            if bits & 0x7F == 0x6F and bits & 0xF80 and targets[pc] in targets and pc + 4 in targets
        ]
        self.blocks: dict[int, _Block] = {}
        self.successors: list[int] = []

    def translate(self) -> str:
        code, (first, *others) = self.code, self.region.entries
        self.clock.store(self.h.field("port.clock").load(i64))
        labels = {pc: f"enter{pc}" for pc in others}
        code.switch(self.h.field("port.pc").load(i64), labels, f"enter{first}")
        waiting = self.region.entries[::-1]
        while waiting:
            if (pc := waiting.pop()) not in self.blocks:
                self._block(pc)
                waiting += self.blocks[pc].successors
        live = self._live_registers()
        for pc in self.region.entries:
            code.start(f"enter{pc}")
            self.registers.load_locals(live[pc])
            code.jump(f"at{pc}")
        code.define(i64)
        return "\n".join(self.module.values())

    def _block(self, start: int) -> None:
        h, instructions = self.h, self.region.instructions
        self.code.start(f"at{start}")
        h.begin_block(self.clock.load(i64))
        h.execute(start, instructions[start])
        while not h.exit and h.next_pc in instructions and h.next_pc not in self.leaders:
            h.execute(h.next_pc, instructions[h.next_pc])
        h.end_block()
        self.clock.store(h.clock)
        self.successors = []
        if h.next_pc in self.lane_tests and not h.exit:
            self._leave_unless_all_lanes()
        self._end_block(h.exit or Exit(h.next_pc))
        self.blocks[start] = _Block(self.registers.inputs, self.registers.outputs, self.successors)

    def _leave_unless_all_lanes(self) -> None:
        stay, leave = self.code.new_label(), self.code.new_label()
        self.code.branch((self.h.m.all & 0xFF).eq(0xFF), stay, leave, LIKELY)
        self.code.start(leave)
        self._leave(self.h.next_pc, may_end_turn=False)
        self.code.start(stay)

    def _end_block(self, exit: Exit) -> None:
        code = self.code
        if exit.target is None:
            code.append("unreachable")
        elif isinstance(exit.target, Value):
            self._go_to_computed(exit.target, [] if exit.is_call else self.return_sites)
        elif exit.leaves_region:
            self._leave(exit.target, may_end_turn=False)
        elif exit.condition is None:
            self._go_to(exit.target)
        else:
            taken, not_taken = code.new_label(), code.new_label()
            code.branch(exit.condition, taken, not_taken)
            code.start(taken)
            self._go_to(exit.target)
            code.start(not_taken)
            self._go_to(self.h.next_pc)

    def _go_to(self, target: int) -> None:
        is_backward = target <= self.h.pc
        if target in self.region.instructions:
            self.successors.append(target)
            if not is_backward:
                self.code.jump(f"at{target}")
                return
            self._unless_turn_is_over(f"at{target}", self.code.new_label())
        self._leave(target, may_end_turn=is_backward)

    def _go_to_computed(self, target: Value, candidates: list[int]) -> None:
        if candidates:
            choose, leave = self.code.new_label(), self.code.new_label()
            self._unless_turn_is_over(choose, self.code.new_label())
            self.code.jump(leave)
            self.code.start(choose)
            self.code.switch(target, {pc: f"at{pc}" for pc in candidates}, leave)
            self.successors += candidates
            self.code.start(leave)
        self._leave(target, may_end_turn=True)

    def _unless_turn_is_over(self, label: str, otherwise: str) -> None:
        has_time = self.clock.load(i64) < self.h.field("port.limit").load(i64)
        self.code.branch(has_time, label, otherwise, LIKELY)
        self.code.start(otherwise)

    def _leave(self, target: Value | int, *, may_end_turn: bool) -> None:
        clock = self.clock.load(i64)
        self.h.field("port.pc").store(clock.like(target))
        self.h.field("port.clock").store(clock)
        self.code.give(clock.like(may_end_turn))

    def _live_registers(self) -> dict[int, set[Register]]:
        live = {pc: set(block.inputs) for pc, block in self.blocks.items()}
        is_growing = True
        while is_growing:
            is_growing = False
            for pc, block in reversed(self.blocks.items()):
                later = set[Register]().union(*(live[each] for each in block.successors))
                if new := later - block.outputs - live[pc]:
                    live[pc] |= new
                    is_growing = True
        return live


def translate(text: Text, region: Region, options: TranslationOptions) -> str:
    """Return LLVM text that defines SYMBOL."""
    return _Translator(text, region, options).translate()
