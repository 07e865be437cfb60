"""Follows the lanes of vectors held in floats back from where they are used, in optimised IR.

Lanes travel in f registers only: through asm statements, phis, selects, and the arguments and
results of direct calls within the file. `vector_spills` keeps them whole there, going by the marks
that this pass leaves. A value that comes by any other route is a scalar, and `lost_lanes` decides
whether it was once a vector.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from etdist.toolchain import ir
from etdist.toolchain.asm_lanes import FIRST_LANE, LANES, Assembly
from etdist.toolchain.liveness import live_after, predecessors
from etdist.toolchain.register_use import ALL_LANES, ANY_MASK, FULL_MASK, Masks, narrows_mask
from etdist.toolchain.vector_spills import HOLDS, PASSES

RESULT = "result"
"""The name of the value that a function returns."""

_FLOAT_ARGUMENT_REGISTERS = 8
_COPIES = ("phi", "select", "freeze", "extractvalue", "insertvalue")


def has_upper_lanes(lanes: int) -> bool:
    return any(lanes >> shift & ALL_LANES - 1 for shift in range(0, lanes.bit_length(), LANES))


class Function:
    def __init__(self, found: re.Match[str], outside: Masks) -> None:
        """`outside` is what other functions may leave in m0."""
        self.name, self.lines = f"@{found[1]}", found[0].split("\n")
        self.parameters = ir.parameters(found[0])
        linkage = self.lines[0].split()[1]
        self.is_exported = linkage not in ("internal", "private")
        self.is_final = linkage not in ("weak", "linkonce")
        """No other file can put a different function in this one's place."""
        self.instructions = {
            index: parsed for index, line in enumerate(self.lines) if (parsed := ir.parse(line))
        }
        self.assembly = {
            index: Assembly(asm)
            for index, instruction in self.instructions.items()
            if instruction.callee == "asm" and (asm := ir.ASM.fullmatch(self.lines[index]))
        }
        self.masks = self._masks(outside)
        self.scalars = self._scalars()
        self.used: dict[str, int] = defaultdict(int)
        """The lanes of each value that are used, with eight bits for each member of a struct."""
        self.users: dict[str, str] = {}
        """The location of an asm statement that uses a value's upper lanes."""
        self.held: dict[int, list[int]] = {}
        """The operands that each asm statement needs whole."""
        self.passes_vectors = False

    def register_parameters(self) -> list[int]:
        floats = [i for i, parameter in enumerate(self.parameters) if parameter.type == "float"]
        return floats[:_FLOAT_ARGUMENT_REGISTERS]

    def use(self, value: str, lanes: int, user: str) -> bool:
        """Note a use, and say whether it is news."""
        if not lanes & ~self.used[value]:
            return False
        self.used[value] |= lanes
        if has_upper_lanes(lanes):
            self.users.setdefault(value, user)
        return True

    def marked(self) -> str:
        lines = self.lines.copy()
        for index, operands in self.held.items():
            if operands:
                mark = " ".join([HOLDS, *(f"${number}" for number in operands)])
                lines[index] = re.sub(r'( asm (?:\w+ )*")', rf"\1{mark}\\0A", lines[index], count=1)
        marks = [f'  call void asm sideeffect "{PASSES}", ""()'] if self.passes_vectors else []
        return ir.add_at_entry("\n".join(lines), marks)

    def _masks(self, outside: Masks) -> list[Masks]:
        """The values that m0 may have before each line: liveness, with the arrows turned round."""

        def after(index: int, before: Masks) -> Masks:
            if index in self.assembly:
                return self.assembly[index].masks_after(before) if before else before
            each = self.instructions.get(index)
            is_call = each and each.callee and not each.callee.startswith("@llvm.")
            return before | outside if index == 0 or (is_call and outside != FULL_MASK) else before

        return live_after(predecessors(ir.successors(self.lines)), after)

    def _scalars(self) -> set[str]:
        """Stack variables that one asm statement fills, only for their first word to be read."""
        others: Counter[str] = Counter()
        for each in self.instructions.values():
            is_first_word = each.opcode == "load" and each.type in ("float", "i32")
            if not is_first_word and not each.callee.startswith("@llvm.lifetime"):
                others.update({operand.value for operand in each.operands})
        variables = {each.result for each in self.instructions.values() if each.opcode == "alloca"}
        return {name for name in variables if others[name] == 1}


