"""An LLVM function under construction, kept as text because that is the quickest to build."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from shires.ir import types
from shires.ir.types import Type
from shires.ir.values import Value

UNLIKELY = '!prof !{!"branch_weights", i32 1, i32 200}'
LIKELY = '!prof !{!"branch_weights", i32 200, i32 1}'


class IrFunction:
    def __init__(self, name: str, parameters: Sequence[Type], module: dict[str, str]) -> None:
        self.name = name
        self.module = module  # what else the text refers to, by symbol
        self.parameters = [Value(self, type, f"%a{n}") for n, type in enumerate(parameters)]
        self.lines: list[str] = []
        self.append = self.lines.append
        self._variables: list[str] = []
        self._serial = itertools.count()

    def emit(self, type: Type, instruction: str) -> Value:
        name = f"%v{next(self._serial)}"
        self.append(f"{name} = {instruction}")
        return Value(self, type, name)

    def constant(self, type: Type, number: float) -> Value:
        return Value(self, type, type.literal(number))

    def constants(self, element: Type, numbers: Sequence[int]) -> Value:
        lanes = ", ".join(f"{element} {element.literal(number)}" for number in numbers)
        return Value(self, element.times(len(numbers)), f"<{lanes}>")

    def variable(self, type: Type) -> Value:
        """Return a pointer to a new local, which the optimiser keeps in a host register."""
        name = f"%v{next(self._serial)}"
        self._variables.append(f"{name} = alloca {type}")
        return Value(self, types.pointer, name)

    def call(self, result: Type, symbol: str, *arguments: Value, convention: str = "") -> Value:
        if symbol not in self.module:
            parameters = ", ".join(str(argument.type) for argument in arguments)
            self.module[symbol] = f"declare {convention} {result} @{symbol}({parameters})"
        operands = ", ".join(map(str, arguments))
        return self.emit(result, f"call {convention} {result} @{symbol}({operands})")

    def new_label(self) -> str:
        return f"b{next(self._serial)}"

    def start(self, label: str) -> None:
        self.append(f"{label}:")

    def jump(self, label: str) -> None:
        self.append(f"br label %{label}")

    def branch(self, condition: Value, taken: str, otherwise: str, odds: str = "") -> None:
        self.append(f"br {condition}, label %{taken}, label %{otherwise}{odds and ', '}{odds}")

    def switch(self, value: Value, labels: dict[int, str], default: str) -> None:
        cases = " ".join(f"{value.like(case)}, label %{label}" for case, label in labels.items())
        self.append(f"switch {value}, label %{default} [{cases}]")

    def give(self, value: Value) -> None:
        self.append(f"ret {value}")

    @contextmanager
    def when(self, condition: Value, odds: str = "") -> Iterator[None]:
        body, after = self.new_label(), self.new_label()
        self.branch(condition, body, after, odds)
        self.start(body)
        yield
        self.jump(after)
        self.start(after)

    @contextmanager
    def either(self, condition: Value, odds: str = "") -> Iterator[Callable[[], None]]:
        """Emit an if and an else. Calling the yielded function goes from the one to the other."""
        first, second, after = self.new_label(), self.new_label(), self.new_label()

        def otherwise() -> None:
            self.jump(after)
            self.start(second)

        self.branch(condition, first, second, odds)
        self.start(first)
        yield otherwise
        self.jump(after)
        self.start(after)

    @contextmanager
    def count(self, start: Value | int, stop: Value, step: int = 1) -> Iterator[Value]:
        """Emit a loop like `for index in range(start, stop, step)`."""
        counter = self.variable(types.i64)
        counter.store(stop.like(start))
        test, body, after = self.new_label(), self.new_label(), self.new_label()
        self.jump(test)
        self.start(test)
        index = counter.load(types.i64)
        self.branch(index < stop, body, after)
        self.start(body)
        yield index
        counter.store(index + step)
        self.jump(test)
        self.start(after)

    def define(self, result: Type, linkage: str = "", attributes: str = "") -> None:
        """Add the finished function to its module."""
        parameters = ", ".join(map(str, self.parameters))
        head = f"define {linkage} {result} @{self.name}({parameters}) nounwind {attributes} {{"
        self.module[self.name] = "\n".join([head, "start:", *self._variables, *self.lines, "}"])


def outlined(body: Callable[..., Value]) -> Callable[..., Value]:
    """Emit `body` once for a module and call it, since long sequences are slow to compile."""
    results: dict[str, Type] = {}

    @functools.wraps(body)
    def call(*arguments: Value) -> Value:
        caller = arguments[0].code
        name = ".".join([body.__name__, *(argument.type.suffix for argument in arguments)])
        if name not in caller.module:
            code = IrFunction(name, [argument.type for argument in arguments], caller.module)
            result = body(*code.parameters)
            code.give(result)
            code.define(result.type, "internal", "noinline")
            results[name] = result.type
        return caller.call(results[name], name, *arguments)

    return call
