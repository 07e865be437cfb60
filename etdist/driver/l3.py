"""What the L3 holds between launches, for the next timed one. The data itself is in the store."""

from collections.abc import Collection, Set

import numpy as np

from etdist.jobs.job import Span
from etdist.jobs.l3 import MOST_WRITES, FoundL3, pack_l3, runs_at, runs_of
from memsys.addresses import LINE
from memsys.timing.l3 import NO_RUNS, Change, L3Tags, LineRuns, lines_in_l3
from noc.config import Config


class L3Contents:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._found = FoundL3(b"", NO_RUNS)  # by the last timed launch, or as that left it
        self._entered: dict[Span, Change] = {}  # since that began, oldest first
        self._buffers: frozenset[Span] = frozenset()  # those that may have lines in `_found`

    def copy(self) -> "L3Contents":
        other = L3Contents(self._config)
        vars(other).update(vars(self), _entered=dict(self._entered))
        return other

    def leave(self, tags: bytes) -> None:
        """The last of the timed launches has ended."""
        self._found = FoundL3(tags, NO_RUNS)

    def enter(self, span: Span, change: Change = Change.ENTER_DIRTY) -> None:
        """What the host writes stops in the L3, and the launch that pushes it out pays."""
        self._entered[span] = max(change, self._entered.pop(span, change))
        if len(self._entered) == MOST_WRITES:
            self._add(self._entered_runs())

    def _entered_runs(self) -> LineRuns:
        addresses, sizes = np.array(list(self._entered), np.int64).reshape(-1, 2).T
        return runs_at(addresses, sizes, np.fromiter(self._entered.values(), np.int64))

    def enter_arguments(self, arguments: bytes, buffers: Collection[Span]) -> None:
        """An untimed launch keeps no tags, so it is taken to use the buffers that it is handed.

        One that is larger than the L3 may well be an arena, of which it uses little.
        """
        words = set(np.frombuffer(arguments, "<u8", len(arguments) // 8).tolist())
        most_bytes = lines_in_l3(self._config) * LINE
        for span in buffers:
            if span[0] in words and span[1] <= most_bytes:
                self.enter(span, Change.ENTER)

    def for_job(self, buffers: Set[Span], blank: Set[Span], *, is_chip_idle: bool) -> bytes:
        """A job's `l3`. Only buffers that exist, and are not `blank`, keep their lines."""
        written = buffers - blank
        gone = runs_of(sorted(self._buffers - written), Change.DROP)
        entered = _within(self._entered_runs(), written) if self._entered else NO_RUNS
        changes, self._buffers = np.concatenate([gone, entered]), frozenset(buffers)
        self._add(changes)
        return pack_l3(self._found if is_chip_idle else FoundL3(b"", changes))

    def _add(self, changes: LineRuns) -> None:
        self._found = FoundL3(self._found.tags, np.concatenate([self._found.changes, changes]))
        self._entered = {}
        if len(self._found.changes) >= MOST_WRITES:
            tags = L3Tags(self._config)
            tags.load(self._found.tags)
            tags.change(self._found.changes)
            self.leave(tags.pack())


def _within(runs: LineRuns, spans: Collection[Span]) -> LineRuns:
    """The parts of the runs that lie in the spans, in the order of the runs."""
    bounds = runs_of(sorted(spans))
    first = bounds[:, 1].searchsorted(runs[:, 0], "right")
    counts = np.maximum(0, bounds[:, 0].searchsorted(runs[:, 1]) - first)
    parts = runs.repeat(counts, axis=0)
    own = bounds[np.arange(len(parts)) + (first + counts - counts.cumsum()).repeat(counts)]
    parts[:, :2] = parts[:, :2].clip(own[:, :1], own[:, 1:2])
    return parts
