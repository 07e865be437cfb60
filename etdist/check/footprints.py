"""The lines of its buffers that a launch or a copy uses, and where two such uses conflict."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from etdist.check.census import PATHS, Census, lines_used
from etdist.check.line_sets import NO_LINES, Lines, common, lines_of, runs_of
from etdist.jobs.job import Span
from memsys.addresses import LINE
from memsys.census import ANY_WRITE, Use
from memsys.observation import Path


class Footprint(NamedTuple):
    """A signal is a line that is used only at its home, as with atomics. It may order others."""

    data_reads: Lines = NO_LINES
    data_writes: Lines = NO_LINES
    signal_reads: Lines = NO_LINES
    signal_writes: Lines = NO_LINES
    polls: Lines = NO_LINES  # a loop waits for these, so they are signals however they are used

    @classmethod
    def of_launch(cls, censuses: Sequence[Census], buffers: Iterable[Span]) -> Self:
        numbers, use = lines_used(censuses)
        is_polled = use & (Use.FIRST_HEARD - Use.FIRST_FLAG) != 0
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
        return cls(*(common(runs_of(numbers[kind]), inside) for kind in kinds))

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
