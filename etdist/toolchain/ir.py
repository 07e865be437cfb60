"""Reads LLVM IR as text, a line at a time. The compiler in the wheel takes no plug-ins."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

NAME = r'(?:"[^"]*"|[-\w.$]+)'
FUNCTION = re.compile(rf"^define [^@\n]*@({NAME}).*\{{\n(?s:.*?)^\}}$", re.MULTILINE)
ASM = re.compile(
    r"  (?:(?P<result>%\S+) = )?(?:tail )?call (?:(?:fast|contract|n\w+|a\w+|reassoc) )*"
    r'(?P<type>.+?) asm (?P<traits>(?:\w+ )*)"(?P<text>[^"]*)", "(?P<constraints>[^"]*)"'
    r"\((?P<arguments>.*)\)(?P<suffix>(?: #\d+)?(?:, !.*)?)"
)

_INSTRUCTION = re.compile(rf"  (?:(%{NAME}) = )?(?:(?:must|no)?tail )?([a-z_]+) ?(.*?)(, !\w.*)?")
_CALLEE = re.compile(rf"([@%]{NAME})(\(.*)")
_TYPE = re.compile(r"[<{\[%]|(i\d+|ptr|half|bfloat|float|double|fp128|void|label|metadata)$")
_CONSTANT_EXPRESSION = re.compile(r"(splat|getelementptr|\w+to\w+|bitcast|trunc|add|sub|xor) .*")
_PUNCTUATION = re.compile(r'"[^"]*"|[<{\[()\]}>, ]')
_TERMINATOR = re.compile(r"  (br|ret|unreachable|indirectbr|\]|\s+to label)(\s|,|$)")


class Operand(NamedTuple):
    type: str
    value: str

    def __str__(self) -> str:
        return f"{self.type} {self.value}"


class Instruction(NamedTuple):
    result: str
    """Empty if there is none."""
    opcode: str
    flags: list[str]
    """The words before the first type, such as `volatile` or a comparison's predicate."""
    type: str
    """The type that a cast gives. For the rest, the first type that is written."""
    operands: list[Operand]
    """Indices of aggregates and a phi's blocks are operands too, with no type."""
    callee: str
    """A name, `asm`, or empty if this is no call."""
    metadata: str

    @property
    def location(self) -> str:
        """The end of a line that puts an instruction at this one's place in the source."""
        found = re.search(r", !dbg !\d+", self.metadata)
        return found[0] if found else ""


def parse(line: str) -> Instruction | None:
    found = _INSTRUCTION.fullmatch(line)
    if not found:
        return None
    result, opcode, body, metadata = (part or "" for part in found.groups())
    first, *rest = split(body) or [""]
    words = split(first, " ")
    start = next((i for i, word in enumerate(words) if _TYPE.match(word)), len(words))
    flags, (kind, *words) = words[:start], words[start:] or [""]
    callee = ""
    if asm := " asm " in line and ASM.fullmatch(line):
        callee, operands = "asm", operand_list(asm["arguments"])
    elif opcode == "call" and (call := next(filter(None, map(_CALLEE.match, words)), None)):
        callee, operands = call[1], operand_list(call[2][1:-1])
    elif opcode == "phi":
        pairs = (split(pair[1:-1]) for pair in [*words, *rest])
        operands = [each for v, block in pairs for each in (Operand(kind, v), Operand("", block))]
    elif words[-2:-1] == ["to"]:
        operands, kind = [Operand(kind, " ".join(words[:-2]))], words[-1]
    else:
        operands = [Operand(kind, " ".join(words))] if words else []
        operands += (_operand(text) for text in rest if not text.startswith("align "))
    return Instruction(result, opcode, flags, kind, operands, callee, metadata)


def operand_list(text: str) -> list[Operand]:
    return [_operand(each) for each in split(text)]


def _operand(text: str) -> Operand:
    kind, *words = split(text, " ")
    if not words or not _TYPE.match(kind):
        return Operand("", text)
    expression = words[-1].startswith("(") and _CONSTANT_EXPRESSION.search(text, len(kind))
    return Operand(kind, expression[0] if expression else words[-1])


def split(text: str, separator: str = ",") -> list[str]:
    """Split where the separator lies outside all brackets and quotes."""
    pieces, depth, start = [], 0, 0
    for found in _PUNCTUATION.finditer(text):
        depth += (found[0] in "<{[(") - (found[0] in ")]}>")
        if depth == 0 and found[0] == separator:
            pieces.append(text[start : found.start()])
            start = found.end()
    return [piece for each in (*pieces, text[start:]) if (piece := each.strip())]


def parameters(function: str) -> list[Operand]:
    head = function.partition("\n")[0]
    signature = next(filter(None, map(_CALLEE.match, split(head, " "))))
    return operand_list(signature[2][1:-1])


def asm_text(asm: re.Match[str]) -> str:
    def unescape(escape: re.Match[str]) -> str:
        return "\\" if escape[1] == "\\" else chr(int(escape[1], 16))

    return re.sub(r"\\(\\|\w\w)", unescape, asm["text"])


def asm_statements(ir: str) -> Iterator[re.Match[str]]:
    return filter(None, (ASM.fullmatch(line) for line in ir.split("\n") if " asm " in line))


def add_at_entry(function: str, instructions: list[str]) -> str:
    head = re.match(rf".*\n({NAME}:.*\n)?", function)
    assert head
    return head[0] + "\n".join([*instructions, function[head.end() :]])


def successors(lines: list[str]) -> list[list[int]]:
    """For each line of a function, the lines that can come next."""
    labels = {
        found[1]: i for i, line in enumerate(lines) if (found := re.match(f"({NAME}):", line))
    }
    return [
        [labels[name] for name in re.findall(f"label %({NAME})", line) if name in labels]
        + ([] if _TERMINATOR.match(line) or line == "}" else [index + 1])
        for index, line in enumerate(lines)
    ]


def source_lines(ir: str, location: str) -> list[str]:
    """The `file:line` of an instruction's location, then those of the calls it was inlined at."""

    def field(node: str, name: str) -> str:
        found = re.search(rf'^{node} = .*?\b{name}: ("[^"]*"|!?\d+)', ir, re.MULTILINE)
        return found[1].strip('"') if found else ""

    places = []
    node = location.removeprefix(", !dbg ")
    while node:
        if (line := field(node, "line")) not in ("", "0"):
            name = field(field(field(node, "scope"), "file"), "filename")
            raw = re.sub(rb"\\(\w\w)", lambda byte: bytes([int(byte[1], 16)]), name.encode())
            places.append(f"{raw.decode(errors='replace')}:{line}")
        node = field(node, "inlinedAt")
    return places
