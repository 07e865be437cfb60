"""A hart's registers, as GDB numbers and describes them."""

from collections.abc import Callable
from typing import NamedTuple

from memsys.state import LANES
from noc.native.structs import borrow
from shires.isa.syntax import X_NAMES
from shires.state import REGISTER_BYTES, REGISTERS, HartState

CPU, FPU, ET = "org.gnu.gdb.riscv.cpu", "org.gnu.gdb.riscv.fpu", "org.etdist.et"
_VECTOR_TYPES = (
    f'<vector id="floats" type="ieee_single" count="{LANES}"/>'
    f'<vector id="integers" type="int32" count="{LANES}"/>'
    '<union id="lanes"><field name="ps" type="floats"/><field name="pi" type="integers"/></union>'
)


class GdbRegister(NamedTuple):
    feature: str
    name: str
    nbytes: int
    type: str
    value: Callable[[HartState], int]

    def read(self, hart: HartState) -> bytes:
        return (self.value(hart) % (1 << 8 * self.nbytes)).to_bytes(self.nbytes, "little")


def _x(number: int) -> GdbRegister:
    type = {"ra": "code_ptr", "sp": "data_ptr"}.get(X_NAMES[number], "int")
    return GdbRegister(CPU, X_NAMES[number], 8, type, lambda hart: hart.x[number])


def _lanes(number: int) -> Callable[[HartState], int]:
    offset = number * REGISTER_BYTES
    return lambda hart: int.from_bytes(borrow(hart.f.pointer + offset, REGISTER_BYTES), "little")


def _mask(number: int) -> GdbRegister:
    return GdbRegister(ET, f"m{number}", 1, "uint8", lambda hart: hart.masks >> 8 * number)


GENERAL = [*map(_x, range(REGISTERS)), GdbRegister(CPU, "pc", 8, "code_ptr", lambda h: h.port.pc)]
ALL = [
    *GENERAL,
    *(GdbRegister(FPU, f"f{n}", 4, "ieee_single", _lanes(n)) for n in range(REGISTERS)),
    GdbRegister(FPU, "fflags", 4, "int", lambda hart: hart.fflags),
    GdbRegister(FPU, "frm", 4, "int", lambda hart: hart.frm),
    GdbRegister(FPU, "fcsr", 4, "int", lambda hart: hart.fflags | hart.frm << 5),
    *(GdbRegister(ET, f"v{n}", REGISTER_BYTES, "lanes", _lanes(n)) for n in range(REGISTERS)),
    *map(_mask, range(8)),
    GdbRegister(ET, "tensor_mask", 2, "uint16", lambda hart: hart.tensor_mask),
    GdbRegister(ET, "tensor_error", 2, "uint16", lambda hart: hart.tensor_error),
    GdbRegister(ET, "hartid", 2, "uint16", lambda hart: hart.id),
]


def description() -> str:
    """Return the target's XML. It names no operating system, so GDB leaves single steps to us."""
    text = '<target version="1.0"><architecture>riscv:rv64</architecture><osabi>none</osabi>'
    for feature in CPU, FPU, ET:
        text += f'<feature name="{feature}">{_VECTOR_TYPES * (feature == ET)}'
        group = ' group="vector"' * (feature == ET)
        for each in (each for each in ALL if each.feature == feature):
            bits = 8 * each.nbytes
            text += f'<reg name="{each.name}" bitsize="{bits}" type="{each.type}"{group}/>'
        text += "</feature>"
    return text + "</target>"
