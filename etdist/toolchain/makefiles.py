"""Dependency files: Make rules that list what a compiler or a linker read."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path


def read_rule(makefile: Path) -> set[Path]:
    """The files named by the first rule of a dependency file from clang or lld."""
    rule = os.fsdecode(makefile.read_bytes()).replace("\\\n", " ").partition("\n")[0]
    names = re.findall(r"(?:\\[ #]|[^ ])+", rule.partition(": ")[2])
    return {_as_on_disk(Path(re.sub(r"\\([ #])", r"\1", n).replace("$$", "$"))) for n in names}


def write_rule(targets: Sequence[str], files: Sequence[Path], phony: Sequence[Path]) -> bytes:
    """An empty rule for each `phony` file lets Make go on after that file is deleted."""
    rule = " \\\n ".join([f"{' '.join(targets)}:", *map(quote, files)])
    return os.fsencode("\n".join([rule, *(f"{quote(file)}:" for file in phony)]) + "\n")


def quote(name: str | Path) -> str:
    return re.sub(r"(\\*)([ \t#])", r"\1\1\\\2", str(name)).replace("$", "$$")


def _as_on_disk(path: Path) -> Path:
    """LLVM writes the backslashes in a name as slashes. This finds the file that it meant."""
    if path.exists():
        return path
    for count in range(1, len(path.parts)):
        folder, rest = Path(*path.parts[: count - 1]), path.parts[count - 1 :]
        for end in range(2, len(rest) + 1):
            if (joined := folder / "\\".join(rest[:end])).exists():
                return _as_on_disk(joined.joinpath(*rest[end:]))
    return path
