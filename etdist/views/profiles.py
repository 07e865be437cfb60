"""Where a run spends its instructions, misses and cycles."""

from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from etdist.debug.probed import ProbedEngine
from etdist.driver.options import OnProgress
from etdist.driver.replay import Source, recording_of
from memsys.timing.costs import CYCLE

LINES_SHOWN = 20


class HotLine(NamedTuple):
    """Sums over all harts."""

    place: str  # such as "reduce.c:41", or a function that has no line table
    instructions: int
    l1_misses: int
    l2_misses: int
    cycles: int | None  # None unless the run was timed


@dataclass(frozen=True)
class Profile:
    lines: list[HotLine]  # the hottest first

    def __str__(self) -> str:
        is_timed = any(line.cycles is not None for line in self.lines)
        total = sum(map(_heat, self.lines)) or 1
        heads = ["instructions", "L1 misses", "L2 misses", "cycles"][: 3 + is_timed]
        rows = [f" share{''.join(f'{head:>16}' for head in heads)}  line"]
        for line in self.lines[:LINES_SHOWN]:
            counts = "".join(f"{count:>16,}" for count in line[1 : 1 + len(heads)])
            rows.append(f"{_heat(line) / total:>6.1%}{counts}  {line.place}")
        if rest := self.lines[LINES_SHOWN:]:
            rows.append(f"{sum(map(_heat, rest)) / total:>6.1%}  in {len(rest)} more")
        return "\n".join(rows)


def _heat(line: HotLine) -> int:
    return line.instructions if line.cycles is None else line.cycles


def profile(source: Source, progress: OnProgress | None = None) -> Profile:
    recording = recording_of(source)
    job = recording.job
    with closing(ProbedEngine(recording)) as engine:
        engine.run(progress)
    tallies, by_place = engine.program.tallies, defaultdict(list)
    for index in np.flatnonzero(tallies["runs"]).tolist():
        place = job.kernel.locate(engine.program.code.start + 2 * index)
        by_place[place.partition("+0x")[0]].append(tallies[index].tolist())
    lines = []
    for place, rows in by_place.items():
        runs, l1_misses, l2_misses, time = map(sum, zip(*rows, strict=True))
        cycles = time // CYCLE if job.schedule.is_timed else None
        lines.append(HotLine(place, runs, l1_misses, l2_misses, cycles))
    return Profile(sorted(lines, key=_heat, reverse=True))
