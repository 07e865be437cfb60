"""Finds the loads with which a kernel waits: what they read is a flag, not data.

A hart waits if it can go round a loop doing no work, and branches on a load whose address never
changes. Unoptimised code keeps its variables on the stack, so those are followed too.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from etdist.check.cycles import (
    LoopStep,
    MemoryOperand,
    cycles_through,
    is_branch,
    is_store,
    memory_operand,
    mnemonic_of,
)
from shires.isa import decode
from shires.translate.effects import effects_of
from shires.translate.regions import JUMPS, Text, target_of
from shires.translate.registers import Register

LEAD_IN = 24  # compilers copy a loop's first test to just before it
ADDS = {"addi", "addiw", "c.addi", "c.addiw", "faddi.pi"}  # with an immediate of 0, they are moves


class Poll(NamedTuple):
    pc: int
    loop: frozenset[int]
    operand: MemoryOperand
    keeps_base: bool  # so the address can be read off the registers anywhere in the loop


class _Value(NamedTuple):
    origins: frozenset[Hashable]  # the registers and stack slots that it comes from
    loads: frozenset[LoopStep] = frozenset()
    is_copy: bool = True


@functools.lru_cache(maxsize=1 << 14)
def _is_move(bits: int) -> bool:
    decoded, mnemonic = decode(bits), mnemonic_of(bits)
    return mnemonic == "c.mv" or bool(decoded and mnemonic in ADDS and not decoded.operands["imm"])


def _is_atomic(bits: int) -> bool:
    operand = memory_operand(bits)
    return bool(operand and operand.is_atomic)


class ValueFlow:
    """Runs some steps, and follows where each value comes from."""

    def __init__(self, steps: list[LoopStep]) -> None:
        self.values: dict[Hashable, _Value] = {}
        self.addresses: list[tuple[LoopStep, _Value]] = []
        self.stored: list[_Value] = []
        self.tests: list[tuple[LoopStep, _Value]] = []
        for step in steps:
            self._run(step)

    def _read(self, variable: Hashable) -> _Value:
        return self.values.get(variable) or _Value(frozenset([variable]))

    def _data(self, inputs: set[Register], operand: MemoryOperand) -> _Value:
        others = sorted(inputs - {Register("x", operand.base)})
        return self._read(others[0]) if others else _Value(frozenset())

    def _run(self, step: LoopStep) -> None:
        inputs, outputs, _ = effects_of(step.bits)
        operand = memory_operand(step.bits)
        if operand and operand.is_on_stack:
            slot = step.returns, operand.base, operand.offset
            if outputs:
                self.values |= dict.fromkeys(outputs, self._read(slot))
            else:
                self.values[slot] = self._data(inputs, operand)
            return
        if operand:
            address = self._read(Register("x", operand.base))
            self.addresses.append((step, address))
            if is_store(step.bits):
                self.stored.append(self._data(inputs, operand))
            result = _Value(address.origins, frozenset([step]), False)
        else:
            # Packed results merge with the old value, which would make them look like counters.
            sources = [
                self._read(each) for each in inputs if each.file == "x" or each in self.values
            ]
            result = _Value(
                frozenset().union(*(each.origins for each in sources)),
                frozenset().union(*(each.loads for each in sources)),
                _is_move(step.bits) and all(each.is_copy for each in sources),
            )
        if is_branch(step.bits):
            self.tests.append((step, result))
        self.values |= dict.fromkeys(outputs, result)

    def counters(self) -> set[Hashable]:
        values = self.values.items()
        return {name for name, value in values if name in value.origins and not value.is_copy}


def _waiting_loads(cycle: list[LoopStep]) -> set[LoopStep]:
    # Go round twice, as a test may come before its load.
    flow = ValueFlow(cycle * 2)
    counters = flow.counters()
    if any(address.origins & counters for _, address in flow.addresses):
        return set()
    # It may count its rounds in memory, but it hands nothing on.
    if any(not value.loads and not value.origins & counters for value in flow.stored):
        return set()
    loads = {load for _, test in flow.tests if not test.origins & counters for load in test.loads}
    atomics = {step for step, _ in flow.addresses if _is_atomic(step.bits)}
    # Beside an atomic, a plain load is more likely to be the data that the atomic guards.
    return loads & atomics if atomics and counters else loads


class _Finder:
    def __init__(self, text: Text) -> None:
        self._text, self._code = text, text.instructions
        self._index_of = {pc: index for index, (pc, _) in enumerate(self._code)}
        self._jumps_to: dict[int, list[int]] = defaultdict(list)
        for pc, bits in self._code:
            target = target_of(pc, bits)
            if target is not None and not effects_of(bits).outputs:
                self._jumps_to[target].append(pc)

    def polls(self) -> Iterator[Poll]:
        heads = [target for target, sources in self._jumps_to.items() if target <= max(sources)]
        for head in heads:
            known: set[LoopStep] = set()
            for cycle in cycles_through(self._text, head):
                if {step for step in cycle if memory_operand(step.bits)} <= known:
                    continue
                if loads := _waiting_loads(cycle) - known:
                    known |= loads
                    yield from self._polls_in(cycle, loads)

    def _polls_in(self, cycle: list[LoopStep], loads: set[LoopStep]) -> Iterator[Poll]:
        loop = frozenset(step.pc for step in cycle)
        written = set[Register]().union(*(effects_of(step.bits).outputs for step in cycle))
        for load in sorted(loads):
            operand = memory_operand(load.bits)
            assert operand
            poll = Poll(load.pc, loop, operand, Register("x", operand.base) not in written)
            yield poll
            for copy in self._first_tests(cycle, load):
                if (other := memory_operand(copy.bits)) and other.size == operand.size:
                    yield poll._replace(pc=copy.pc)

    def _first_tests(self, cycle: list[LoopStep], load: LoopStep) -> Iterator[LoopStep]:
        """Yield the loads before the loop that decide whether it goes round at all."""
        loop = {step.pc for step in cycle}
        tests = {branch for branch, test in ValueFlow(cycle * 2).tests if load in test.loads}
        for position, step in enumerate(cycle):
            index = self._index_of.get(step.pc, 0)
            if step.returns or not index:
                continue
            before, bits = self._code[index - 1]
            falls_in = (
                [] if mnemonic_of(bits) in JUMPS and not effects_of(bits).outputs else [before]
            )
            for source in {*falls_in, *self._jumps_to.get(step.pc, ())} - loop:
                end = self._index_of[source] + 1
                lead_in = [LoopStep(*each) for each in self._code[max(0, end - LEAD_IN) : end]]
                deciding = [test for _, test in ValueFlow(lead_in).tests[-1:]]
                flow = ValueFlow(lead_in + cycle[position:] + cycle[:position])
                deciding += [
                    test for at, test in flow.tests if at in tests and load not in test.loads
                ]
                yield from (each for test in deciding for each in test.loads)


@functools.lru_cache(maxsize=64)
def find_polls(sections: tuple[tuple[int, bytes], ...]) -> list[Poll]:
    return list(dict.fromkeys(_Finder(Text(sections)).polls()))
