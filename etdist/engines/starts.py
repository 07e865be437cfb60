"""What the chip's parts need to start a leg. It is small, since it may travel to an actor."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.check.observer import RaceChecker
from etdist.engines import runtime
from etdist.jobs.job import Job
from etdist.jobs.recording import Leg
from etdist.jobs.regions import edges_of
from memsys.timing.chip import ChipStart
from memsys.timing.l3 import NO_RUNS
from noc.config import Config
from noc.noc import Noc, Schedule, TeamStart
from shires.group import LegImage, ShireGroup
from shires.shire import KernelEntry, LegTime, Watch
from shires.translate.program import Cache, Optimise, Program


class ShireStart(NamedTuple):
    code: tuple[tuple[int, bytes], ...]
    optimise: Optimise
    entry: KernelEntry
    schedule: Schedule
    watch: Watch | None
    timed_chip: Config | None
    guarded: tuple[tuple[int, int], ...]
    edges: NDArray[np.int64]
    resumes: bool  # the shire goes on where the last leg left it
    program: Program | None = None  # in place of the process's shared one

    @classmethod
    def of(cls, job: Job, leg: Leg, optimise: Optimise) -> "ShireStart":
        timed_chip = job.config if job.schedule.is_timed else None
        return cls(
            job.kernel.code,
            optimise,
            job.entry,
            job.schedule,
            job.watch,
            timed_chip,
            job.kernel.instructions,
            edges_of([job]),
            resumes=not any(job is each for each in leg.starts),
        )

    def begin(self, group: ShireGroup, image: LegImage, cache: Cache | None = None) -> None:
        if self.resumes:
            group.resume(self.entry.shire_mask, image, self.edges)
        else:
            program = self.program or _program(
                self.code,
                cache or runtime.cache(),
                self.optimise,
                self.timed_chip,
                self.guarded,
                bool(self.watch),
            )
            group.begin(program, self.entry, self.schedule, self.watch, image, self.edges)


class NocStart(NamedTuple):
    schedule: Schedule
    teams: tuple[TeamStart, ...]
    is_exact: bool
    watch: Watch | None
    config: Config
    is_counted: bool
    is_sliced: bool
    number: int  # of the leg
    resumed: int  # how many of the teams go on from the last one

    @classmethod
    def of(cls, leg: Leg) -> "NocStart":
        job, counted = leg.leader, [*leg.resumes, *((each, 0) for each in leg.starts)]
        # With one seed for all legs, the same shires would sit out the start of each.
        seed = None if job.schedule.seed is None else job.schedule.seed ^ leg.number
        return cls(
            replace(job.schedule, seed=seed, log=leg.log),
            tuple(
                TeamStart(each.entry.shire_mask, n, each.max_instructions) for each, n in counted
            ),
            leg.is_exact,
            next((each.watch for each in leg.jobs if each.watch), None),
            job.config,
            job.is_counted,
            leg.is_sliced,
            leg.number,
            len(leg.resumes),
        )

    def begin(self, noc: Noc) -> None:
        checker = noc.observer if self.number and self.watch else None
        if self.watch:
            if not isinstance(checker, RaceChecker):
                checker = RaceChecker(self.config, self.watch.lines)
            checker.begin_leg([team.shires for team in self.teams], self.resumed)
        noc.begin(
            self.schedule,
            self.teams,
            same_memory=self.is_exact,
            observer=checker,
            is_counted=self.is_counted,
            is_sliced=self.is_sliced,
        )


def chip_start(leg: Leg, time: LegTime) -> ChipStart | None:
    """What the memory service needs, if the leg is timed."""
    if not leg.leader.schedule.is_timed:
        return None
    starting = sum(job.entry.shire_mask for job in leg.starts)
    found = [job.found_l3 for job in leg.starts]
    changes = np.concatenate([NO_RUNS, *(each.changes for each in found)])
    return ChipStart(leg.shire_mask, starting, time.start, found[0].tags if found else b"", changes)


@functools.lru_cache(maxsize=256)
def _program(
    code: tuple[tuple[int, bytes], ...],
    cache: Cache,
    optimise: Optimise,
    timed_chip: Config | None,
    guarded: tuple[tuple[int, int], ...],
    is_checked: bool,
) -> Program:
    """Translations are shared by all shires and Devices of a process."""
    return Program(code, cache, optimise, timed_chip, guarded, is_checked)
