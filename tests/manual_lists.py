"""The lists at the end of docs/kernels.md. `python -m tests.manual_lists` writes them again."""

import inspect
import re
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from etdist.toolchain.compiler import preprocess
from etdist.toolchain.locations import SDK
from etdist.toolchain.options import parse_flags
from shires.isa import INSTRUCTIONS
from shires.isa.syntax import CSR_NAMES

PAGE = Path(__file__).parents[1] / "docs/kernels.md"
INCLUDE = SDK / "include"
# Erbium's headers give the same names other parameters, so each family is read by itself.
FAMILIES = {
    "sdk.c": ["platform.h", "etsoc/**/*.h", "trace/*.h"],
    "gp-sdk.cpp": ["entryPoint.h", "CommonCode.h", "sync.h", "profiling.h"],
    "erbium.c": ["erbium/isa/*.h"],
}
GROUPS = {
    "integer": "Integers",
    "compressed": "Compressed instructions",
    "floating": "Floats",
    "packed": "Packed integers, lanes and masks",
    "memory": "Vector accesses and atomics",
    "system": "Fences, system calls and CSRs",
    "traps": "Instructions that trap",
}
FUNCTION = re.compile(r"(?:static inline|extern)\b[^;{}()]*?(\w+)\s*\(([^;{}]*)\)\s*[;{]")
MACRO = re.compile(r"^#define (\w+)(?:\((.*?)\)| ETDIST_(?:STATEMENT|WAIT)\()", re.MULTILINE)
COMMENT = re.compile(r"^/\*(.*?)\*/", re.DOTALL | re.MULTILINE)
ATTRIBUTE = re.compile(r"__attribute__\(\(.*?\)\)+")


class Call(NamedTuple):
    line: int
    name: str
    parameters: str  # with their brackets, if it has any


def instructions():
    groups = defaultdict(lambda: defaultdict(list))
    for each in INSTRUCTIONS.values():
        only_traps = each.meaning.__qualname__.startswith("traps.")
        group = "traps" if only_traps else Path(inspect.getfile(each.meaning)).stem
        groups[GROUPS[group]][each.operands].append(each)
    for title in GROUPS.values():
        yield f"### {title}\n\n| Operands | RISC-V | ET's own |\n|---|---|---|"
        for operands, members in groups[title].items():
            standard = code(each.mnemonic for each in members if each.standard)
            own = code(each.mnemonic for each in members if not each.standard)
            yield f"| {code([', '.join(operands)] if operands else [])} | {standard} | {own} |"
        yield ""
    yield f"The CSRs are {code(CSR_NAMES.values())}."


def calls():
    for source, patterns in FAMILIES.items():
        headers = [path for pattern in patterns for path in sorted(INCLUDE.glob(pattern))]
        found = declared_calls(source, headers)
        for header in filter(found.get, headers):
            yield f"### {header.relative_to(INCLUDE)}\n"
            yield from describe(header.read_text(), sorted(found[header]))
            yield ""


def declared_calls(source, headers):
    """The preprocessor's output is read, because macros define most of the functions."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / source
        path.write_text("".join(f"#include <{each.relative_to(INCLUDE)}>\n" for each in headers))
        text, _ = preprocess(path, parse_flags(["-dD"]))
    found = defaultdict(list)
    _, *parts = re.split(r'^# (\d+) "(.*)".*\n', text, flags=re.MULTILINE)
    for first, file, part in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if Path(file) not in headers:
            continue
        statements = ATTRIBUTE.sub("", re.sub(r"^#.*", "", part, flags=re.MULTILINE))
        for match in (*FUNCTION.finditer(statements), *MACRO.finditer(part)):
            line = int(first) + match.string.count("\n", 0, match.start())
            if not match[1].lower().startswith("etdist_"):
                found[Path(file)].append(Call(line, match[1], parameter_names(match[2])))
    return found


def parameter_names(parameters):
    if parameters is None:
        return ""
    names = [
        re.search(r"\w*(\.\.\.)?\s*$", each.split("=")[0])[0] for each in parameters.split(",")
    ]
    return f"({', '.join(name.strip() for name in names if name != 'void')})"


def describe(text, calls):
    """The header's opening comment, the calls that have no comment, then one item for each."""
    yield as_prose(COMMENT.match(text)[1].split("\n *\n")[0]) + "\n"
    by_comment = defaultdict(list, {"": []})
    for call in calls:
        before = "".join(text.splitlines(keepends=True)[: call.line - 1])
        opened = re.findall(r"^namespace (\w+) {", before.split("} // namespace")[-1], re.MULTILINE)
        comments = COMMENT.findall(before.split("\n\n")[-1])  # one covers its paragraph
        if opened in ([], ["hart"]):
            words = as_prose(comments[-1]) if comments else ""
            by_comment[words].append(call._replace(name="::".join([*opened, call.name])))
    for words, members in by_comment.items():
        if members:
            yield f"- {code(with_sizes_joined(members))}{words and ': '}{words}"


def as_prose(comment):
    return comment.replace("\n *", "").strip()


def with_sizes_joined(calls):
    """ioread8 and ioread16 become ioread{8,16}."""
    sizes = defaultdict(set)
    for call in calls:
        stem, size = re.fullmatch(r"(.*?)(8|16|32|64|)", call.name).groups()
        sizes[stem, call.parameters].add(size)
    for (stem, parameters), found in sizes.items():
        joined = ",".join(sorted(found, key=lambda size: int(size or 0)))
        yield f"{stem}{{{joined}}}{parameters}" if len(found) > 1 else stem + joined + parameters


def code(words):
    return ", ".join(f"`{word}`" for word in words)


def current_page():
    text = PAGE.read_text()
    for name, lines in {"instructions": instructions(), "calls": calls()}.items():
        start, end = f"<!-- Generated: {name} -->\n", f"<!-- End of {name} -->\n"
        listed = "\n".join(lines).strip()
        text = f"{text[: text.index(start)]}{start}\n{listed}\n\n{text[text.index(end) :]}"
    return text


if __name__ == "__main__":
    PAGE.write_text(current_page())
