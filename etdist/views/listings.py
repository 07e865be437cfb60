"""A kernel's source and assembly, with what each line has cost."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from etdist.host.suffixes import HEADER_LANGUAGES, SOURCE_SUFFIXES
from etdist.views.costs import Instruction
from etdist.views.profiles import HotLine, sum_up
from shires.isa import size_of
from shires.isa.syntax import disassemble

CONTEXT = 3  # lines of source round each that ran
MOST_INSTRUCTIONS, MOST_FILES, LONGEST_LINE = 1000, 12, 200
MOST_SOURCE_BYTES = 1 << 22


class Row(NamedTuple):
    label: str  # a line's number, or an address
    text: str
    cost: HotLine | None
    follows_gap: bool


def source_files(instructions: list[Instruction]) -> dict[str, list[Row]]:
    """Return the user's files that can still be read, the costliest first."""
    files = defaultdict[str, dict[int, list[Instruction]]](lambda: defaultdict(list))
    for each in sorted(instructions, key=_weight, reverse=True):
        if (frame := each.stack.own[0]).line:
            files[frame.path][frame.line].append(each)
    listed = {path: list(_source_rows(path, files[path])) for path in list(files)[:MOST_FILES]}
    return {path: rows for path, rows in listed.items() if rows}


def assembly(instructions: list[Instruction]) -> Iterator[Row]:
    """List the costliest instructions, in the order of their addresses."""
    kept, next_pc = sorted(instructions, key=_weight)[-MOST_INSTRUCTIONS:], None
    for each in sorted(kept, key=lambda each: each.pc):
        cost = sum_up(each.stack.location, [each], None)
        follows_gap = next_pc not in (None, each.pc)
        yield Row(f"{each.pc:x}", disassemble(each.bits, each.pc), cost, follows_gap)
        next_pc = each.pc + size_of(each.bits)


def _weight(each: Instruction) -> tuple[int, int]:
    return each.path.total(), each.cycles.total()


def _source_rows(path: str, costs: dict[int, list[Instruction]]) -> Iterator[Row]:
    lines = _read_source(Path(path))
    near = {number + offset for number in costs for offset in range(-CONTEXT, CONTEXT + 1)}
    shown = [number for number in sorted(near) if 0 < number <= len(lines)]
    for number in shown:
        cost = sum_up("", costs[number], None) if number in costs else None
        follows_gap = number != shown[0] and number - 1 not in near
        yield Row(str(number), lines[number - 1][:LONGEST_LINE], cost, follows_gap)


def _read_source(path: Path) -> list[str]:
    """The path comes from the kernel's file, which may be anybody's. So only sources are read."""
    try:
        if path.suffix in (*SOURCE_SUFFIXES, *HEADER_LANGUAGES, ".inc", ".inl") and path.is_file():
            with path.open(encoding="utf-8", errors="replace") as file:
                return file.read(MOST_SOURCE_BYTES).removesuffix("\n").split("\n")
    except (OSError, ValueError):
        pass
    return []
