"""All that an instruction's meaning may do with its hart. The translator turns it into code."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol

from memsys.access import Atomic, Cause, Scope
from shires.fpu.unit import Fpu
from shires.ir.types import Type
from shires.ir.values import Value


class RegisterFile(Protocol):
    def __getitem__(self, number: int) -> Value: ...

    def __setitem__(self, number: int, value: Value | int) -> None: ...


class MaskFile(Protocol):
    all: Value  # the eight masks as one word

    def __getitem__(self, number: int) -> Value: ...

    def __setitem__(self, number: int, lanes: Value) -> None: ...

    def merge(self, number: int, lanes: Value) -> None:
        """Write only the lanes that m0 enables."""


class CsrFile(Protocol):
    def read(self, csr: int) -> Value: ...

    def exchange(self, csr: int, update: Callable[[Value], Value]) -> Value:
        """Write what `update` makes of the old value, and return what rd gets."""


class Memory(Protocol):
    """Accesses with `offsets` have an address for each lane that m0 enables."""

    def load(self, type: Type, rs1: int, imm: int, mask: Value | None = None) -> Value: ...

    def store(self, value: Value, rs1: int, imm: int, mask: Value | None = None) -> None: ...

    def gather(self, scope: Scope, size: int, base: Value, offsets: Value) -> Value: ...

    def scatter(
        self, scope: Scope, size: int, base: Value, offsets: Value, data: Value
    ) -> None: ...

    def load_past_l1(self, scope: Scope, address: Value) -> Value: ...

    def store_past_l1(self, scope: Scope, address: Value, value: Value) -> None: ...

    def atomic(
        self,
        scope: Scope,
        operation: Atomic,
        size: int,
        address: Value,
        operand: Value,
        expected: Value,
        rd: int,
    ) -> Value: ...

    def packed_atomic(
        self, scope: Scope, operation: Atomic, base: Value, offsets: Value, data: Value
    ) -> Value: ...

    def fence(self) -> None: ...


class Hart(Protocol):
    pc: int
    next_pc: int
    x: RegisterFile
    f: RegisterFile  # a write sets all eight lanes
    packed: RegisterFile  # the same registers, where a write sets the lanes that m0 enables
    scalar: RegisterFile  # the same again, where a write sets lane 0 and clears the others
    m: MaskFile
    csrs: CsrFile
    memory: Memory

    def constant(self, type: Type, number: int) -> Value: ...

    def fpu(self, rm: int = ..., *, scalar: bool = False) -> AbstractContextManager[Fpu]:
        """Lend the float unit. The flags that it raises go to fflags afterwards."""

    def jump(self, target: Value | int, *, is_call: bool) -> None: ...

    def branch(self, condition: Value, target: int) -> None: ...

    def trap(self, cause: Cause) -> None: ...

    def syscall(self, *arguments: Value) -> Value: ...
