"""What the L3 holds between launches, for the next timed one. The data itself is in the store."""

from collections.abc import Collection

import numpy as np

from etdist.jobs.job import Span
from etdist.jobs.l3 import MOST_WRITES, pack_runs, runs_of
from memsys.addresses import LINE
from memsys.timing.l3 import NO_RUNS, L3Tags, LineRuns, lines_in_l3
from noc.config import Config


class L3Contents:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.left = NO_RUNS  # by the last timed launch
        self._entered: dict[Span, None] = {}  # since that began, oldest first

    def copy(self) -> "L3Contents":
        other = L3Contents(self._config)
        other.left, other._entered = self.left, dict(self._entered)
        return other

    def enter(self, span: Span) -> None:
        self._entered.pop(span, None)
        self._entered[span] = None
        if len(self._entered) == MOST_WRITES:
            self._take_entered()

    def enter_arguments(self, arguments: bytes, buffers: Collection[Span]) -> None:
        """An untimed launch keeps no tags, so it is taken to use the buffers that it is handed.

        One that is larger than the L3 may well be an arena, of which it uses little.
        """
        words = set(np.frombuffer(arguments, "<u8", len(arguments) // 8).tolist())
        most_bytes = lines_in_l3(self._config) * LINE
        for span in buffers:
            if span[0] in words and span[1] <= most_bytes:
                self.enter(span)

    def for_job(self, written: Collection[Span], *, is_chip_idle: bool) -> bytes:
        """A job's `l3`. Lines count only in buffers that exist, and that have been `written`."""
        left, entered = self.left, self._take_entered()
        runs = _within(np.concatenate([left, entered]) if is_chip_idle else entered, written)
        return pack_runs(runs)

    def _take_entered(self) -> LineRuns:
        entered, self._entered = runs_of(self._entered), {}
        self.left = np.concatenate([self.left, entered])
        if len(entered) == MOST_WRITES or len(self.left) > lines_in_l3(self._config):
            tags = L3Tags(self._config)
            tags.enter(self.left)
            self.left = tags.take_runs()
        return entered


def _within(runs: LineRuns, spans: Collection[Span]) -> LineRuns:
    """The parts of the runs that lie in the spans, in the order of the runs."""
    bounds = runs_of(sorted(spans))
    first = bounds[:, 1].searchsorted(runs[:, 0], "right")
    counts = np.maximum(0, bounds[:, 0].searchsorted(runs[:, 1]) - first)
    parts = runs.repeat(counts, axis=0)
    own = bounds[np.arange(len(parts)) + (first + counts - counts.cumsum()).repeat(counts)]
    parts[:, :2] = parts[:, :2].clip(own[:, :1], own[:, 1:2])
    return parts
