"""Moves a kernel away from its link address, as the vendor's loader does."""

from __future__ import annotations

import struct

import numpy as np
from numpy.typing import NDArray

from etdist.errors import InputError

_R_RISCV_32, _R_RISCV_64, _R_RISCV_RELATIVE, _R_RISCV_GOT_HI20, _R_RISCV_HI20 = 1, 2, 3, 20, 26
_SHN_LORESERVE = 0xFF00
_WORD = struct.Struct("<Q")


class Relocations:
    def __init__(self, table: NDArray[np.void], start: int, size: int) -> None:
        self._table = table
        self._start = start
        pointers = table[table["kind"] == _R_RISCV_64]["address"].tolist()
        relative = table[table["kind"] == _R_RISCV_RELATIVE][["address", "addend"]].tolist()
        # Where each pointer is, and its link value if the file does not hold that in place.
        self._pointers: dict[int, int | None] = dict.fromkeys(pointers) | dict(relative)
        for address in self._pointers:
            if not start <= address <= start + size - _WORD.size:
                raise InputError(f"is damaged: it relocates {address:#x}, outside its segments")

    def __len__(self) -> int:
        return len(self._table)

    def apply(self, image: bytearray, start: int) -> None:
        for address, value in self._pointers.items():
            offset = address - self._start
            linked = _WORD.unpack_from(image, offset)[0] if value is None else value
            _WORD.pack_into(image, offset, (linked + start - self._start) % 2**64)

    def leave_addresses_behind(self, symbols: NDArray[np.void]) -> bool:
        """Whether the kernel holds a link address in a form that `apply` cannot move."""
        kinds = [_R_RISCV_32, _R_RISCV_HI20]
        if _R_RISCV_RELATIVE not in self._table["kind"]:
            kinds.append(_R_RISCV_GOT_HI20)
        targets = self._table["symbol"][np.isin(self._table["kind"], kinds)]
        sections = symbols["section"][targets[targets < len(symbols)]]
        return bool(((sections > 0) & (sections < _SHN_LORESERVE)).any())
