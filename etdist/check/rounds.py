"""Chooses the lines to watch in each replay, so that a large run costs little time and memory.

Lines with one signature were used in the same way, so the first and the last stand for them all.
The rest are watched only if the checker has doubts about those two.
"""

from collections import Counter
from collections.abc import Callable, Hashable

import numpy as np
from numpy.typing import NDArray

from etdist.check.census import SUSPECT_FIELDS
from memsys.addresses import LINE

# A line's weight is about how many harts use it, and each takes the checker up to a kilobyte.
SMALL_WEIGHT = 1 << 14  # then every line is watched
ROUND_WEIGHT = 1 << 17
MOST_ROUNDS = 32  # past that, rounds grow
TRUSTED_AFTER = 8  # clean launches with one pattern
MOST_PATTERNS = 4096

Numbers = NDArray[np.int64]
# Replays the run with these rows of `observer.Suspect`s, and gives the doubts about them.
Replay = Callable[[Numbers], bytes]


class Patterns:
    """A program repeats its launches. One that keeps proving clean is replayed ever more seldom."""

    def __init__(self) -> None:
        self._clean = Counter[Hashable]()

    def is_trusted(self, pattern: Hashable) -> bool:
        count = self._clean[pattern]
        return count >= TRUSTED_AFTER and (count + 1).bit_count() > 1

    def note(self, pattern: Hashable, *, is_clean: bool) -> None:
        if len(self._clean) > MOST_PATTERNS:
            self._clean.clear()
        self._clean[pattern] = (self._clean[pattern] + 1) * is_clean


def _lines_of(runs: NDArray[np.void], chosen: Numbers) -> tuple[Numbers, Numbers]:
    """Name each line of the chosen runs by its run, and its number within that."""
    counts = runs["count"][chosen]
    starts = np.repeat(np.cumsum(counts) - counts, counts)
    return np.repeat(chosen, counts), np.arange(len(starts)) - starts


def _rows(runs: NDArray[np.void], which: Numbers, offsets: Numbers) -> Numbers:
    rows = runs.view(np.int64).reshape(-1, runs.itemsize // 8)[which, :SUSPECT_FIELDS]
    rows[:, 0] += offsets * LINE
    return rows


def _watch(
    replay: Replay, runs: NDArray[np.void], signals: Numbers, which: Numbers, offsets: Numbers
) -> NDArray[np.bool_]:
    """Watch these lines, in as many rounds as they need, and return their doubts."""
    weights = np.cumsum(runs["weight"][which])
    total = int(weights[-1]) if len(weights) else 0
    each, doubts = max(ROUND_WEIGHT, total // MOST_ROUNDS), b""
    for part in np.split(np.arange(len(which)), weights.searchsorted(range(each, total, each))):
        rows = np.concatenate([signals, _rows(runs, which[part], offsets[part])])
        doubts += replay(rows)[len(signals) :]
    return np.frombuffer(doubts, np.bool_)


def watch_in_rounds(runs: NDArray[np.void], replay: Replay) -> None:
    """Replay at least once. `runs` are `census.SuspectRun`s."""
    # Signals order the harts, so every round needs them.
    is_signal = (runs["flags"] | runs["heard"]) != 0
    signals = _rows(runs, *_lines_of(runs, np.flatnonzero(is_signal)))
    data = np.flatnonzero(~is_signal)
    signatures, counts = runs["signature"][data], runs["count"][data]
    if counts @ runs["weight"][data] <= SMALL_WEIGHT:
        _watch(replay, runs, signals, *_lines_of(runs, data))
        return
    _, firsts, kinds = np.unique(signatures, return_index=True, return_inverse=True)
    lasts = len(data) - 1 - np.unique(signatures[::-1], return_index=True)[1]
    sizes = np.bincount(kinds, counts)
    lasts = lasts[sizes > 1]
    samples = np.concatenate([firsts, lasts])
    offsets = np.concatenate([np.zeros_like(firsts), counts[lasts] - 1])
    doubts = _watch(replay, runs, signals, data[samples], offsets)
    doubtful = np.isin(kinds, kinds[samples[doubts]]) & (sizes[kinds] > 2)
    if doubtful.any():
        _watch(replay, runs, signals, *_lines_of(runs, data[doubtful]))
