"""Source lines for addresses, from DWARF."""

from __future__ import annotations

import contextlib
import io
from bisect import bisect_right
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile

_MOST_DEBUG_BYTES = 1 << 28


class _LineSequence(NamedTuple):
    """The source lines of adjacent code. Each lasts until the next address in the list."""

    addresses: list[int]
    places: list[str | None]


class Lines:
    def __init__(self, data: bytes) -> None:
        runs = []
        # Damaged DWARF makes pyelftools raise anything. The lines before the damage still serve.
        with contextlib.suppress(Exception):
            for program in _line_programs(data):
                runs += list(_runs(program))
        # The linker leaves the lines of code that it dropped at address 0.
        placed = [run for run in runs if run.addresses[0]]
        is_ambiguous = len(runs) - len(placed) > 1
        self._runs = sorted(placed if is_ambiguous else runs, key=_start)

    def at(self, address: int) -> str | None:
        """The file and line of an address, such as "reduce.c:41"."""
        index = bisect_right(self._runs, address, key=_start) - 1
        if index < 0:
            return None
        run = self._runs[index]
        return run.places[bisect_right(run.addresses, address) - 1]


def _start(run: _LineSequence) -> int:
    return run.addresses[0]


def read_dwarf(file: Any) -> Any:
    """Open an ELF's DWARF. Raises ValueError if it would unpack to more than any kernel needs."""
    claimed = sum(section.data_size for section in file.iter_sections() if "debug" in section.name)
    if claimed > _MOST_DEBUG_BYTES:
        raise ValueError("too much debug information")
    return file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)


def _line_programs(data: bytes) -> Iterator[Any]:
    dwarf = read_dwarf(ELFFile(io.BytesIO(data)))
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            yield program


def _runs(program: Any) -> Iterator[_LineSequence]:
    states = [entry.state for entry in program.get_entries() if entry.state]
    # A Windows path splits at either kind of slash.
    names = [PureWindowsPath(f.name.decode(errors="replace")).name for f in program["file_entry"]]
    files = dict(enumerate(names, start=0 if program["version"] >= 5 else 1))
    run = _LineSequence([], [])
    for state in states:
        has_place = state.line and not state.end_sequence
        run.addresses.append(state.address)
        run.places.append(f"{files[state.file]}:{state.line}" if has_place else None)
        if state.end_sequence:
            yield run
            run = _LineSequence([], [])
