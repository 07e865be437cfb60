"""Looks at a chip that has run for long, in case its harts only go round in circles."""

import time
from collections.abc import Sequence

from etdist.driver.launch import Launch
from etdist.engines.base import Engine
from etdist.errors import KernelWarning
from etdist.report.hangs import Picture
from etdist.report.lapses import issue_warnings
from etdist.report.stopped import Copies, StoppedJob
from etdist.report.waits.progress import ProgressGauge
from etdist.report.waits.proof import waits_for_ever

LOOK_SECONDS = 1.0
STALL_SECONDS = 10.0
LONGEST_STRETCH = 0.3
# Looks take no more of the time than one part in this many, unless no hart makes progress.
RARITY = 50
# A hart is followed further as time goes by, so that a short kernel that works pays little.
STEPS_FOR_A_LOOK = 500
NO_PROGRESS = "no progress"


class Lookout:
    """It serves one leg. Its seconds are those for which the chip has run, or been looked at."""

    def __init__(self) -> None:
        self._seconds = self._progressed_at = 0.0
        self._due_at = LOOK_SECONDS
        self._gauge = ProgressGauge()
        self._has_proof = self._has_warned = False
        self.has_hung = False

    @property
    def is_due(self) -> bool:
        return self._seconds >= self._due_at and not self.has_hung

    def add(self, seconds: float) -> None:
        """A longer stretch was spent in a debugger or the translator."""
        self._seconds += min(seconds, LONGEST_STRETCH)

    def look(self, launches: Sequence[Launch], engine: Engine) -> None:
        began, copies = time.perf_counter(), Copies(engine)
        jobs = [StoppedJob(launch.job, engine, copies) for launch in launches]
        most_steps = int(STEPS_FOR_A_LOOK * self._seconds / LOOK_SECONDS)
        # A hart that stopped within a block may have read a value that is gone. It cannot twice.
        had_proof, self._has_proof = self._has_proof, waits_for_ever(jobs, engine, most_steps)
        self.has_hung = had_proof and self._has_proof
        if self._has_proof:
            self._due_at = self._seconds + LOOK_SECONDS / 10
            return
        has_progressed, pause = self._gauge.has_progressed(jobs), LOOK_SECONDS
        self._seconds += (cost := time.perf_counter() - began)
        if has_progressed:
            self._progressed_at, self._has_warned = self._seconds, False
            pause = min(max(pause, RARITY * cost), STALL_SECONDS / 2)
        elif self._has_warned:
            pause = STALL_SECONDS
        elif self._seconds - self._progressed_at >= STALL_SECONDS:
            self._has_warned = True
            for launch, job in zip(launches, jobs, strict=True):
                _warn(launch, job)
        self._due_at = self._seconds + pause


def _warn(launch: Launch, job: StoppedJob) -> None:
    if not (harts := sorted(job.harts())):
        return
    head = f"{NO_PROGRESS}: for {STALL_SECONDS:g} s, every hart has only waited; the kernel goes on"
    warning = KernelWarning("\n".join([head, *Picture(job, has_hung=False).lines(harts)]))
    warning.kind, warning.address, warning.stack = NO_PROGRESS, None, job.stack(harts[0])
    warning.hart, warning.pc, warning.location = harts[0].hart, harts[0].pc, warning.stack.location
    try:
        issue_warnings([warning])
    except KernelWarning as error:  # a filter has made an error of it
        launch.interruption = error
