"""Keeps the type of a kernel's argument struct in its object file, whatever -g says.

The type becomes a small object file that holds nothing but its DWARF. That is stored in a section
of its own, which needs no relocation and which `strip` leaves alone. `etdist.elf.types` reads it.
"""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from etdist.elf.entry import ENTRY_FUNCTIONS, TYPE_SECTION
from etdist.toolchain import tools

_DESCRIBED_IR = "-g -fstandalone-debug -w -S -emit-llvm -Xclang -disable-llvm-passes"
_NODE = re.compile(r"^(!\d+) = (?:distinct )?(.*)$", re.MULTILINE)
_FUNCTION = re.compile(
    r'^define [^@\n]*@([\w.$]+|"[^"]*")\((.*)\n((?:[^}\n].*\n|\n)*)', re.MULTILINE
)
_VALUE = r"%[\w.]+"
_STRUCT = re.compile(r"DW_TAG_(structure|class|union)_type")
# Clang reaches the fields of a struct with two indices, and those of a base class as bytes.
_ARITHMETIC = re.compile(rf"getelementptr [a-z ]*%[^,]+, ptr {_VALUE}, i64 (?!0\b)[^,]+(, !|$)")
# Without these fields, a type's nodes refer to nothing but each other.
_CONTEXT = re.compile(
    r"\b(?:scope|file|line|templateParams|vtableHolder|annotations): [!\d]+(?:, |(?=\)))"
)


def with_argument_type(source: Path, front_end: list[str], translate: Callable[[], str]) -> str:
    """The assembly that `translate` gives, and the type if it defines an entry function."""
    command = [*front_end, *_DESCRIBED_IR.split()]
    with ThreadPoolExecutor(1) as pool:
        # Parsing C++ takes most of a build, so the likely second parse runs beside the first.
        is_likely = b"entry_point" in source.read_bytes().lower()
        early = pool.submit(tools.run, *command) if is_likely else None
        assembly = translate()
    entries = [name for name in ENTRY_FUNCTIONS if f"\n{name}:" in assembly]
    if not entries:
        return assembly
    if "main" in entries:  # only freestanding code may give it other parameters
        ir = tools.run(*command, "-ffreestanding")
    else:
        ir = early.result() if early else tools.run(*command)
    return assembly + _type_section(_Module(ir), entries[0])


def _type_section(module: _Module, entry: str) -> str:
    if not (parameters := module.entry_parameters(entry)):
        return ""
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        output = Path(scratch) / "type.o"
        command = ("clang", *tools.TARGET, "-w", "-mllvm", "-dwarf-inlined-strings=Enable")
        tools.run(*command, "-c", "-x", "ir", "-", "-o", output, stdin=module.alone(parameters))
        escaped = "".join(f"\\{byte:o}" for byte in output.read_bytes())
    return f'\n.section {TYPE_SECTION}{entry}, "", @progbits\n.ascii "{escaped}"\n'


