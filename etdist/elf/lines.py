"""Source lines and inlined calls for addresses, from DWARF."""

from __future__ import annotations

import contextlib
import io
import posixpath
from bisect import bisect_right
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from elftools.dwarf.ranges import BaseAddressEntry
from elftools.elf.elffile import ELFFile

from etdist.elf.frames import Frame

_MOST_DEBUG_BYTES = 1 << 28
_INLINED = "DW_TAG_inlined_subroutine"
_MOST_REFERENCES = 4  # from an inlined call to the declaration with its name
_NO_PLACE = "", 0

Place = tuple[str, int]  # a path and a line


class _InlinedCall(NamedTuple):
    start: int
    end: int
    function: str
    caller: Place


class _Unit:
    """A compilation unit. Its inlined calls are read only when they are needed."""

    def __init__(self, dwarf: Any, unit: Any, program: Any) -> None:
        self._dwarf, self._unit, self._top = dwarf, unit, unit.get_top_DIE()
        self.states = [entry.state for entry in program.get_entries() if entry.state]
        is_from_zero = program["version"] >= 5
        root = _attribute(self._top, "comp_dir", b"")
        folders = [b""] * (not is_from_zero) + list(program["include_directory"])
        self.paths = {
            number: posixpath.normpath(
                posixpath.join(root, folders[file.dir_index], file.name).decode(errors="replace")
            )
            for number, file in enumerate(program["file_entry"], start=not is_from_zero)
        }

    @cached_property
    def calls(self) -> list[_InlinedCall]:
        """A call comes before those that were inlined into it."""
        calls = []
        with contextlib.suppress(Exception):
            for entry in self._unit.iter_DIEs():
                if entry.tag == _INLINED:
                    path = self.paths.get(_attribute(entry, "call_file", -1), "")
                    caller, name = (path, int(_attribute(entry, "call_line", 0))), _name_of(entry)
                    calls += [_InlinedCall(*span, name, caller) for span in self._spans(entry)]
        return calls

    def _spans(self, entry: Any) -> Iterator[tuple[int, int]]:
        if high := entry.attributes.get("DW_AT_high_pc"):
            low = _attribute(entry, "low_pc", 0)
            yield low, high.value + (0 if high.form.startswith("DW_FORM_addr") else low)
        elif ranges := entry.attributes.get("DW_AT_ranges"):
            base = _attribute(self._top, "low_pc", 0)
            for each in self._dwarf.range_lists().get_range_list_at_offset(
                ranges.value, self._unit
            ):
                if isinstance(each, BaseAddressEntry):
                    base = each.base_address
                else:
                    start = 0 if each.is_absolute else base
                    yield start + each.begin_offset, start + each.end_offset


class _LineSequence(NamedTuple):
    """The source lines of adjacent code. Each lasts until the next address in the list."""

    unit: _Unit
    addresses: list[int]
    places: list[Place]


class Lines:
    def __init__(self, data: bytes) -> None:
        runs = []
        # Damaged DWARF makes pyelftools raise anything. The lines before the damage still serve.
        with contextlib.suppress(Exception):
            for unit in _units(data):
                runs += list(_runs(unit))
        # The linker leaves the lines of code that it dropped at address 0.
        placed = [run for run in runs if run.addresses[0]]
        is_ambiguous = len(runs) - len(placed) > 1
        self._runs = sorted(placed if is_ambiguous else runs, key=_start)

    def frames_at(self, address: int, symbol: Frame) -> list[Frame]:
        """The innermost first. `symbol` is what the symbol table says of the address."""
        index = bisect_right(self._runs, address, key=_start) - 1
        if index < 0 or address >= self._runs[index].addresses[-1]:
            return [symbol]
        run = self._runs[index]
        calls = [call for call in run.unit.calls if call.start <= address < call.end]
        functions = [symbol.function, *(call.function for call in calls)]
        places = [call.caller for call in calls]
        places.append(run.places[bisect_right(run.addresses, address) - 1])
        frames = [Frame(name, *place) for name, place in zip(functions, places, strict=True)]
        return [frame for frame in reversed(frames) if frame.line] or [symbol]


def _start(run: _LineSequence) -> int:
    return run.addresses[0]


def read_dwarf(file: Any) -> Any:
    """Open an ELF's DWARF. Raises ValueError if it would unpack to more than any kernel needs."""
    claimed = sum(section.data_size for section in file.iter_sections() if "debug" in section.name)
    if claimed > _MOST_DEBUG_BYTES:
        raise ValueError("too much debug information")
    return file.get_dwarf_info(relocate_dwarf_sections=False, follow_links=False)


def _attribute(entry: Any, name: str, default: Any) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}")
    return attribute.value if attribute else default


def _name_of(entry: Any) -> str:
    for _ in range(_MOST_REFERENCES):
        if name := _attribute(entry, "name", b""):
            return str(name.decode(errors="replace"))
        for link in entry.attributes.keys() & {"DW_AT_abstract_origin", "DW_AT_specification"}:
            entry = entry.get_DIE_from_attribute(link)
    return ""


def _units(data: bytes) -> Iterator[_Unit]:
    dwarf = read_dwarf(ELFFile(io.BytesIO(data)))
    for unit in dwarf.iter_CUs():
        if program := dwarf.line_program_for_CU(unit):
            yield _Unit(dwarf, unit, program)


def _runs(unit: _Unit) -> Iterator[_LineSequence]:
    run = _LineSequence(unit, [], [])
    for state in unit.states:
        run.addresses.append(state.address)
        run.places.append((unit.paths[state.file], state.line) if state.line else _NO_PLACE)
        if state.end_sequence:
            yield run
            run = _LineSequence(unit, [], [])
