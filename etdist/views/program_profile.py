"""The hottest source lines of many launches together."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from etdist.driver.run import Run
from etdist.errors import printable
from etdist.views.profiles import LINES_SHOWN, profile

HEADS = "instructions", "L1 misses", "L2 misses", "cycles"


class ProgramProfile:
    """It shows a single launch in full."""

    def __init__(self) -> None:
        self._first, self._launches = "", 0
        self._counts = defaultdict[str, NDArray[np.int64]](lambda: np.zeros(len(HEADS), np.int64))

    def add(self, run: Run) -> None:
        one = profile(run)
        self._first, self._launches = self._first or str(one), self._launches + 1
        for line in one.lines:
            counts = line.instructions, line.l1_misses, line.l2_misses, line.cycles or 0
            self._counts[f"{run.job.kernel.elf.name}: {line.place}"] += counts

    def __str__(self) -> str:
        if self._launches < 2:
            return self._first
        totals = np.sum([*self._counts.values()], axis=0)
        columns, heat = (4, 3) if totals[3] else (3, 0)
        hottest = sorted(self._counts.items(), key=lambda each: -each[1][heat])
        rows = [f" share{''.join(f'{head:>16}' for head in HEADS[:columns])}  line"]
        for place, counts in hottest[:LINES_SHOWN]:
            shown = "".join(f"{count:>16,}" for count in counts[:columns])
            rows.append(f"{counts[heat] / totals[heat]:>6.1%}{shown}  {place}")
        if rest := hottest[LINES_SHOWN:]:
            share = sum(counts[heat] for _, counts in rest) / totals[heat]
            rows.append(f"{share:>6.1%}  in {len(rest):,} more")
        return printable("\n".join(rows))
