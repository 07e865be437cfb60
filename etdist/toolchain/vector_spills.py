"""Makes the compiler's moves and spills keep all eight lanes of an f register.

To the compiler a vector is a `float`, so it copies one with fmv.s and saves it with fsw, and a
callee saves only lane 0 of fs0-fs11. This pass edits the assembly of functions that `lanes`
has marked. Moves become whole. Where a value's upper lanes will be used, its spills, and its stay
in a callee-saved register over a call, go through 32-byte slots in an area added to the frame.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable

from etdist.errors import InputError
from etdist.toolchain.ir import FUNCTION, add_at_entry
from etdist.toolchain.liveness import live_after
from etdist.toolchain.register_use import register_use
from etdist.toolchain.statements import FLOAT_REGISTERS

VECTOR_BYTES = 32
HOLDS = "# etdist holds"
"""Starts a comment that lists the registers an asm statement needs whole."""
PASSES = "# etdist passes vectors"
"""A comment in a function that hands a vector to a callee or to its caller."""

_Address = tuple[str, int]
_Place = int | _Address
"""An f register, or a stack slot as a base register and an offset."""

_AREA = "# etdist area"
_CALLEE_SAVED = {number for name, number in FLOAT_REGISTERS.items() if name.startswith("fs")}
_ARGUMENTS = {number for name, number in FLOAT_REGISTERS.items() if name.startswith("fa")}
_RESULTS = {FLOAT_REGISTERS["fa0"], FLOAT_REGISTERS["fa1"]}
_FUNCTION = re.compile(r"^\t\.type\t(\S+),@function\n(?s:.*?)^\.Lfunc_end\d+:", re.MULTILINE)
_NODE = re.compile(r"\t#APP\n(?s:.*?)#NO_APP|.+")
_INSTRUCTION = re.compile(r"\t([a-z][\w.]*)\t?([^#]*?)\s*(#.*)?")
_ANY_SPILL = re.compile(r", (\S+)\s+# (\d+)-byte (?:Folded )?Spill")
_SPILL = re.compile(r"\t(fsw|flw)\t(\w+), (\S+)\s+# 4-byte (?:Folded )?(?:Spill|Reload)")


def keep_vectors_whole(ir: str, generate: Callable[[str], str]) -> str:
    """Generate assembly from optimised IR, with frames enlarged until every vector has a slot."""
    reserved: dict[str, int] = {}
    while True:
        assembly = generate(FUNCTION.sub(lambda found: _reserve(found, reserved), ir))
        functions = {
            found[1]: _AssembledFunction(found[1], found[0])
            for found in _FUNCTION.finditer(assembly)
        }
        needs = {name.strip('"'): len(function.slots) for name, function in functions.items()}
        short = {name: count for name, count in needs.items() if count > reserved.get(name, 0)}
        if not short:
            break
        reserved.update(short)
    return _FUNCTION.sub(lambda found: functions[found[1]].widened(), assembly)


def spill_bytes(assembly: str) -> int:
    """The most stack that one function takes for registers that it spills."""
    slots = (dict(_ANY_SPILL.findall(function[0])) for function in _FUNCTION.finditer(assembly))
    return max((sum(map(int, sizes.values())) for sizes in slots), default=0)


def _reserve(function: re.Match[str], reserved: dict[str, int]) -> str:
    # An asm label starts with \01 in IR, which asks for the name as it stands.
    slots = reserved.get(function[1].strip('"').removeprefix("\\01"))
    if slots is None:
        return function[0]
    area = f"[{slots * VECTOR_BYTES} x i8]"
    announce = f'call void asm sideeffect "{_AREA} $0", "=*m"(ptr elementtype({area}) %et.area)'
    return add_at_entry(function[0], [f"  %et.area = alloca {area}, align 16", f"  {announce}"])


class _AssembledFunction:
    """One function's assembly, as nodes: a line, or a whole asm statement."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.nodes: list[str] = _NODE.findall(text)
        self.passes_vectors = PASSES in text
        self.is_packed = self.passes_vectors or HOLDS in text
        self.uses = {
            index: register_use(node)
            for index, node in enumerate(self.nodes)
            if node.startswith("\t#APP")
        }
        self.instructions = [self._instruction(node) for node in self.nodes]
        self.frame_registers = self._frame_registers()
        self.spills = {
            index: (found[1], FLOAT_REGISTERS[found[2]], self._address(index, found[3]))
            for index, node in enumerate(self.nodes)
            if self.is_packed and (found := _SPILL.match(node))
        }
        self.wanted = live_after(self._successors(), self._wanted_before) if self.is_packed else []
        places = (place for index in range(len(self.wanted)) for place in self._saved_at(index))
        self.slots = {place: slot for slot, place in enumerate(dict.fromkeys(places))}

    def widened(self) -> str:
        if not self.is_packed:
            return "\n".join(self.nodes)
        return "\n".join(line for index in range(len(self.nodes)) for line in self._widen(index))

    @staticmethod
    def _instruction(node: str) -> tuple[str, list[str]]:
        found = _INSTRUCTION.fullmatch(node)
        return (found[1], found[2].split(", ")) if found else ("", [""])

    def _successors(self) -> list[list[int]]:
        labels = {n.partition(":")[0]: i for i, n in enumerate(self.nodes) if n.startswith(".LBB")}
        successors = []
        for index, (mnemonic, _) in enumerate(self.instructions):
            named = re.findall(r"\.LBB\w+", self.nodes[index])
            targets = [labels[name] for name in named if name in labels and labels[name] != index]
            if mnemonic == "jr":
                targets = list(labels.values())
            elif mnemonic not in ("j", "jump", "ret", "tail") and index + 1 < len(self.nodes):
                targets.append(index + 1)
            successors.append(targets)
        return successors

    def _frame_registers(self) -> set[str]:
        """sp, and the frame and base pointers if the function has them."""
        if not any(node.startswith("\t.cfi_def_cfa s0") for node in self.nodes):
            return {"sp"}
        return {"sp", "s0", "s1"} if "\tmv\ts1, sp" in self.nodes else {"sp", "s0"}

    def _address(self, index: int, operand: str) -> _Address:
        displacement, _, register = operand.removesuffix(")").partition("(")
        base, offset = self._value(index, register)
        return base, offset + int(displacement or 0)

    def _value(self, index: int, operand: str) -> _Address:
        """Far slots go through a temporary, which holds a frame register plus a constant."""
        if operand in self.frame_registers:
            return operand, 0
        if not operand[0].isalpha():
            return "", int(operand)
        while index := index - 1:
            mnemonic, (target, *sources) = self.instructions[index]
            if target != operand or mnemonic in ("sd", "sw", "sh", "sb"):
                continue
            if mnemonic == "lui":
                return "", (int(sources[0]) ^ 0x80000) - 0x80000 << 12
            if mnemonic not in ("li", "mv", "add", "addi", "addiw", "sub"):
                break
            bases, offsets = zip(*(self._value(index, source) for source in sources), strict=True)
            return "".join(bases), offsets[0] - offsets[1] if mnemonic == "sub" else sum(offsets)
        raise InputError(f"cannot keep vectors in the stack frame of {self.name}; make it smaller")

    def _wanted_before(self, index: int, after: frozenset[_Place]) -> frozenset[_Place]:
        """The places whose upper lanes a packed instruction may come to use."""
        mnemonic, operands = self.instructions[index]
        if use := self.uses.get(index):
            held = re.findall(rf"{HOLDS}(.*)", self.nodes[index])
            named = {FLOAT_REGISTERS[name] for name in "".join(held).split()}
            return after - use.writes | named
        if index in self.spills:
            _, register, slot = self.spills[index]
            return _copied(after, *((register, slot) if mnemonic == "fsw" else (slot, register)))
        if mnemonic == "fmv.s":
            return _copied(after, FLOAT_REGISTERS[operands[1]], FLOAT_REGISTERS[operands[0]])
        if mnemonic in ("call", "jalr", "tail"):
            passed = _ARGUMENTS if self.passes_vectors else set()
            return after - (set(range(32)) - _CALLEE_SAVED) | passed
        if mnemonic == "ret" and self.passes_vectors:
            return frozenset(_RESULTS)
        if operands[0] in FLOAT_REGISTERS and mnemonic != "fsw":
            return after - {FLOAT_REGISTERS[operands[0]]}
        return after

    def _saved_at(self, index: int) -> list[_Place]:
        """The places that need a wide slot at this node."""
        wanted = self.wanted[index]
        if self.instructions[index][0] in ("call", "jalr"):
            return [register for register in sorted(_CALLEE_SAVED) if register in wanted]
        if index in self.spills:
            mnemonic, register, slot = self.spills[index]
            if (slot if mnemonic == "fsw" else register) in wanted:
                return [slot]
        return []

    def _widen(self, index: int) -> list[str]:
        mnemonic, operands = self.instructions[index]
        node, places = self.nodes[index], self._saved_at(index)
        if mnemonic == "fmv.s":
            # Choosing between two copies of a register by m0 moves every lane, whatever m0 is.
            return [f"\tfcmovm.ps {operands[0]}, {operands[1]}, {operands[1]}"]
        if not places:
            return [node]
        if mnemonic == "flw":
            return [self._access("flq2", operands[0], places[0])]
        if mnemonic == "fsw":
            # The narrow store stays, for reloads that want a scalar.
            is_prologue = index < self._area_node and self.spills[index][1] in _CALLEE_SAVED
            return [node] if is_prologue else [node, self._access("fsq2", operands[0], places[0])]
        return [
            *(self._access("fsq2", f"f{register}", register) for register in places),
            node,
            *(self._access("flq2", f"f{register}", register) for register in places),
        ]

    @functools.cached_property
    def _area_node(self) -> int:
        return next(index for index in self.uses if _AREA in self.nodes[index])

    def _access(self, mnemonic: str, register: str, place: _Place) -> str:
        node = self._area_node
        base, start = self._address(node, self.nodes[node].partition(_AREA)[2].split()[0])
        offset = start + VECTOR_BYTES * self.slots[place]
        if -2048 <= offset < 2048:
            return f"\t{mnemonic} {register}, {offset}({base})"
        # Nothing else uses gp, because the linker does not relax against it.
        return f"\tli gp, {offset}; add gp, gp, {base}; {mnemonic} {register}, 0(gp)"


def _copied(wanted: frozenset[_Place], source: _Place, target: _Place) -> frozenset[_Place]:
    return wanted - {target} | {source} if target in wanted else wanted
