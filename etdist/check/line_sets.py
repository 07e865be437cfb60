"""Sets of lines or of bytes, each as the sorted numbers at which being in it flips."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from etdist.jobs.job import Span
from memsys.addresses import LINE, place_of

Lines = NDArray[np.int64]
NO_LINES: Lines = np.empty(0, np.int64)


def bytes_of(spans: Iterable[Span]) -> Lines:
    return lines_of(spans, 1)


def lines_of(spans: Iterable[Span], unit: int = LINE) -> Lines:
    """Return the lines that these spans touch."""
    flips: list[int] = []
    for address, nbytes in sorted(spans):
        start, end = place_of(address) // unit, -(-(place_of(address) + nbytes) // unit)
        if flips and start <= flips[-1]:
            flips[-1] = max(flips[-1], end)
        else:
            flips += [start, end]
    return np.array(flips, np.int64)


def runs_of(numbers: NDArray[np.int64]) -> Lines:
    """Make a set from the sorted numbers of its members."""
    if not len(numbers):
        return NO_LINES
    [gaps] = (numbers[1:] - numbers[:-1] != 1).nonzero()
    flips = np.concatenate([numbers[:1], numbers[gaps + 1], numbers[gaps] + 1, numbers[-1:] + 1])
    flips.sort()
    return flips


def covered_by(starts: NDArray[np.int64], ends: NDArray[np.int64]) -> Lines:
    """Make a set from ranges in any order, which may overlap."""
    starts, ends = np.sort(starts), np.sort(ends)
    [gaps] = (starts[1:] > ends[:-1]).nonzero()
    return np.sort(np.concatenate([starts[:1], starts[gaps + 1], ends[gaps], ends[-1:]]))


def _combine(one: Lines, other: Lines, table: int) -> Lines:
    """Bit 1 of `table` keeps what only one has, bit 2 what only the other has, bit 3 the rest."""
    edges = np.concatenate([one, other])
    edges.sort()
    rows = (one.searchsorted(edges, "right") & 1) + 2 * (other.searchsorted(edges, "right") & 1)
    flips = table >> rows & 1
    flips[1:] ^= flips[:-1].copy()
    return edges.compress(flips)


def common(one: Lines, other: Lines) -> Lines:
    return _combine(one, other, 0b1000) if len(one) and len(other) else NO_LINES


def union(one: Lines, other: Lines) -> Lines:
    return _combine(one, other, 0b1110) if len(other) else one


def without(one: Lines, other: Lines) -> Lines:
    return _combine(one, other, 0b0010) if len(other) else one