class Module:
    def __init__(self, text: str) -> None:
        self.text = text
        is_masked = any(narrows_mask(ir.asm_text(asm)) for asm in ir.asm_statements(text))
        outside = ANY_MASK if is_masked else FULL_MASK
        functions = (Function(found, outside) for found in ir.FUNCTION.finditer(text))
        self.functions = {function.name: function for function in functions}
        changed = True
        while changed:
            changed = False
            for function in self.functions.values():
                for index in reversed(function.instructions):
                    for owner, value, lanes, user in self._uses(function, index):
                        changed |= owner.use(value, lanes, user)

    def marked(self) -> str:
        return ir.FUNCTION.sub(lambda found: self.functions[f"@{found[1]}"].marked(), self.text)

    def callee(self, instruction: ir.Instruction) -> Function | None:
        """The function that a call is sure to reach with the arguments it expects."""
        function = self.functions.get(instruction.callee)
        if not function or not function.is_final:
            return None
        kinds = [operand.type for operand in instruction.operands]
        return function if kinds == [each.type for each in function.parameters] else None

    def _uses(self, function: Function, index: int) -> Iterator[tuple[Function, str, int, str]]:
        each = function.instructions[index]
        lanes, user = function.used[each.result], function.users.get(each.result, "")
        values = [operand.value for operand in each.operands]
        if asm := function.assembly.get(index):
            demands = asm.demands(lanes, function.masks[index], function.scalars)
            function.held[index] = [n for n, used in demands.items() if has_upper_lanes(used)]
            for number, used in demands.items():
                yield function, asm.inputs[number][1], used, each.location
        elif each.opcode == "ret":
            function.passes_vectors |= has_upper_lanes(function.used[RESULT])
            for value in values:
                lanes = function.used[RESULT] | _first_lanes(each.type)
                yield function, value, lanes, function.users.get(RESULT, "")
        elif is_copy(each):
            for value, used in _copied(each, lanes):
                yield function, value, used, user
        else:
            for operand in each.operands:
                if "float" in operand.type:
                    yield function, operand.value, _first_lanes(operand.type), ""
            if callee := self.callee(each):
                yield callee, RESULT, lanes, user
                for position in callee.register_parameters():
                    name = callee.parameters[position].value
                    function.passes_vectors |= has_upper_lanes(callee.used[name])
                    yield function, values[position], callee.used[name], callee.users.get(name, "")


def is_copy(instruction: ir.Instruction) -> bool:
    """Whether the result stays in f registers, as its operands were."""
    if instruction.opcode == "bitcast":
        return instruction.type == instruction.operands[0].type
    return instruction.opcode in _COPIES


def _copied(instruction: ir.Instruction, lanes: int) -> list[tuple[str, int]]:
    values = [operand.value for operand in instruction.operands]
    if instruction.opcode == "extractvalue":
        return [(values[0], lanes << LANES * int(values[1]))]
    if instruction.opcode == "insertvalue":
        shift = LANES * int(values[2])
        return [(values[0], lanes & ~(ALL_LANES << shift)), (values[1], lanes >> shift & ALL_LANES)]
    if instruction.opcode == "phi":
        values = values[::2]
    return [(value, lanes) for value in (values[1:] if instruction.opcode == "select" else values)]


def _first_lanes(kind: str) -> int:
    return sum(FIRST_LANE << LANES * member for member in range(kind.count(",") + 1))
