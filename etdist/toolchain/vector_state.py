"""Tells the compiler about values that asm statements leave in named f registers.

Kernels accumulate in, say, f10 over many asm statements and list it only as a clobber, so a
compiler is free to put a scalar there in between. This pass edits LLVM IR: each such register
becomes a variable that the statements take and return in that register.
"""

from __future__ import annotations

import re
from dataclasses import dataclass

from etdist.toolchain.ir import ASM, FUNCTION, add_at_entry, asm_statements, asm_text, successors
from etdist.toolchain.liveness import live_after
from etdist.toolchain.register_use import RegisterUse, narrows_mask, register_use
from etdist.toolchain.statements import FLOAT_REGISTERS


def has_packed_assembly(ir: str) -> bool:
    return any(register_use(asm_text(asm)).is_packed for asm in asm_statements(ir))


def inline_register_users(ir: str) -> str:
    """Force the inlining of local helpers that name f registers, which callers may share."""
    functions = {found[1]: found[0] for found in FUNCTION.finditer(ir)}
    never = set(re.findall(r"^attributes (#\d+) = .*\bnoinline\b", ir, re.MULTILINE))
    helpers = {
        name: text
        for name, text in functions.items()
        if re.match(r"define (internal|linkonce_odr|available_externally) ", text)
        and not never.intersection(text.partition("\n")[0].split())
    }
    chosen: set[str] = set()
    found = {name for name, text in helpers.items() if _shares_registers(text)}
    while found:
        chosen |= found
        callers = (name for name, text in helpers.items() if any(f"@{c}(" in text for c in found))
        found = set(callers) - chosen

    def mark(function: re.Match[str]) -> str:
        if function[1] not in chosen:
            return function[0]
        return re.sub(r" (#\d+)", r" alwaysinline \1", function[0], count=1)

    return FUNCTION.sub(mark, ir)


def thread_registers(ir: str) -> str:
    return FUNCTION.sub(lambda function: _thread_function(function[0]), ir)


def _shares_registers(function: str) -> bool:
    return any(
        use.reads or use.writes or use.is_tensor or (use.is_packed and "f" in asm["constraints"])
        for asm in asm_statements(function)
        for use in [register_use(asm_text(asm))]
    )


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


def _thread_function(function: str) -> str:
    lines = function.split("\n")
    matches = {index: asm for index, line in enumerate(lines) if (asm := ASM.fullmatch(line))}
    is_masked = any(narrows_mask(asm_text(asm)) for asm in matches.values())
    statements = {index: _Statement.parse(asm, is_masked) for index, asm in matches.items()}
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
