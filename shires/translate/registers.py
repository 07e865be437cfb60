"""Guest registers while a block is translated.

Every block writes what it changed back to the hart, so a region can be left anywhere for free.
Promoted registers also live in locals, so that they are loaded only as the region is entered.
"""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from noc.native.structs import offset_of
from shires import state
from shires.ir.function import IrFunction
from shires.ir.types import i64, u64, vector
from shires.ir.values import Value

TYPES = {"x": i64, "f": vector, "masks": u64}


class Register(NamedTuple):
    file: str
    number: int = 0


class Registers:
    def __init__(self, code: IrFunction, promoted_files: Collection[str]) -> None:
        self._code, self._promoted_files = code, promoted_files
        self._locals: dict[Register, Value] = {}
        self.begin_block()

    def begin_block(self) -> None:
        self._values: dict[Register, Value] = {}
        self._changed: dict[Register, Value] = {}
        self.inputs: set[Register] = set()
        self.outputs: set[Register] = set()

    def read(self, register: Register) -> Value:
        if register not in self._values:
            if register not in self.outputs:
                self.inputs.add(register)
            is_promoted = register.file in self._promoted_files
            source = self._local(register) if is_promoted else self._in_hart(register)
            self._values[register] = source.load(TYPES[register.file])
        return self._values[register]

    def write(self, register: Register, value: Value) -> None:
        self._values[register] = self._changed[register] = value
        self.outputs.add(register)

    def write_back(self) -> None:
        for register, value in self._changed.items():
            self._in_hart(register).store(value)
            if register.file in self._promoted_files:
                self._local(register).store(value)
        self._changed = {}

    def lend_floats(self) -> None:
        """Store the float registers in the hart and forget them, for a routine to use there."""
        self.write_back()
        self._values = {key: value for key, value in self._values.items() if key.file != "f"}

    def load_locals(self, registers: Collection[Register]) -> None:
        for register in sorted(registers):
            if register.file in self._promoted_files:
                self._local(register).store(self._in_hart(register).load(TYPES[register.file]))

    def _local(self, register: Register) -> Value:
        if register not in self._locals:
            self._locals[register] = self._code.variable(TYPES[register.file])
        return self._locals[register]

    def _in_hart(self, register: Register) -> Value:
        offset = (
            offset_of(state.HartState, register.file)
            + register.number * TYPES[register.file].nbytes
        )
        return self._code.parameters[0].at(offset)
