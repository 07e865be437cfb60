"""Values: operators on them append LLVM instructions, and the type picks the opcode.

No instruction carries `nsw` or a fast-math flag, because guests are bit-exact.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from shires.ir import types
from shires.ir.types import Type

if TYPE_CHECKING:
    from shires.ir.function import IrFunction

FLOAT_PREDICATES = {"eq": "oeq", "ne": "une", "lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge"}


class Value:
    __slots__ = ("code", "name", "type")

    def __init__(self, code: IrFunction, type: Type, name: str) -> None:
        self.code, self.type, self.name = code, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def __bool__(self) -> NoReturn:
        raise TypeError("a guest value has no truth while translating: use where()")

    def like(self, other: Value | float) -> Value:
        """Return `other` as a value that can be an operand beside this one."""
        if not isinstance(other, Value):
            return self.code.constant(self.type, other)
        if other.type.lanes == 1 < self.type.lanes:
            other = other.splat(self.type.lanes)
        if other.type[1:] != self.type[1:]:
            raise TypeError(f"mixed operands: {self.type} and {other.type}")
        return other

    def _binary(self, opcode: str, other: Value | float) -> Value:
        return self.code.emit(self.type, f"{opcode} {self}, {self.like(other).name}")

    def _arithmetic(self, opcode: str, other: Value | float) -> Value:
        return self._binary("f" + opcode if self.type.kind == "f" else opcode, other)

    @property
    def _sign(self) -> str:
        return "s" if self.type.kind == "i" else "u"

    def __add__(self, other: Value | float) -> Value:
        return self._arithmetic("add", other)

    def __sub__(self, other: Value | float) -> Value:
        return self._arithmetic("sub", other)

    def __mul__(self, other: Value | float) -> Value:
        return self._arithmetic("mul", other)

    def __truediv__(self, other: Value | float) -> Value:
        return self._binary("fdiv" if self.type.kind == "f" else self._sign + "div", other)

    def __mod__(self, other: Value | int) -> Value:
        return self._binary(self._sign + "rem", other)

    def __and__(self, other: Value | int) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Value | int) -> Value:
        return self._binary("or", other)

    def __xor__(self, other: Value | int) -> Value:
        return self._binary("xor", other)

    def __lshift__(self, other: Value | int) -> Value:
        return self._binary("shl", other)

    def __rshift__(self, other: Value | int) -> Value:
        return self._binary("ashr" if self.type.kind == "i" else "lshr", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __neg__(self) -> Value:
        return self.like(0) - self

    def _compare(self, relation: str, other: Value | float) -> Value:
        if self.type.kind == "f":
            test = "fcmp " + FLOAT_PREDICATES[relation]
        else:
            test = "icmp " + (relation if relation in ("eq", "ne") else self._sign + relation)
        result = types.bit.times(self.type.lanes)
        return self.code.emit(result, f"{test} {self}, {self.like(other).name}")

    def eq(self, other: Value | float) -> Value:
        return self._compare("eq", other)

    def ne(self, other: Value | float) -> Value:
        return self._compare("ne", other)

    def __lt__(self, other: Value | float) -> Value:
        return self._compare("lt", other)

    def __le__(self, other: Value | float) -> Value:
        return self._compare("le", other)

    def __gt__(self, other: Value | float) -> Value:
        return self._compare("gt", other)

    def __ge__(self, other: Value | float) -> Value:
        return self._compare("ge", other)

    def intrinsic(self, name: str, *others: Value | float) -> Value:
        operands = [self, *map(self.like, others)]
        return self.code.call(self.type, f"llvm.{name}.{self.type.suffix}", *operands)

    def min(self, other: Value | int) -> Value:
        return self.intrinsic(self._sign + "min", other)

    def max(self, other: Value | int) -> Value:
        return self.intrinsic(self._sign + "max", other)

    def to(self, element: Type) -> Value:
        """Convert each lane to another type. An integer wraps if it does not fit."""
        source, target = self.type, element.times(self.type.lanes)
        if source.kind == "f":
            widths = "fpext" if target.bits > source.bits else "fptrunc"
            opcode = {"f": widths, "i": "fptosi", "u": "fptoui"}[target.kind]
        elif target.kind == "f":
            opcode = self._sign + "itofp"
        elif target.bits == source.bits:
            return self if target == source else Value(self.code, target, self.name)
        elif target.bits < source.bits:
            opcode = "trunc"
        else:
            opcode = "sext" if source.kind == "i" else "zext"
        return self.code.emit(target, f"{opcode} {self} to {target}")

    def view(self, element: Type) -> Value:
        """Return the same bits, cut into lanes of another type."""
        target = element.times(self.type.bits * self.type.lanes // element.bits)
        return self.code.emit(target, f"bitcast {self} to {target}")

    @property
    def i32(self) -> Value:
        return self.to(types.i32)

    @property
    def u32(self) -> Value:
        return self.to(types.u32)

    @property
    def i64(self) -> Value:
        return self.to(types.i64)

    @property
    def u64(self) -> Value:
        return self.to(types.u64)

    def lane(self, index: int) -> Value:
        return self.code.emit(self.type.times(1), f"extractelement {self}, i32 {index}")

    def splat(self, lanes: int = types.LANES) -> Value:
        wide = self.type.times(lanes)
        first = self.code.emit(wide, f"insertelement {wide} poison, {self}, i32 0")
        return first.shuffle([0] * lanes)

    def shuffle(self, order: Sequence[int]) -> Value:
        picks = self.code.constants(types.i32, order)
        text = f"shufflevector {self}, {self.type} poison, {picks}"
        return self.code.emit(self.type.times(len(order)), text)

    def join(self, other: Value) -> Value:
        """Return this vector's lanes, followed by the other's."""
        picks = self.code.constants(types.i32, range(2 * self.type.lanes))
        text = f"shufflevector {self}, {self.like(other)}, {picks}"
        return self.code.emit(self.type.times(picks.type.lanes), text)

    def any(self) -> Value:
        """Tell whether any bit of any lane is set."""
        return self.view(Type("u", self.type.bits * self.type.lanes)).ne(0)

    def union(self) -> Value:
        """Return the bitwise or of all lanes."""
        return self._reduce("or")

    def least(self) -> Value:
        """Return the smallest lane."""
        return self._reduce(self._sign + "min")

    def _reduce(self, operation: str) -> Value:
        name = f"llvm.vector.reduce.{operation}.{self.type.suffix}"
        return self.code.call(self.type.times(1), name, self)

    def as_pointer(self) -> Value:
        return self.code.emit(types.pointer, f"inttoptr {self} to ptr")

    def at(self, offset: Value | int) -> Value:
        """Return this pointer plus `offset` bytes."""
        index = offset.i64 if isinstance(offset, Value) else f"i64 {offset}"
        return self.code.emit(types.pointer, f"getelementptr i8, {self}, {index}")

    def load(self, type: Type) -> Value:
        return self.code.emit(type, f"load {type}, {self}, align 1")

    def store(self, value: Value) -> None:
        self.code.append(f"store {value}, {self}, align 1")


def where(condition: Value, chosen: Value | float, otherwise: Value | float) -> Value:
    """Pick `chosen` in the lanes where `condition` holds. At least one choice must be a Value."""
    model = chosen if isinstance(chosen, Value) else otherwise
    assert isinstance(model, Value)
    text = f"select {condition}, {model.like(chosen)}, {model.like(otherwise)}"
    return model.code.emit(model.type, text)
