"""Builds the object code of all registered routines."""

import re
from collections.abc import Iterable
from concurrent.futures import Executor

from noc.native import jit
from noc.native.routines import ROUTINES, Routine


def _definition(routine: Routine, body: str) -> str:
    parameters = ", ".join(f"i64 %a{n}" for n in range(len(routine.parameters)))
    return (
        f"define i64 @{routine.symbol}({parameters}) nounwind {routine.attributes} {{\n{body}\n}}"
    )


def module_of(symbol: str) -> str:
    routine = ROUTINES[symbol]
    if isinstance(routine.source, str):
        return _definition(routine, routine.source)

    from noc.native.lowering import lower  # Numba is slow to import

    text, name = lower(routine)
    text = re.sub(r"^define ", "define internal ", text, flags=re.MULTILINE)
    text = re.sub(r"^@.*NumbaEnv.*$", "", text, flags=re.MULTILINE)
    # Numba's function gives its result through a pointer; the wrapper has the C convention.
    arguments = "".join(f", i64 %a{n}" for n in range(len(routine.parameters)))
    wrapper = f"""%result = alloca i64
        store i64 0, ptr %result
        call i32 @"{name}"(ptr %result, ptr null{arguments}) alwaysinline
        %value = load i64, ptr %result
        ret i64 %value"""
    return text + _definition(routine, wrapper)


def build(workers: Executor, other_modules: Iterable[str]) -> bytes:
    symbols = [symbol for symbol, routine in ROUTINES.items() if routine.source]
    return jit.compile_modules([*workers.map(module_of, symbols), *other_modules], level=2)
