"""Finds the memory that nobody has written when a recording starts. On a card it holds anything."""

import numpy as np
from numpy.typing import NDArray

from etdist.check.line_sets import NO_LINES, bytes_of, runs_of, union, without
from etdist.jobs.job import Job
from etdist.jobs.recording import Recording
from etdist.jobs.regions import END, StackArea, scratchpads_of
from memsys.addresses import EXTENT


def _known_to(job: Job) -> NDArray[np.int64]:
    return bytes_of(job.new_buffers) if job.blanks is None else np.frombuffer(job.blanks, np.int64)


def blanks_of(recording: Recording) -> NDArray[np.int64]:
    """Return the sorted places at which being blank flips."""
    jobs, copied = recording.jobs, NO_LINES
    for leg in recording.legs[1:]:
        copied = union(copied, runs_of(leg.writes.numbers) * EXTENT)
    held = bytes_of([*scratchpads_of(jobs[0].config), *(s for job in jobs for s in job.buffers)])
    blanks = without(held, runs_of(recording.memory.numbers) * EXTENT)
    for job in jobs:
        blanks = union(blanks, _known_to(job))
    stacks = bytes_of((area.start, area.end - area.start) for area in map(StackArea.of, jobs))
    return np.append(union(without(blanks, copied), stacks), END)
