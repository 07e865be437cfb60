"""How the parts of the chip start on a job, in whichever process they live."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from etdist.check.observer import RaceChecker
from etdist.engines import runtime
from etdist.jobs.job import Job
from etdist.jobs.regions import Regions
from memsys.storage.store import Extents
from noc.config import Config
from noc.messages import Link
from noc.noc import Noc, Schedule, TeamStart
from shires.shire import KernelEntry, MemoryImage, Shire, Watch
from shires.translate.program import Cache, Optimise, Program


@dataclass(frozen=True)
class Stage:
    """What an engine runs in one leg. Each job has a team."""

    jobs: tuple[Job, ...]
    teams: tuple[TeamStart, ...]
    starting: int  # a mask of shires; the others go on where the last leg left them
    memory: Extents
    log: bytes | None
    is_sliced: bool
    number: int  # of the leg

    @property
    def launched(self) -> int:
        return sum(team.shires for team in self.teams)

    @property
    def leader(self) -> Job:
        """Its schedule is the NoC's. A job that is timed, watched or counted runs alone."""
        return next((job for job in self.jobs if job.schedule.seed is not None), self.jobs[0])

    def starts(self, job: Job) -> bool:
        return bool(job.entry.shire_mask & self.starting)


@dataclass(frozen=True)
class ShireSetup:
    code: tuple[tuple[int, bytes], ...]
    optimise: Optimise
    entry: KernelEntry
    schedule: Schedule
    watch: Watch | None
    timed_chip: Config | None
    guarded: tuple[tuple[int, int], ...]
    edges: NDArray[np.int64]
    program: Program | None = None  # in place of the process's shared one

    @classmethod
    def of(cls, job: Job, optimise: Optimise) -> "ShireSetup":
        schedule = replace(job.schedule, log=None)
        timed_chip = job.config if schedule.is_timed else None
        code, guarded = job.kernel.code, job.kernel.instructions
        return cls(
            code,
            optimise,
            job.entry,
            schedule,
            job.watch,
            timed_chip,
            guarded,
            Regions(job).edges(),
        )

    def begin(self, shire: Shire, scene: MemoryImage, cache: Cache | None = None) -> None:
        program = self.program or _program(
            self.code, cache or runtime.cache(), self.optimise, self.timed_chip, self.guarded
        )
        shire.begin(program, self.entry, self.schedule, scene)
        shire.bound(self.edges)
        shire.observe(self.watch)


@dataclass(frozen=True)
class NocSetup:
    schedule: Schedule
    teams: tuple[TeamStart, ...]
    is_exact_replay: bool
    watch: Watch | None
    dram_bytes: int
    is_counted: bool
    is_sliced: bool

    @classmethod
    def of(cls, stage: Stage) -> "NocSetup":
        job = stage.leader
        # With one seed for all legs, the same shires would sit out the start of each.
        seed = None if job.schedule.seed is None else job.schedule.seed ^ stage.number
        return cls(
            replace(job.schedule, seed=seed, log=stage.log),
            stage.teams,
            job.is_exact_replay,
            job.watch,
            job.config.dram_bytes,
            job.is_counted,
            stage.is_sliced,
        )

    def begin(self, noc: Noc, links: Mapping[int, Link]) -> None:
        checker = RaceChecker(self.dram_bytes, self.watch.lines) if self.watch else None
        noc.begin(
            links,
            self.schedule,
            self.teams,
            same_memory=self.is_exact_replay,
            observer=checker,
            is_counted=self.is_counted,
            is_sliced=self.is_sliced,
        )


@functools.lru_cache(maxsize=256)
def _program(
    code: tuple[tuple[int, bytes], ...],
    cache: Cache,
    optimise: Optimise,
    timed_chip: Config | None,
    guarded: tuple[tuple[int, int], ...],
) -> Program:
    """Translations are shared by all shires and Devices of a process."""
    return Program(code, cache, optimise, timed_chip, guarded)
