"""The types of guest values. A type knows its width, sign and lane count."""

from __future__ import annotations

import struct
from typing import NamedTuple


class Type(NamedTuple):
    kind: str  # "i" signed, "u" unsigned, "f" float, "p" host pointer
    bits: int
    lanes: int = 1

    def times(self, lanes: int) -> Type:
        return Type(self.kind, self.bits, lanes)

    @property
    def nbytes(self) -> int:
        return self.bits * self.lanes // 8

    @property
    def element(self) -> str:
        if self.kind == "f":
            return "float" if self.bits == 32 else "double"
        return "ptr" if self.kind == "p" else f"i{self.bits}"

    @property
    def suffix(self) -> str:
        """This is how an overloaded LLVM intrinsic spells the type."""
        element = f"{'f' if self.kind == 'f' else 'i'}{self.bits}"
        return element if self.lanes == 1 else f"v{self.lanes}{element}"

    def literal(self, number: float) -> str:
        if self.kind == "f":
            text = "0x" + struct.pack(">d", number).hex()
        else:
            text = str(int(number) & (1 << self.bits) - 1)
        return text if self.lanes == 1 else f"splat ({self.element} {text})"

    def __str__(self) -> str:
        return self.element if self.lanes == 1 else f"<{self.lanes} x {self.element}>"


bit = Type("u", 1)
i8, i16, i32, i64 = (Type("i", bits) for bits in (8, 16, 32, 64))
u8, u16, u32, u64, u128 = (Type("u", bits) for bits in (8, 16, 32, 64, 128))
f32, f64 = Type("f", 32), Type("f", 64)
pointer = Type("p", 64)

LANES = 8
vector = u32.times(LANES)
lane_mask = bit.times(LANES)
