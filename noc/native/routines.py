"""The registry of routines. Once the runtime is loaded, Python calls them like functions."""

import abc
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from noc.native import jit

Body = TypeVar("Body", bound=Callable[..., Any])


class Routine:
    def __init__(
        self,
        symbol: str,
        parameters: list[Any],
        result: Any,
        source: Callable[..., Any] | str | None,
        attributes: str = "",
    ) -> None:
        self.symbol, self.parameters, self.result = symbol, parameters, result
        self.source = source  # Python for Numba, LLVM text, or None if defined elsewhere
        self.attributes = attributes
        self.pointer = 0
        if symbol in ROUTINES:
            raise ValueError(f"{symbol} is defined twice")
        ROUTINES[symbol] = self

    @functools.cached_property
    def _compiled(self) -> Callable[..., int]:
        if not self.pointer:
            raise RuntimeError(f"{self.symbol} was called before the runtime was loaded")
        return ctypes.CFUNCTYPE(*[ctypes.c_int64] * (len(self.parameters) + 1))(self.pointer)

    def __call__(self, *arguments: Any) -> Any:
        value = self._compiled(*arguments)
        return self.result(value) if self.result else None


class Owner(abc.ABC):
    """Holds memory that routines allocated, and has them free it unless Python is exiting."""

    @abc.abstractmethod
    def _release(self) -> None: ...

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_exiting():
            self._release()


ROUTINES: dict[str, Routine] = {}
_libraries: list[jit.Library] = []


def _enter(body: Body, attributes: str) -> Body:
    *parameters, result = body.__annotations__.values()
    symbol = f"{body.__module__}.{body.__name__}"
    return cast(Body, Routine(symbol, parameters, result, body, attributes))


def routine(body: Body) -> Body:
    """Make a function part of the compiled runtime."""
    return _enter(body, "")


def inlined(body: Body) -> Body:
    """Make a routine that is always inlined into the routines that call it."""
    return _enter(body, "alwaysinline")


def separate(body: Body) -> Body:
    """Make a routine that is never inlined, because it would bloat a hot path."""
    return _enter(body, "noinline")


def primitive(
    symbol: str, arity: int, text: str, attributes: str = "alwaysinline"
) -> Callable[..., int]:
    """Make a routine from LLVM text, whose parameters are %a0, %a1 and so on."""
    return Routine(symbol, [int] * arity, int, text, attributes)


def external(symbol: str, arity: int) -> Callable[..., int]:
    """Declare a function of the C library, or of a module that is linked in."""
    return Routine(symbol, [int] * arity, int, None)


def entry_of(function: Callable[..., Any]) -> Routine:
    assert isinstance(function, Routine)
    return function


def load(object_code: bytes) -> None:
    defined = [each for each in ROUTINES.values() if each.source]
    library = jit.link(object_code, [each.symbol for each in defined], {})
    _libraries.append(library)
    for each in defined:
        each.pointer = library[each.symbol]
