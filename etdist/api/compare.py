"""Tells a wrong answer from one whose floats were summed in another order."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

TOLERANCES = {2: 1e-2, 4: 1e-3, 8: 1e-9}  # by the bytes in a float


def difference(
    outputs: Sequence[NDArray[Any]], expected: Sequence[NDArray[Any]], tolerance: float | None
) -> str | None:
    """Describe the first output that is wrong, or give None if all are right."""
    for number, (ours, theirs) in enumerate(zip(outputs, expected, strict=True), 1):
        is_wrong = ~_agrees(ours, theirs, tolerance)
        if count := np.count_nonzero(is_wrong):
            first = tuple(map(int, np.unravel_index(is_wrong.argmax(), is_wrong.shape)))
            is_blank = not ours[is_wrong].view(np.uint8).any()
            return (
                f"{count:,} of {ours.size:,} values in output {number} "
                f"{'were left at zero' if is_blank else 'differ'}; "
                f"{list(first)} is {ours[first]!s}, not {theirs[first]!s}"
            )
    return None


def _agrees(ours: NDArray[Any], theirs: NDArray[Any], tolerance: float | None) -> NDArray[Any]:
    if ours.dtype.kind not in "fc":
        return np.asarray(ours == theirs)
    if tolerance is None:
        tolerance = TOLERANCES[ours.real.dtype.itemsize]
    # A sum that cancels keeps the rounding errors of its terms, so values near zero are held to
    # the typical value. That is the median, since one huge value must not excuse all the others.
    theirs = np.asarray(theirs, np.result_type(theirs, np.float32))
    sizes = np.abs(theirs[np.isfinite(theirs) & (theirs != 0)])
    typical = float(np.median(sizes)) if sizes.size else 0
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(np.isclose(ours, theirs, tolerance, tolerance * typical, equal_nan=True))
