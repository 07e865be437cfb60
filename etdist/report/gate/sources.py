"""Reads a kernel's source, for the comments that accept findings and for the text of its lines."""

import functools
import re
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from etdist.check.race import Race
from etdist.elf.frames import Frame

_LARGEST_SOURCE = 1 << 26
_LONGEST_CALL = 8  # lines
_ASSEMBLY = (".s", ".S")
_COMMENT_OR_STRING = re.compile(
    r"""//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n]){1,4}'""", re.DOTALL
)
_ACCEPT = re.compile(r"etdist:[ \t]*accept[ \t]+((?:[\w ,-]|\*(?!/))+)")


def is_kind(race: Race, pattern: str) -> bool:
    """Case does not matter, and a dash or an underscore will do for a space."""
    return fnmatchcase(race.kind.casefold(), " ".join(re.findall(r"[^\s_-]+", pattern.casefold())))


class _Acceptance(NamedTuple):
    kind: str
    lines: range


class _Source(NamedTuple):
    code: list[str]  # each line without its comments
    acceptances: list[_Acceptance]


def _without(text: str, *, keeps_strings: bool) -> list[str]:
    def blank(found: re.Match[str]) -> str:
        return found[0] if keeps_strings and found[0][0] != "/" else "\n" * found[0].count("\n")

    return _COMMENT_OR_STRING.sub(blank, text).split("\n")


def _statement(code: list[str], first: int, *, is_assembly: bool) -> range:
    """The numbers of the lines from this index to the end of a statement, block or function."""
    depth = 0
    for index in range(first, len(code)):
        line = code[index].strip()
        depth += line.count("{") + line.count("(") - line.count("}") - line.count(")")
        if depth <= 0 and (line[:1] not in "#" if is_assembly else line.endswith((";", "}"))):
            return range(first + 1, index + 2)
    return range(0)


@functools.lru_cache(maxsize=256)
def _parse(path: Path, _modified: int, _size: int) -> _Source:
    text = path.read_bytes().decode(errors="replace")
    code, acceptances = _without(text, keeps_strings=False), []
    for found in _ACCEPT.finditer(text):
        first = text.count("\n", 0, found.start())
        lines = _statement(code, first, is_assembly=path.suffix in _ASSEMBLY)
        acceptances += [_Acceptance(kind, lines) for kind in found[1].split(" - ")[0].split(",")]
    return _Source(_without(text, keeps_strings=True), acceptances)


def _source_of(frame: Frame) -> _Source:
    """It is empty unless the file is still where the kernel was built."""
    path = Path(frame.path)
    try:
        if path.is_file() and (status := path.stat()).st_size < _LARGEST_SOURCE:
            return _parse(path, status.st_mtime_ns, status.st_size)
    except (OSError, ValueError):
        pass
    return _Source([], [])


def text_of(frame: Frame) -> str:
    """The code on its line, with single spaces. It is empty if the source cannot be read.

    It runs on until the parentheses close, since the first line of an `asm` says nothing.
    """
    text = ""
    for line in _source_of(frame).code[frame.line - 1 : frame.line - 1 + _LONGEST_CALL]:
        text += f" {line}"
        if text.count("(") <= text.count(")"):
            break
    return " ".join(text.split())


def is_accepted_in_source(race: Race) -> bool:
    """Whether a comment covers any frame of either access."""
    return any(
        frame.line in lines and is_kind(race, kind)
        for site in race.sites
        for frame in site.stack
        for kind, lines in _source_of(frame).acceptances
    )
