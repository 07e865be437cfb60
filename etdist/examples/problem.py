"""Where the example kernels are, and how one of them becomes a case."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from etdist.api.calls import Argument
from etdist.api.cases import Case

KERNELS = Path(__file__).with_name("kernels")


def example(
    title: str,
    source: str,
    arguments: Sequence[Argument],
    expected: NDArray[Any],
    tolerance: float = 0,
    flags: Sequence[str] = (),
) -> Case:
    """The case for a kernel in `KERNELS` that has one output."""
    return Case(KERNELS / source, arguments, flags, None, [expected], tolerance, title)