class _Module:
    """Unoptimised LLVM IR with full debug information. Types go by their nodes, such as `!12`."""

    def __init__(self, ir: str) -> None:
        self._nodes = dict(_NODE.findall(ir))
        self._functions = {name: (head, body) for name, head, body in _FUNCTION.findall(ir)}

    def entry_parameters(self, name: str) -> str | None:
        """The type list of a function that takes what this one takes. None if that is unknown."""
        if name not in self._functions:
            return None
        if self._functions[name][0].startswith(")"):
            # With no parameter in C, start-up code or assembly may still take them from a0.
            uses_a0 = re.search(r" asm .*\b(a0|x10|call|tail|j|jal)\b", self._functions[name][1])
            return "!{null}" if name == "entry_point" and not uses_a0 else None
        types = {self._bare(node): node for node in self._argument_types(name, set())}
        if len(types) != 1 or None in types:
            return None
        [node] = types.values()
        return f"!{{null, !DIDerivedType(tag: DW_TAG_pointer_type, baseType: {node}, size: 64)}}"

    def alone(self, parameters: str) -> str:
        """A module with nothing but the type of such a function."""
        kept: dict[str, str] = {}
        unread = [parameters]
        while unread:
            for node in set(re.findall(r"!\d+", unread.pop())) - kept.keys():
                kept[node] = self._without_context(self._nodes[node])
                unread.append(kept[node])
        unit, flag = f"!{len(self._nodes)}", '!{i32 2, !"Debug Info Version", i32 3}'
        return "\n".join(
            [
                f"!llvm.dbg.cu = !{{{unit}}}\n!llvm.module.flags = !{{{unit}0}}\n{unit}0 = {flag}",
                f"{unit} = distinct !DICompileUnit(language: DW_LANG_C_plus_plus, "
                'file: !DIFile(filename: "arguments", directory: ""), emissionKind: FullDebug, '
                f"retainedTypes: !{{!DISubroutineType(types: {parameters})}})",
                *(f"{node} = {text}" for node, text in kept.items()),
            ]
        )

    def _without_context(self, text: str) -> str:
        if not text.startswith("!{"):
            return _CONTEXT.sub("", text).replace(", )", ")")
        is_method = re.compile(r"!DISubprogram|.*DIFlagStaticMember").match
        items = text[2:-1].split(", ")
        return f"!{{{', '.join(i for i in items if not is_method(self._nodes.get(i, '')))}}}"

    def _argument_types(self, function: str, seen: set[str]) -> Iterator[str | None]:
        """Each type that a function reads through its first parameter, or None for a raw use."""
        if function in seen or function not in self._functions:
            return
        seen.add(function)
        head, body = self._functions[function]
        declared = re.findall(rf"#dbg_declare\(ptr ({_VALUE}), (!\d+)", body)
        variables = {slot: self._field(variable, "type") for slot, variable in declared}
        parameter = re.match(rf"(?:[^%,]|, \d)*({_VALUE})", head)
        # Values and variables that hold the address: with no type, or as a pointer to a struct.
        raw, typed = set(parameter.groups() if parameter else ()), set[str]()
        for line in body.splitlines():
            values = re.findall(_VALUE, line)
            holders = typed if raw.isdisjoint(values) else raw
            if holders.isdisjoint(values) or "#dbg_" in line or "@llvm.lifetime" in line:
                continue
            if re.search(r"= (inttoptr|ptrtoint) ", line) or (
                "= load " in line and values[1] in variables
            ):
                holders.add(values[0])
            elif _ARITHMETIC.search(line):
                yield None  # more lies behind the struct
            elif holders is typed:
                continue
            elif line.startswith("  store") and values[0] in raw and values[-1] in variables:
                target = self._field(self._bare(variables[values[-1]]), "baseType")
                if not (bare := self._bare(target)):  # `void *` or an integer
                    raw.add(values[-1])
                    continue
                if _STRUCT.search(self._nodes[bare]):
                    typed.add(values[-1])
                yield target
            elif struct := re.search(r'getelementptr [a-z ]*%"?(?:struct|class)\.([^,"]+)', line):
                yield self._struct_named(struct[1])
            elif "@llvm.memcpy" in line and values[0] in variables:
                yield variables[values[0]]
            elif call := re.search(rf'call [^@%]*(@[\w.$]+|@"[^"]*"|{_VALUE})\(([^,]*)', line):
                if not raw.isdisjoint(re.findall(_VALUE, call[2])):
                    for callee in self._callees(call[1], body):
                        yield from self._argument_types(callee, seen)
            elif not re.search(r"= (icmp|and|urem) ", line):
                yield None

    def _callees(self, called: str, body: str) -> list[str]:
        if called.startswith("@"):
            return [called[1:]]
        # A call through a pointer, as in entryPoint.h, reaches those whose address is taken.
        return re.findall(r"@([\w.$]+)(?![\w.$(])", body)

    def _field(self, node: str | None, name: str) -> str | None:
        found = re.search(rf"\b{name}: (!\d+)", self._nodes.get(node or "", ""))
        return found and found[1]

    def _bare(self, node: str | None) -> str | None:
        """The type under any typedefs and qualifiers."""
        wrapper = re.compile(r"DW_TAG_(typedef|const_type|volatile_type|restrict_type)")
        while node and wrapper.search(self._nodes[node]):
            node = self._field(node, "baseType")
        return node

    def _struct_named(self, qualified_name: str) -> str | None:
        name = f'name: "{qualified_name.rpartition("::")[2]}"'
        named = (node for node, text in self._nodes.items() if name in text)
        found = {n for n in map(self._bare, named) if n and _STRUCT.search(self._nodes[n])}
        return found.pop() if len(found) == 1 else None
