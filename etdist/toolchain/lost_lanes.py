"""Refuses a program that uses the upper lanes of a vector after a float has dropped them.

Neither half is an error alone. Kernels store lane 0 of a packed result as a scalar, and start an
accumulator from a scalar, whose upper lanes are zero. So this pass works out what each value and
each piece of memory may hold, whatever the order of execution (Andersen's points-to analysis).
What crosses the file's edge is noted in the object file, for the link to decide.
"""

from __future__ import annotations

import contextlib
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from etdist.errors import InputError
from etdist.toolchain import ir
from etdist.toolchain.lanes import RESULT, Function, Module, has_upper_lanes, is_copy

_SECTION = ".etdist.lanes"
_GLOBAL = re.compile(rf"^(@{ir.NAME}) = (.*)", re.MULTILINE)
_GLOBAL_NAME = re.compile(rf"@{ir.NAME}")
_COPY = re.compile(r"@(llvm\.)?mem(cpy|move)\b")


class LostLanes(InputError):
    """A packed instruction needs lanes that a float has dropped."""


class _Vector(NamedTuple):
    lost_at: str | None = None
    """The location at which it lost its upper lanes, if it has."""


class _Memory(NamedTuple):
    """A variable or a function. As a fact about a value, its address."""

    function: str
    name: str


class _Foreign(NamedTuple):
    """Whatever another file may reach through a symbol: both a piece of memory and a value."""

    symbol: str
    part: str
    field: str


_Fact = _Vector | _Memory | _Foreign
_WHOLE = _Vector()
_ABSOLUTE = _Memory("", "an address made from an integer")


def check_file(module: Module) -> str:
    """Raise LostLanes if lanes are lost. Returns assembly with the notes for `check_program`."""
    flow = _Flow(module)

    def lines(*locations: str) -> list[str]:
        found = (ir.source_lines(module.text, location) for location in locations)
        return next(filter(None, found), ["<unknown line>"])

    takes: dict[str, str] = {}
    gives: dict[str, str] = {}
    for facts, made_at, used_at in flow.scalars_used_as_vectors():
        if losses := {fact.lost_at or "" for fact in facts if isinstance(fact, _Vector)}:
            raise _error(lines(*sorted(losses), made_at, used_at), lines(used_at, made_at))
        takes |= {fact.symbol: used_at for fact in facts if isinstance(fact, _Foreign)}
    for memory, facts in flow.contents.items():
        losses = {fact.lost_at or "" for fact in facts if isinstance(fact, _Vector)}
        if losses and isinstance(memory, _Foreign):
            gives[memory.symbol] = max(losses)
    notes = [
        [kind, symbol[1:].strip('"'), lines(location)]
        for kind, symbols in (("gives", gives), ("takes", takes))
        for symbol, location in sorted(symbols.items())
        # The host calls the entry point, and holds no vectors.
        if symbol not in ("@entry_point", "@main")
    ]
    data = ", ".join(map(str, json.dumps(notes).encode()))
    return f'\n\t.section {_SECTION}, "e", @progbits\n\t.byte {data}\n' if notes else ""


def check_program(objects: Sequence[bytes]) -> None:
    """Raise LostLanes if one file hands another a vector in a float, whose lanes are then used."""
    if not any(_SECTION.encode() in content for content in objects):
        return
    files: Counter[str] = Counter()
    notes = []
    for member in (member for content in objects for member in _members(content)):
        with contextlib.suppress(ELFError):  # the linker names a damaged file
            elf = ELFFile(io.BytesIO(member))
            for table in elf.iter_sections("SHT_SYMTAB"):
                symbols = table.iter_symbols()  # type: ignore[attr-defined]
                files.update({s.name for s in symbols if s["st_info"]["bind"] != "STB_LOCAL"})
            if section := elf.get_section_by_name(_SECTION):
                notes += json.loads(section.data())
    shared = {kind: lines for kind, symbol, lines in notes if files[symbol] > 1}
    if shared.keys() == {"gives", "takes"}:
        raise _error(shared["gives"], shared["takes"])


