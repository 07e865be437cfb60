"""Jobs with the memory that they found and the order that they took, so that they can run again."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

from etdist.jobs.edits import Edit
from etdist.jobs.job import Job, MemoryRegion, Span
from memsys.storage.store import NO_EXTENTS, Extents, Store
from noc.noc import Schedule

MOST_CARDS = 64  # the driver has a bit of a word for each


@dataclass(frozen=True)
class Leg:
    """A stretch of the chip's work, between two pauses for the host."""

    starts: tuple[Job, ...]
    log: bytes | None = None  # without one, the leg finds its own order
    writes: Extents = NO_EXTENTS  # what the host changed before it
    edits: tuple[Edit, ...] = ()  # in a program, these stand in for `writes`
    resumes: tuple[tuple[Job, int], ...] = ()  # earlier jobs that go on, and their instructions
    card: int = 0  # the first leg of each further card has all its memory in `writes`
    # The rest tells an engine how to run it, and is not recorded.
    number: int = 0  # among the legs since the chip was idle
    is_sliced: bool = False  # it rests now and then, so that the host can come in
    is_exact: bool = False  # memory is what the log was recorded on

    @property
    def jobs(self) -> list[Job]:
        """All that run in it, oldest first."""
        return [*(job for job, _ in self.resumes), *self.starts]

    @property
    def shire_mask(self) -> int:
        return sum(job.entry.shire_mask for job in self.jobs)

    @property
    def leader(self) -> Job:
        """The job whose schedule the NoC follows."""
        return next((job for job in self.jobs if job.schedule.seed is not None), self.jobs[0])


@dataclass(frozen=True)
class Recording:
    memory: Extents  # as the first leg finds it
    legs: tuple[Leg, ...]
    number: int = 0  # of the job that it is about, among all that the legs start
    program: tuple[int, ...] = ()  # if it is about a program, the numbers of that one's jobs

    @cached_property
    def jobs(self) -> list[Job]:
        return [job for leg in self.legs for job in leg.starts]

    @property
    def job(self) -> Job:
        return self.jobs[self.number]

    @property
    def subjects(self) -> tuple[int, ...]:
        """The numbers of the jobs that it is about."""
        return self.program or (self.number,)

    @property
    def is_shared(self) -> bool:
        """Whether its job shared the chip with other launches, or with the host's copies."""
        return len(self.legs) > 1 or len(self.legs[0].starts) > 1

    @property
    def schedule(self) -> Schedule:
        log = b"".join(leg.log or b"" for leg in self.legs) or None
        return replace(self.job.schedule, log=log, is_shared=self.is_shared)

    def under(self, schedule: Schedule, **changes: Any) -> Self:
        """Its job alone on the same memory, in another order, and with other changes to the job."""
        job = replace(self.job, schedule=replace(schedule, log=None), **changes)
        return replace(self, legs=(Leg((job,), schedule.log),), number=0, program=())

    def with_jobs(self, **changes: Any) -> Self:
        """The same, with changes to every job."""
        return self.with_each(lambda job: replace(job, **changes))

    def with_schedules(self, **changes: Any) -> Self:
        """The same, with changes to every job's schedule."""
        return self.with_each(lambda job: replace(job, schedule=replace(job.schedule, **changes)))

    def with_each(self, change: Callable[[Job], Job]) -> Self:
        legs = (replace(leg, starts=tuple(map(change, leg.starts))) for leg in self.legs)
        return replace(self, legs=tuple(legs))

    def span_of(self, buffer: MemoryRegion | int) -> Span:
        """Find a buffer of any job. A number counts those of the recording's own job."""
        if isinstance(buffer, MemoryRegion):
            span = buffer.address, buffer.nbytes
            if any(span in job.buffers for job in self.jobs):
                return span
        return self.job.span_of(buffer)

    def new_stores(self) -> defaultdict[int, Store]:
        """By card, memory as the first leg finds it."""
        first = {self.legs[0].card: self.new_store()}
        return defaultdict(lambda: Store(self.job.config.dram_bytes), first)

    def new_store(self, memory: Extents | None = None) -> Store:
        """By default, memory as the first leg finds it. Nothing is copied until it is written."""
        store = Store(self.job.config.dram_bytes)
        store.adopt(memory or self.memory)
        return store
