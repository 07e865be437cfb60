"""Tells the compiler about values that asm statements leave in named f registers.

Kernels accumulate in, say, f10 over many asm statements and list it only as a clobber, so a
compiler is free to put a scalar there in between. This pass edits LLVM IR: each such register
becomes a variable that the statements take and return in that register.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Container
from dataclasses import dataclass

from etdist.toolchain.ir import (
    ASM,
    FUNCTION,
    NAME,
    add_at_entry,
    asm_statements,
    asm_text,
    successors,
)
from etdist.toolchain.liveness import live_after
from etdist.toolchain.register_use import RegisterUse, narrows_mask, register_use
from etdist.toolchain.statements import FLOAT_REGISTERS

_ALL_REGISTERS = frozenset(FLOAT_REGISTERS.values())
_CALL = re.compile(rf'  [^"]*?\bcall [^"@]*@({NAME})\(')


def has_packed_assembly(ir: str) -> bool:
    return any(register_use(asm_text(asm)).is_packed for asm in asm_statements(ir))


def inline_register_sharers(ir: str) -> str:
    """Force the inlining of helpers that take or leave a value in a named f register.

    A function that keeps its registers to itself stays a call. Inlining every convolution of a
    network would make one function that takes a minute to build and overflows its stack.
    """
    functions = {found[1]: found[0].split("\n") for found in FUNCTION.finditer(ir)}
    callees = {name: _callees(lines, functions) for name, lines in functions.items()}
    statements = {name: _statements(lines) for name, lines in functions.items()}
    # With those of its callees. The tensor unit may read and write any register.
    writes = {name: set[int]() for name in functions}
    for name in functions:
        for use in (statement.use for statement in statements[name].values()):
            writes[name] |= _ALL_REGISTERS if use.is_tensor else use.writes
    live_in = dict.fromkeys(functions, frozenset[int]())
    live_out = live_in.copy()

    def live_before(
        name: str, at_return: frozenset[int], index: int, after: frozenset[int]
    ) -> frozenset[int]:
        if statement := statements[name].get(index):
            return _ALL_REGISTERS if statement.use.is_tensor else statement.live_before(after)
        if callee := callees[name].get(index):
            return after | live_in[callee]
        return at_return if functions[name][index].startswith("  ret ") else after

    edges = {name: successors(lines) for name, lines in functions.items()}
    known = None
    while known != (known := [(live_in[n], live_out[n], len(writes[n])) for n in functions]):
        for name in functions:
            own = functools.partial(live_before, name, frozenset())
            live = live_after(edges[name], own)
            live_in[name] = live[0]
            if live_out[name]:
                live = live_after(edges[name], functools.partial(live_before, name, live_out[name]))
            for index, callee in callees[name].items():
                live_out[callee] |= live[index]
                writes[name] |= writes[callee]
    sharers = {n for n in functions if live_in[n] or live_out[n] & writes[n]}
    return _inline(ir, sharers)


def inline_vector_users(ir: str) -> str:
    """Force the inlining of all helpers with packed instructions, and of those that call them."""
    functions = {found[1]: found[0].split("\n") for found in FUNCTION.finditer(ir)}
    callees = {name: set(_callees(lines, functions).values()) for name, lines in functions.items()}
    chosen: set[str] = set()
    found = {name for name, lines in functions.items() if has_packed_assembly("\n".join(lines))}
    while found:
        chosen |= found
        found = {name for name in functions if callees[name] & found} - chosen
    return _inline(ir, chosen)


def _callees(lines: list[str], functions: Container[str]) -> dict[int, str]:
    calls = ((index, _CALL.match(line)) for index, line in enumerate(lines))
    return {index: call[1] for index, call in calls if call and call[1] in functions}


def _inline(ir: str, names: set[str]) -> str:
    """Only local functions are inlined, unless the source forbids it."""
    never = set(re.findall(r"^attributes (#\d+) = .*\bnoinline\b", ir, re.MULTILINE))

    def mark(function: re.Match[str]) -> str:
        head = function[0].partition("\n")[0].split()
        is_local = head[1] in ("internal", "linkonce_odr", "available_externally")
        if function[1] not in names or not is_local or never.intersection(head):
            return function[0]
        return re.sub(r" (#\d+)", r" alwaysinline \1", function[0], count=1)

    return FUNCTION.sub(mark, ir)


def thread_registers(ir: str) -> str:
    return FUNCTION.sub(lambda function: _thread_function(function[0]), ir)


@dataclass
class _Statement:
    """An asm statement, and what it does to registers apart from its declared operands."""

    asm: re.Match[str]
    use: RegisterUse
    declared: set[int]
    clobbered: set[int]

    @classmethod
    def parse(cls, asm: re.Match[str], is_masked: bool) -> _Statement:
        constraints = asm["constraints"].split(",")
        clobbers = [text for text in constraints if text.startswith("~")]
        operands = [text for text in constraints if not text.startswith("~")]
        return cls(
            asm, register_use(asm_text(asm), is_masked), _registers(operands), _registers(clobbers)
        )

    def live_before(self, after: frozenset[int]) -> frozenset[int]:
        return (after - self.use.writes | self.use.reads) - self.declared

    def threaded(self, after: frozenset[int]) -> list[int]:
        touched = after if self.use.is_tensor else after & (self.use.writes | self.clobbered)
        return sorted((touched | self.use.reads) - self.declared)


def _registers(constraints: list[str]) -> set[int]:
    names = re.findall(r"\{(\w+)\}", ",".join(constraints))
    return {FLOAT_REGISTERS[name] for name in names if name in FLOAT_REGISTERS}


def _statements(lines: list[str]) -> dict[int, _Statement]:
    matches = {index: asm for index, line in enumerate(lines) if (asm := ASM.fullmatch(line))}
    is_masked = any(narrows_mask(asm_text(asm)) for asm in matches.values())
    return {index: _Statement.parse(asm, is_masked) for index, asm in matches.items()}


def _thread_function(function: str) -> str:
    lines = function.split("\n")
    statements = _statements(lines)
    registers = sorted({r for s in statements.values() for r in s.use.reads - s.declared})
    if not registers:
        return function

    def live_before(index: int, after: frozenset[int]) -> frozenset[int]:
        return statements[index].live_before(after) if index in statements else after

    live = live_after(successors(lines), live_before)
    for index, statement in statements.items():
        if threaded := statement.threaded(live[index]):
            lines[index] = _rewrite(statement, threaded, live[index], f"%et.{index}")
        for register in statement.declared.intersection(registers):
            lines[index] += f"\n  store float undef, ptr %et.f{register}"
    variables = [f"  %et.f{register} = alloca float" for register in registers]
    return add_at_entry("\n".join(lines), variables)


def _rewrite(statement: _Statement, registers: list[int], live: frozenset[int], name: str) -> str:
    """The statement with one more output for each register, and an input if it has a value."""
    asm, use = statement.asm, statement.use
    inputs = [register for register in registers if register in statement.live_before(live)]

    constraints = [text for text in asm["constraints"].split(",") if text]
    outputs = [text for text in constraints if text.startswith("=")]
    clobbers = [text for text in constraints if text.startswith("~")]
    new_constraints = [
        *outputs,
        *(f"=&{{f{register}}}" for register in registers),
        *(text for text in constraints if not text.startswith(("=", "~"))),
        *(str(len(outputs) + registers.index(register)) for register in inputs),
        *(text for text in clobbers if _registers([text]).isdisjoint(registers)),
    ]

    def renumber(operand: re.Match[str]) -> str:
        if operand[2] is None or int(operand[2]) < len(outputs):
            return operand[0]
        return f"{operand[1]}{int(operand[2]) + len(registers)}"

    text = re.sub(r"\$\$|(\$\{?)(\d+)", renumber, asm["text"])
    old_types = [] if asm["type"] == "void" else asm["type"].strip("{ }").split(", ")
    types = [*old_types, *["float"] * len(registers)]
    new_type = types[0] if len(types) == 1 else f"{{ {', '.join(types)} }}"
    arguments = [asm["arguments"], *(f"float {name}.in{register}" for register in inputs)]

    lines = [f"{name}.in{register} = load float, ptr %et.f{register}" for register in inputs]
    lines.append(
        f'{name} = call {new_type} asm {asm["traits"]}"{text}", "{",".join(new_constraints)}"'
        f"({', '.join(filter(None, arguments))}){asm['suffix']}"
    )
    values = [name]
    if len(types) > 1:
        values = [f"{name}.out{index}" for index in range(len(types))]
        lines += [
            f"{value} = extractvalue {new_type} {name}, {i}" for i, value in enumerate(values)
        ]
    for register, value in zip(registers, values[len(old_types) :], strict=True):
        # Until its wait, a register that the tensor unit may write must not be saved and restored.
        kept = "undef" if use.leaves_tensor_writing else value
        lines.append(f"store float {kept}, ptr %et.f{register}")
    if old_types:
        lines += _rebuild_result(asm["result"], asm["type"], old_types, values, name)
    return "\n".join(f"  {line}" for line in lines)


def _rebuild_result(
    result: str, whole: str, types: list[str], values: list[str], name: str
) -> list[str]:
    """Define the statement's original result from the leading values of its new one."""
    if len(types) == 1:
        return [f"{result} = bitcast {whole} {values[0]} to {whole}"]
    stages = ["poison", *(f"{name}.part{index}" for index in range(len(types) - 1)), result]
    return [
        f"{stages[i + 1]} = insertvalue {whole} {stages[i]}, {member} {values[i]}, {i}"
        for i, member in enumerate(types)
    ]
