"""A hart's registers, as GDB numbers and describes them."""

from collections.abc import Callable
from typing import NamedTuple

from memsys.state import LANES
from noc.native.structs import borrow
from shires.isa.syntax import X_NAMES
from shires.state import REGISTER_BYTES, REGISTERS, Hart

CPU, FPU, ET = "org.gnu.gdb.riscv.cpu", "org.gnu.gdb.riscv.fpu", "org.etdist.et"
_VECTOR_TYPES = (
    f'<vector id="floats" type="ieee_single" count="{LANES}"/>'
    f'<vector id="integers" type="int32" count="{LANES}"/>'
    '<union id="lanes"><field name="ps" type="floats"/><field name="pi" type="integers"/></union>'
)


class Register(NamedTuple):
    feature: str
    name: str
    nbytes: int
    type: str
    value: Callable[[Hart], int]

    def read(self, hart: Hart) -> bytes:
        return (self.value(hart) % (1 << 8 * self.nbytes)).to_bytes(self.nbytes, "little")


def _x(number: int) -> Register:
    type = {"ra": "code_ptr", "sp": "data_ptr"}.get(X_NAMES[number], "int")
    return Register(CPU, X_NAMES[number], 8, type, lambda hart: hart.x[number])


def _lanes(number: int) -> Callable[[Hart], int]:
    offset = number * REGISTER_BYTES
    return lambda hart: int.from_bytes(borrow(hart.f.pointer + offset, REGISTER_BYTES), "little")


def _mask(number: int) -> Register:
    return Register(ET, f"m{number}", 1, "uint8", lambda hart: hart.masks >> 8 * number)


GENERAL = [*map(_x, range(REGISTERS)), Register(CPU, "pc", 8, "code_ptr", lambda h: h.port.pc)]
ALL = [
    *GENERAL,
    *(Register(FPU, f"f{n}", 4, "ieee_single", _lanes(n)) for n in range(REGISTERS)),
    Register(FPU, "fflags", 4, "int", lambda hart: hart.fflags),
    Register(FPU, "frm", 4, "int", lambda hart: hart.frm),
    Register(FPU, "fcsr", 4, "int", lambda hart: hart.fflags | hart.frm << 5),
    *(Register(ET, f"v{n}", REGISTER_BYTES, "lanes", _lanes(n)) for n in range(REGISTERS)),
    *map(_mask, range(8)),
    Register(ET, "tensor_mask", 2, "uint16", lambda hart: hart.tensor_mask),
    Register(ET, "tensor_error", 2, "uint16", lambda hart: hart.tensor_error),
    Register(ET, "hartid", 2, "uint16", lambda hart: hart.id),
]


def description() -> str:
    """With no operating system, GDB leaves single steps to the target."""
    text = '<target version="1.0"><architecture>riscv:rv64</architecture><osabi>none</osabi>'
    for feature in CPU, FPU, ET:
        text += f'<feature name="{feature}">{_VECTOR_TYPES * (feature == ET)}'
        group = ' group="vector"' * (feature == ET)
        for each in (each for each in ALL if each.feature == feature):
            bits = 8 * each.nbytes
            text += f'<reg name="{each.name}" bitsize="{bits}" type="{each.type}"{group}/>'
        text += "</feature>"
    return text + "</target>"
