"""What to run at one point of a sweep."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from etdist import toolchain
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.examples.call import Argument, Array, Output, Scratch


@dataclass(frozen=True)
class Case:
    kernel: str | os.PathLike[str]  # an ELF, or a source file to build with `flags`
    arguments: Sequence[Argument] = ()
    flags: Sequence[str] = ()
    flop: float | None = None  # the work, for GFLOP/s
    expected: Sequence[Array] | None = None  # every output; by default, what the reference gives
    tolerance: float | None = None  # for floats; the default depends on their type

    def __post_init__(self) -> None:
        for argument in self.arguments:
            if not isinstance(argument, np.generic | np.ndarray | Output | Scratch):
                raise InputError(
                    "an argument is a NumPy scalar such as np.uint32(5), an array, an Output or a "
                    f"Scratch, not {type(argument).__name__}"
                )
        if self.flop is not None and not 0 < self.flop < np.inf:
            raise InputError(f"flop must be a positive number, not {self.flop}")
        if self.tolerance is not None and not 0 <= self.tolerance < 1:
            raise InputError(f"the tolerance must be at least 0 and below 1, not {self.tolerance}")
        if self.expected is not None and self.shapes != [np.shape(x) for x in self.expected]:
            raise InputError(f"expected must list an array for each output, of {self.shapes}")

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(each.shape) for each in self.arguments if isinstance(each, Output)]

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.arguments if not isinstance(each, np.generic))

    def build(self) -> bytes:
        path = Path(self.kernel)
        if path.suffix in toolchain.SOURCE_SUFFIXES:
            return toolchain.compile_kernel([path], self.flags)
        toolchain.refuse_if_built(path, self.flags)
        Elf.read(path)  # explains a file that is missing, or is no kernel
        return path.read_bytes()
