"""The folder in which others' build files look for the vendor's compiler and CMake packages."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from etdist.errors import InputError
from etdist.host.files import make_folder, replacing
from etdist.toolchain.locations import SDK, ZIG

_TOOL = "bin/riscv64-unknown-elf-{}"
_ERBIUM = Path("gp-sdk/device/sdk/lib/erbium-soc1sim")
_MARK = "`etdist sdk` wrote this file, and replaces it as long as this line is here."
# Findings name source lines, which change no code, so a build's -g0 is left out.
_KEEP_LINES = 'for word; do shift; [ "$word" = -g0 ] || set -- "$@" "$word"; done\n'


def write_prefix(folder: Path) -> list[Path]:
    """Write the prefix. Returns the files that were left alone, because they are someone else's."""
    make_folder(folder)
    files = {folder / name: text for name, text in _files()}
    foreign = [path for path in files if _is_foreign(path)]
    if (compiler := folder / _TOOL.format("gcc")) in foreign:
        raise InputError(f"{compiler} is another compiler; name another folder")
    for path in files.keys() - foreign:
        make_folder(path.parent)
        with replacing(path) as file:
            file.write(files[path].encode(errors="surrogateescape"))
        if path.parent == compiler.parent:
            mode = path.stat().st_mode
            path.chmod(mode | (mode & 0o444) >> 2)  # whoever may read it may run it
    return foreign


def _files() -> Iterator[tuple[str | Path, str]]:
    # Without -P, a folder named like one of our packages in the build's folder would hide it.
    python = [sys.executable, "-P", "-m"]
    for name in ("gcc", "g++"):
        yield _TOOL.format(name), _script([*python, "etdist", "cc"], _KEEP_LINES)
    yield _TOOL.format("as"), _script([*python, "etdist", "cc", "-c", "-x", "assembler"])
    for name in ("strip", "objdump", "objcopy", "addr2line"):
        yield _TOOL.format(name), _script([*python, "etdist.cli.binutils", name])
    for name in ("ar", "gcc-ar", "ranlib", "gcc-ranlib"):
        yield _TOOL.format(name), _script([str(ZIG), name.removeprefix("gcc-")])
    yield _TOOL.format("ld"), _script([str(ZIG), "ld.lld"])
    for name in ("nm", "size", "readelf"):  # the host's own read any ELF
        yield _TOOL.format(name), _script([name])

    for path in sorted((SDK / "prefix").rglob("*.cmake")):
        yield path.relative_to(SDK / "prefix"), f"# {_MARK}\n{path.read_text('utf-8')}"
    yield _ERBIUM / "erbium.ld", f"/* {_MARK} */\n{(SDK / 'erbium.ld').read_text('utf-8')}"
    # Builds name this source. The SDK's library holds the table of heaps that it would define.
    yield _ERBIUM / "layout.c", f"/* {_MARK} */\n#include <erbium/isa/layout.h>\n"


def _script(command: list[str], preparation: str = "") -> str:
    return f'#!/bin/sh\n# {_MARK}\n{preparation}exec {shlex.join(command)} "$@"\n'


def _is_foreign(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return path.is_symlink() or path.exists()
    with path.open("rb") as file:
        return _MARK.encode() not in file.read(256)
