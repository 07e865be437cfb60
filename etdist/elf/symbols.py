"""Names for addresses, and addresses for names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from multi_demangle import DemangleOptions, demangle_symbol
from numpy.typing import NDArray

from etdist.elf.tables import Section

_LONGEST_NAME = 2048
_STT_FUNC = 2  # higher types name sections, files and thread-local offsets
_ASSEMBLER_LABELS = (".L", "$")
_MANGLED = ("_Z", "_R")  # C++ or Rust's older scheme, and Rust's newer one


class Symbol(NamedTuple):
    name: str
    address: int
    size: int
    section: int
    is_global: bool


def functions_in(table: NDArray[np.void]) -> list[tuple[int, int]]:
    """The address and size of each function in a symbol table."""
    functions = table[(table["info"] & 15 == _STT_FUNC) & (table["size"] > 0)]
    return list(functions[["address", "size"]].tolist())


def plain_name(symbol: str) -> str:
    """A name as its source has it: with no parameters, Rust hash or suffix like `.isra.0`."""
    # The demangler also knows old schemes that would claim C names such as `a__Fi`.
    if symbol.startswith(_MANGLED):
        name: str = demangle_symbol(symbol, DemangleOptions.name_only())
        return name.replace("(anonymous namespace)::", "")
    return symbol.partition(".")[0] or symbol


class Symbols:
    def __init__(self, table: NDArray[np.void], names: bytes, sections: Sequence[Section]) -> None:
        defined = table[(table["section"] != 0) & (table["info"] & 15 <= _STT_FUNC)]
        self._sections = sections
        self._symbols = []
        for name_at, info, _, section, address, size in defined.tolist():
            raw_name = names[name_at : name_at + _LONGEST_NAME].partition(b"\0")[0]
            name = raw_name.decode(errors="replace")
            if name and not name.startswith(_ASSEMBLER_LABELS):
                self._symbols.append(Symbol(name, address, size, section, info >> 4 != 0))
        # The table lists local symbols first, so a global one wins a shared name.
        self.addresses = {symbol.name: symbol.address for symbol in self._symbols}

    def at(self, address: int) -> tuple[str, int] | None:
        """The function or object that holds `address`, else the label before it."""
        found = max(
            (symbol for symbol in self._symbols if self._covers(symbol, address)),
            key=lambda symbol: (symbol.size > 0, symbol.address, symbol.is_global),
            default=None,
        )
        return (plain_name(found.name), address - found.address) if found else None

    def _covers(self, symbol: Symbol, address: int) -> bool:
        if symbol.section >= len(self._sections) or not self._sections[symbol.section].is_loaded:
            return False
        section = self._sections[symbol.section]
        end = symbol.address + symbol.size if symbol.size else section.address + section.size
        return section.address <= symbol.address <= address < end