def _members(content: bytes) -> Iterator[bytes]:
    """The object files in an archive, or the one that this is. The linker reports any other."""
    if content.startswith(b"\x7fELF"):
        yield content
    elif content.startswith(b"!<arch>\n"):
        start = 8
        while (size := content[start + 48 : start + 58].strip()).isdigit():
            yield from _members(content[start + 60 : start + 60 + int(size)])
            start += 60 + int(size) + int(size) % 2


def _error(lost: list[str], used: list[str]) -> LostLanes:
    return LostLanes(
        "\n".join(
            [
                f"{lost[0]}: error: a vector held in a float loses lanes 1 to 7 here",
                *(f"{place}: note: called from here" for place in lost[1:]),
                f"{used[0]}: note: this packed instruction needs them",
                *(f"{place}: note: called from here" for place in used[1:]),
                "note: use f32x8 or i32x8 from <etdist/simd.h>, which keep their lanes in "
                "arrays, structs, calls and arithmetic",
            ]
        )
    )


class _Flow:
    """Applies every instruction's rule until no fact is new."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.facts: dict[tuple[str, str], set[_Fact]] = defaultdict(set)
        self.contents: dict[_Fact, set[_Fact]] = defaultdict(set)
        self.shared: set[_Fact] = set()
        """Memory that stands for code out of sight, which may mix all that it can reach."""
        self._declare()
        self.changed = True
        while self.changed:
            self.changed = False
            for function in module.functions.values():
                definitions = {each.result: each for each in function.instructions.values()}
                for index in function.instructions:
                    self._apply(function, index, definitions)
            self._share()

    def scalars_used_as_vectors(self) -> Iterator[tuple[set[_Fact], str, str]]:
        """For each: what it may be, where it is made, and where its upper lanes are used."""
        for function in self.module.functions.values():
            made = {parameter.value: "" for parameter in function.parameters}
            made |= {
                each.result: each.location
                for each in function.instructions.values()
                if not (is_copy(each) or each.callee == "asm" or self.module.callee(each))
            }
            in_registers = {function.parameters[i].value for i in function.register_parameters()}
            for name, location in made.items():
                if has_upper_lanes(function.used[name]):
                    # What callers in this file pass in a register is judged where they make it.
                    source = f"{name} from afar" if name in in_registers else name
                    facts = self.facts[function.name, source] - {_WHOLE}
                    yield facts, location, function.users[name]

    def _declare(self) -> None:
        for name, definition in _GLOBAL.findall(self.module.text):
            memory = _Memory("", name)
            self.contents[memory] |= {_Memory("", n) for n in _GLOBAL_NAME.findall(definition)}
            if not definition.startswith(("internal", "private", "appending")):
                self._reach(name).add(memory)
        for function in self.module.functions.values():
            for name in (each.value for each in function.parameters if function.is_exported):
                foreign = _Foreign(function.name, name, "")
                self.facts[function.name, f"{name} from afar"].add(foreign)
                self.contents[foreign].add(foreign)

    def _reach(self, symbol: str) -> set[_Fact]:
        """What the other side of a symbol can reach."""
        foreign = _Foreign(symbol, "", "")
        self.shared.add(foreign)
        self.contents[foreign].add(foreign)
        return self.contents[foreign]

    def _add(self, target: set[_Fact], facts: set[_Fact]) -> None:
        if not facts <= target:
            target |= facts
            self.changed = True

    def _of(self, function: Function, value: str) -> set[_Fact]:
        if value.startswith("%"):
            return self.facts[function.name, value]
        named: set[_Fact] = {_Memory("", name) for name in _GLOBAL_NAME.findall(value)}
        return named | {_ABSOLUTE} if value.startswith("inttoptr") else named

    def _load(self, pointer: set[_Fact]) -> set[_Fact]:
        return set().union(*(self.contents[memory] for memory in _addresses(pointer)))

    def _store(self, pointer: set[_Fact], facts: set[_Fact]) -> None:
        for memory in _addresses(pointer):
            self._add(self.contents[memory], facts)

    def _apply(
        self, function: Function, index: int, definitions: dict[str, ir.Instruction]
    ) -> None:
        each = function.instructions[index]
        result = self.facts[function.name, each.result]
        operands = [self._of(function, operand.value) for operand in each.operands]
        together: set[_Fact] = set().union(*operands)
        if asm := function.assembly.get(index):
            self._add(result, together if asm.keeps_vectors else _addresses(together))
            self._add(result, {_WHOLE} if asm.gives_vector else set())
        elif is_copy(each):
            self._add(result, together)
        elif each.opcode == "alloca":
            self._add(result, {_Memory(function.name, each.result)})
        elif each.opcode == "getelementptr":
            self._add(result, operands[0])
        elif each.opcode == "inttoptr":
            self._add(result, together | {_ABSOLUTE})
        elif each.opcode == "load":
            self._add(result, self._load_field(function, each, definitions))
        elif each.opcode == "store":
            self._store(operands[1], _narrowed(operands[0], each))
        elif each.opcode == "ret":
            self._add(self.facts[function.name, RESULT], together)
            self._add(self.facts[function.name, f"{RESULT} to afar"], _narrowed(together, each))
        elif _COPY.match(each.callee) and len(operands) > 2:
            self._store(operands[0], self._load(operands[1]))
            self._add(result, operands[0])
        elif each.callee and not each.callee.startswith("@llvm."):
            self._call(function, each, operands, result)
        elif each.opcode not in ("icmp", "fcmp"):
            self._add(result, _narrowed(together, each))

    def _load_field(
        self, function: Function, load: ir.Instruction, definitions: dict[str, ir.Instruction]
    ) -> set[_Fact]:
        """Each pointer in the struct that an exported function takes leads to its own buffer."""
        address = load.operands[0].value
        pointer = self._of(function, address)
        step = definitions.get(address)
        base, *offsets = step.operands if step and step.opcode == "getelementptr" else load.operands
        struct = _Foreign(function.name, base.value, "")
        is_field = struct in pointer and all(offset.value.isdigit() for offset in offsets)
        if not is_field or load.type not in ("ptr", "i64"):
            return self._load(pointer)
        field = struct._replace(field=f"at {[offset.value for offset in offsets]}")
        self._add(self.contents[field], {field})
        self._add(self.contents[struct], {field})
        stored = {fact for fact in self.contents[struct] if fact[:2] != struct[:2]}
        return {field} | stored | self._load(pointer - {struct})

    def _call(
        self, caller: Function, call: ir.Instruction, operands: list[set[_Fact]], result: set[_Fact]
    ) -> None:
        if callee := self.module.callee(call):
            whole = callee.register_parameters()
            for position, facts in enumerate(operands):
                parameter = self.facts[callee.name, callee.parameters[position].value]
                self._add(parameter, facts if position in whole else _narrowed(facts, call))
            self._add(result, self.facts[callee.name, RESULT])
            return
        # A function that is out of sight works like memory: arguments go in, results come out.
        targets = self._of(caller, call.callee)
        for target in _addresses(targets):
            if isinstance(target, _Memory) and target.name not in self.module.functions:
                self._add(self._reach(target.name), {target})
        self._store(targets, _narrowed(set().union(*operands), call) | targets)
        self._add(result, self._load(targets))

    def _share(self) -> None:
        for function in self.module.functions.values():
            own = self.contents[_Memory("", function.name)]
            returned = self.facts[function.name, f"{RESULT} to afar"]
            if function.is_exported:
                self._add(self._reach(function.name), returned)
            # It holds its own address once a call out of sight may reach it.
            is_called_from_afar = _Memory("", function.name) in own
            if is_called_from_afar:
                self._add(own, returned)
            for name in (parameter.value for parameter in function.parameters):
                afar = self.facts[function.name, f"{name} from afar"]
                self._add(afar, own if is_called_from_afar else set())
                self._add(self.facts[function.name, name], afar)
        for memory in self.shared:
            reached = self.contents[memory]
            self._add(reached, self._load(reached))
            self._store(reached, reached.copy())


def _addresses(facts: set[_Fact]) -> set[_Fact]:
    return {fact for fact in facts if not isinstance(fact, _Vector)}


def _narrowed(facts: set[_Fact], instruction: ir.Instruction) -> set[_Fact]:
    return facts - {_WHOLE} | {_Vector(instruction.location)} if _WHOLE in facts else facts
