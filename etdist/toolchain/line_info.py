"""Source lines for assembly files, and the source line of a place in generated assembly."""

from __future__ import annotations

import re
from pathlib import Path

from etdist.toolchain.statements import split_statements

ORIGIN = ".origin"
"""Our own directive: the place of a statement that emits no code, for error messages."""

_LINE_MARKER = re.compile(r'^# (\d+) (".*")[ \d]*$', re.MULTILINE)
_NEEDS_NO_LINE = re.compile(r"\.(?!insn$|word$|4byte$).*|")

# Readers find a line table through a compilation unit, so here is the least one.
_COMPILATION_UNIT = """
.section .debug_abbrev, "", @progbits
.Letdist_abbreviations: .byte 1, 0x11, 0, 0x10, 0x17, 0x03, 0x08, 0, 0, 0
.section .debug_info, "", @progbits
.4byte .Letdist_unit_end - .Letdist_unit
.Letdist_unit: .2byte 4; .4byte .Letdist_abbreviations; .byte 8
.byte 1; .4byte .Letdist_lines; .asciz {name}
.Letdist_unit_end:
.section .debug_line, "", @progbits
.Letdist_lines:
"""


def add_line_info(text: str, source: Path) -> str:
    """Give each instruction a `.loc`, following the preprocessor's line markers.

    The assembler's own would describe the rewritten text, and skip ET instructions.
    """
    statements = list(split_statements(_LINE_MARKER.sub(r".marker \1, \2", text)))
    if any(statement.name == ".loc" for statement in statements):
        return text

    name = _quoted(str(source))
    files = {name: 1}
    file, line_offset, macro_depth = name, 0, 0
    lines = []
    for statement in statements:
        if statement.name == ".marker":
            line, file = statement.operands
            line_offset = int(line) - statement.line - 1
            continue
        macro_depth += (statement.name == ".macro") - (statement.name in (".endm", ".endmacro"))
        if statement.name.startswith(".") or not macro_depth:
            number = files.setdefault(file, len(files) + 1)
            kind = ORIGIN if _NEEDS_NO_LINE.fullmatch(statement.name) else ".loc"
            lines.append(f"{kind} {number} {statement.line + line_offset}")
        lines.append(str(statement))
    table = [f".file {number} {file}" for file, number in files.items()]
    return "\n".join([*table, *lines, _COMPILATION_UNIT.format(name=name)])


def source_line(lines: list[str], index: int) -> str | None:
    """The `file:line` that the directives above lines[index] give it."""
    for line in reversed(lines[:index]):
        if place := re.match(r"[#\s]*\.(?:loc|origin)\s+(\d+)\s+([1-9]\d*)", line):
            entry = re.compile(rf'\s*\.file\s+{place[1]}\s+(?:"[^"]*"\s+)?"([^"]*)"')
            name = next(found[1] for text in lines if (found := entry.match(text)))
            return f"{name}:{place[2]}"
    return None


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
