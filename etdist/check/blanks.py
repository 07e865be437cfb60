"""Finds the memory that nobody has written when a recording starts. On a card it holds anything."""

import numpy as np
from numpy.typing import NDArray

from etdist.check.line_sets import NO_LINES, lines_of, runs_of, union, without
from etdist.jobs.recording import Recording
from etdist.jobs.regions import END, StackArea, scratchpads_of
from memsys.addresses import EXTENT, LINE


def _extents_as_lines(numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    return runs_of(numbers) * (EXTENT // LINE)


def blanks_of(recording: Recording) -> NDArray[np.int64]:
    """Return the sorted places at which being blank flips."""
    jobs, copied = recording.jobs, NO_LINES
    for leg in recording.legs[1:]:
        copied = union(copied, _extents_as_lines(leg.writes.numbers))
    held = lines_of([*scratchpads_of(jobs[0].config), *(s for job in jobs for s in job.buffers)])
    untouched = without(held, _extents_as_lines(recording.memory.numbers))
    new = lines_of(span for job in jobs for span in job.new_buffers)
    stacks = lines_of((area.start, area.end - area.start) for area in map(StackArea.of, jobs))
    return np.append(union(without(union(untouched, new), copied), stacks) * LINE, END)
