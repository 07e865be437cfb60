"""A kernel with its arguments and its right answer, as sweeps, demos and benchmarks run it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from etdist import toolchain
from etdist.api.calls import Argument, BufferPlan, CallResult, Output, call
from etdist.api.compare import difference
from etdist.elf import Elf
from etdist.errors import Error, InputError


class WrongResult(Error):
    """A kernel ran to its end, but did not give the expected answer."""


@dataclass(frozen=True)
class Case:
    """One launch, described apart from any Device."""

    kernel: str | os.PathLike[str]  # an ELF, or a source file to build with `flags`
    arguments: Sequence[Argument] = ()
    flags: Sequence[str] = ()
    flop: float | None = None  # the work, for GFLOP/s
    expected: Sequence[NDArray[Any]] | None = (
        None  # every output; by default, what the reference gives
    )
    tolerance: float | None = None  # for floats; the default depends on their type
    title: str = ""  # for messages

    def __post_init__(self) -> None:
        for argument in self.arguments:
            if not isinstance(argument, int | float | np.generic | np.ndarray | BufferPlan):
                raise InputError(
                    "an argument is a number, a NumPy array, an Output or a Scratch, "
                    f"not {type(argument).__name__}"
                )
        if self.flop is not None and not 0 < self.flop < np.inf:
            raise InputError(f"flop must be a positive number, not {self.flop}")
        if self.tolerance is not None and not 0 <= self.tolerance < 1:
            raise InputError(f"the tolerance must be at least 0 and below 1, not {self.tolerance}")
        if self.expected is not None and self.shapes != [np.shape(x) for x in self.expected]:
            raise InputError(f"expected must list an array for each output, of {self.shapes}")

    @property
    def source(self) -> Path:
        return Path(self.kernel)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(each.shape) for each in self.arguments if isinstance(each, Output)]

    @property
    def nbytes(self) -> int:
        return sum(a.nbytes for a in self.arguments if not isinstance(a, int | float | np.generic))

    def build(self) -> bytes:
        path = self.source
        if path.suffix in toolchain.SOURCE_SUFFIXES:
            return toolchain.compile_kernel([path], self.flags)
        toolchain.refuse_if_built(path, self.flags)
        Elf.read(path)  # explains a file that is missing, or is no kernel
        return path.read_bytes()

    def load(self, device: Any) -> Any:
        return device.load(self.source, flags=self.flags)

    def solve(self, device: Any, **options: Any) -> CallResult:
        """Launch with `options`. Raises WrongResult unless the answer is the expected one."""
        result = call(device, self.load(device), self.arguments, **options)
        self.check(*result.outputs)
        return result

    def check(self, *outputs: NDArray[Any]) -> None:
        if self.expected and (wrong := difference(outputs, self.expected, self.tolerance)):
            raise WrongResult(f"{self.title or self.source.name}: {wrong}")
