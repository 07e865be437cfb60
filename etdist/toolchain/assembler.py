"""Assembles text with ET instructions and CSR names, which clang's assembler does not know."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from etdist.errors import InputError
from etdist.toolchain import tools
from etdist.toolchain.encoder import REWRITTEN_MNEMONICS, BadOperands, rewrite
from etdist.toolchain.line_info import ORIGIN, source_line
from etdist.toolchain.options import Options
from etdist.toolchain.soft_float import flag_keeping_request
from etdist.toolchain.statements import Statement, split_statements

_DIAGNOSTIC = re.compile(r"^<stdin>:(\d+):\d+: (?=error|note|warning)", re.MULTILINE)
_SUBSTITUTING = (".macro", ".irp", ".irpc", ".include")
_HELD = "etdist "


def assemble(text: str, source: Path, options: Options) -> tuple[bytes, set[Path]]:
    """The object file, and the files that `.include` and `.incbin` may have read."""
    folders = [source.parent, *options.include_folders]
    clang = _assembler_command(options, folders)
    statements = list(split_statements(text))
    included = _included_files(statements, [Path(), *folders])
    if any(statement.name in _SUBSTITUTING for statement in statements):
        statements = _expand_macros(statements, source, clang)

    lines = flag_keeping_request(statements)
    for statement in statements:
        try:
            lines += _lower(statement)
        except BadOperands as error:
            place = source_line(lines, len(lines)) or source
            raise InputError(f"{place}: error: {error}\n{statement}") from None
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        output = Path(scratch) / "object.o"
        _run(lines, source, *clang, "-filetype", "obj", "-o", str(output))
        return output.read_bytes(), included


def _assembler_command(options: Options, folders: list[Path]) -> list[str]:
    features = [*options.architecture.removeprefix("rv64i"), "zifencei"]
    if "-mno-relax" not in options.compiler:
        features.append("relax")
    return [
        *("clang", "-cc1as", "-triple", "riscv64-unknown-elf", "-target-abi", "lp64f"),
        *("-mrelocation-model", "static", "-dwarf-version=5", "-"),
        *(part for feature in features for part in ("-target-feature", f"+{feature}")),
        *(f"-I{folder}" for folder in folders),
    ]


def _lower(statement: Statement) -> list[str]:
    # Attributes would become a segment, which the vendor's tools reject. The linker cannot
    # relocate the frame tables of a function that is over 64 KB long and lies above 4 GB.
    if statement.name.startswith((".attribute", ".cfi_")):
        return [statement.labels]
    if statement.mnemonic in REWRITTEN_MNEMONICS:
        return [statement.labels, *rewrite(statement)]
    return [_plain(statement)]


def _plain(statement: Statement) -> str:
    return f"# {statement}" if statement.name == ORIGIN else str(statement)


def _expand_macros(statements: list[Statement], source: Path, clang: list[str]) -> list[Statement]:
    """Let the assembler itself expand macros, with ET instructions held aside in strings."""
    own_macros = {s.arguments.replace(",", " ").split()[0] for s in statements if _defines_macro(s)}
    names = {
        spelling
        for mnemonic in REWRITTEN_MNEMONICS
        for spelling in (mnemonic, f"aif.{mnemonic}", mnemonic.upper())
    }
    holders = [
        f'.macro {name} operands:vararg\n.ident "{_HELD}{name} \\operands"\n.endm'
        for name in sorted(names - own_macros)
    ]
    lines = [*"\n".join(holders).split("\n"), *map(_plain, statements)]
    # This mode of the assembler prints its input with every macro expanded.
    expanded = _run(lines, source, *clang, "-filetype", "asm", "-o", "-")
    return list(split_statements(re.sub(rf'\.ident\s+"{_HELD}(.*)"', r"\1", expanded)))


def _defines_macro(statement: Statement) -> bool:
    return statement.name == ".macro" and bool(statement.arguments)


def _included_files(statements: list[Statement], folders: list[Path]) -> set[Path]:
    files: set[Path] = set()
    unread = [statements]
    while unread:
        for statement in unread.pop():
            if statement.name in (".include", ".incbin") and statement.operands:
                paths = {folder / statement.operands[0].strip('"') for folder in folders} - files
                files |= paths
                if statement.name == ".include":
                    texts = (tools.decode(path.read_bytes()) for path in paths if path.is_file())
                    unread += (list(split_statements(text)) for text in texts)
    return files


def _run(lines: list[str], source: Path, *command: str) -> str:
    def relocate(found: re.Match[str]) -> str:
        return f"{source_line(lines, int(found[1]) - 1) or source}: "

    try:
        return tools.run(*command, stdin="\n".join(lines) + "\n")
    except InputError as error:
        raise InputError(_DIAGNOSTIC.sub(relocate, str(error))) from None
