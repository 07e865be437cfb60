"""The lines of its buffers that a launch or a copy uses, and where two such uses conflict."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from etdist.check.census import ANY_WRITE, PATHS, Census
from etdist.jobs.job import Span
from memsys.addresses import LINE, place_of
from memsys.observation import Path, Use
from noc.native.containers import LEAF

# A set of lines, as the sorted numbers at which being in it flips.
Lines = NDArray[np.int64]
NO_LINES: Lines = np.empty(0, np.int64)


def lines_of(spans: Iterable[Span]) -> Lines:
    """The spans must not share a line."""
    places = [
        (place_of(address), place_of(address) + nbytes + LINE - 1) for address, nbytes in spans
    ]
    return np.sort(np.array(places, np.int64).reshape(-1) // LINE)


def common(one: Lines, other: Lines) -> Lines:
    if not len(one) or not len(other):
        return NO_LINES
    edges = np.union1d(one, other)
    is_in = one.searchsorted(edges, "right") & other.searchsorted(edges, "right") & 1
    return np.compress(np.diff(is_in, prepend=0) != 0, edges)


def _as_set(numbers: NDArray[np.int64]) -> Lines:
    """Make a set from the sorted numbers of its lines."""
    starts = numbers[np.diff(numbers, prepend=-2) != 1]
    lasts = numbers[np.diff(numbers, append=-2) != 1]
    return np.stack([starts, lasts + 1], axis=1).reshape(-1)


class Footprint(NamedTuple):
    """A signal is a line that is used only at its home, as with atomics. It may order others."""

    data_reads: Lines = NO_LINES
    data_writes: Lines = NO_LINES
    signal_reads: Lines = NO_LINES
    signal_writes: Lines = NO_LINES
    polls: Lines = NO_LINES  # a loop waits for these, so they are signals however they are used

    @classmethod
    def of_launch(cls, census: Census, buffers: Iterable[Span]) -> Self:
        leaves, uses = census
        rows, columns = np.nonzero(uses)
        numbers, use = leaves[rows] * LEAF + columns, uses[rows, columns]
        is_polled = use >= Use.FIRST_POLLED
        is_signal = is_polled | (use & PATHS == Use.FIRST_PATH << Path.HOME)
        is_read, is_written = use & Use.READ != 0, use & ANY_WRITE != 0
        kinds = (
            is_read & ~is_signal,
            is_written & ~is_signal,
            is_read & is_signal & ~is_polled,
            is_written & is_signal,
            is_polled,
        )
        inside = lines_of(buffers)
        return cls(*(common(_as_set(numbers[kind]), inside) for kind in kinds))

    @classmethod
    def of_copy(cls, span: Span, *, is_write: bool) -> Self:
        """The host sets and polls flags with small copies."""
        lines = lines_of([span])
        if span[1] <= LINE:
            return cls(signal_writes=lines) if is_write else cls(signal_reads=lines)
        return cls(data_writes=lines) if is_write else cls(data_reads=lines)

    @property
    def listens(self) -> bool:
        return bool(len(self.polls) or len(self.signal_reads))

    def hears(self, other: Self) -> bool:
        """Whether it reads a signal that the other writes."""
        pairs = (
            (self.polls, other.data_writes),
            (self.polls, other.signal_writes),
            (self.signal_reads, other.signal_writes),
        )
        return any(len(common(*pair)) for pair in pairs)

    def conflicts(self, other: Self, most: int) -> list[int]:
        """The places of some lines that one writes and the other uses, not both as signals."""
        pairs = [
            pair
            for one, two in ((self, other), (other, self))
            for pair in (
                (one.data_writes, two.data_reads),
                (one.data_writes, two.data_writes),
                (one.data_writes, two.signal_reads),
                (one.data_writes, two.signal_writes),
                (one.signal_writes, two.data_reads),
            )
        ]
        runs = [run for pair in pairs for run in common(*pair).reshape(-1, 2)[:most].tolist()]
        # A line that only the edges of two parts share may hold no race, so look inside them too.
        return sorted({line * LINE for a, b in runs[:most] for line in (a, (a + b) // 2, b - 1)})
