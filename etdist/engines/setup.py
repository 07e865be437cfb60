"""How the parts of the chip start on a job, in whichever process they live."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

from configs import Config
from etdist import runtime
from etdist.check.observer import RaceChecker
from etdist.job import Job
from noc.messages import Link
from noc.noc import Noc, Schedule
from shires.shire import Entry, Shire, Watch
from shires.translate.program import Cache, Optimise, Program


@dataclass(frozen=True)
class ShireSetup:
    code: tuple[tuple[int, bytes], ...]
    optimise: Optimise
    entry: Entry
    schedule: Schedule
    watch: Watch | None
    timed_chip: Config | None
    guarded: tuple[tuple[int, int], ...]
    program: Program | None = None  # in place of the process's shared one

    @classmethod
    def of(cls, job: Job, optimise: Optimise) -> "ShireSetup":
        schedule = replace(job.schedule, log=None)
        timed_chip = job.config if schedule.is_timed else None
        code, guarded = job.kernel.code, job.kernel.instructions
        return cls(code, optimise, job.entry, schedule, job.watch, timed_chip, guarded)

    def begin(self, shire: Shire, zeros: int, table: int, cache: Cache | None = None) -> None:
        """`zeros` and `table` point to the image of memory in the shire's process."""
        program = self.program or _program(
            self.code, cache or runtime.cache(), self.optimise, self.timed_chip, self.guarded
        )
        shire.begin(program, self.entry, self.schedule, zeros, table)
        shire.observe(self.watch)


@dataclass(frozen=True)
class NocSetup:
    schedule: Schedule
    max_instructions: int | None
    is_exact_replay: bool
    watch: Watch | None
    dram_bytes: int
    is_counted: bool

    @classmethod
    def of(cls, job: Job) -> "NocSetup":
        return cls(
            job.schedule,
            job.max_instructions,
            job.is_exact_replay,
            job.watch,
            job.config.dram_bytes,
            job.is_counted,
        )

    def begin(self, noc: Noc, links: Mapping[int, Link]) -> None:
        checker = RaceChecker(self.dram_bytes, self.watch.lines) if self.watch else None
        noc.begin(
            links,
            self.schedule,
            self.max_instructions,
            same_memory=self.is_exact_replay,
            observer=checker,
            is_counted=self.is_counted,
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
