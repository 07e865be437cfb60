"""Sees a job through on an engine."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace

from etdist import failures, schedules
from etdist.check.census import find_suspects
from etdist.check.polls import find_polls
from etdist.check.race import Race
from etdist.check.regions import Regions
from etdist.check.wording import describe
from etdist.engines.base import Engine, Progress
from etdist.errors import Aborted, ClusterError, KernelError, Setback
from etdist.job import Job
from etdist.layout import Layout
from etdist.run import Run
from etdist.stats import Stats
from etdist.timing import read_timing
from memsys.store import Store
from noc.router import Stop
from shires.shire import Watch

PROGRESS_SECONDS = 0.1
MOST_RESTARTS = 5
OnProgress = Callable[[int], object]


class _Attempt:
    """One run of a job, to its end. It leaves the store as it was."""

    def __init__(
        self,
        engine: Engine,
        store: Store,
        job: Job,
        timeout: float | None,
        on_progress: OnProgress | None,
    ) -> None:
        self.interruption: BaseException | None = None
        for restarts in range(MOST_RESTARTS + 1):
            try:
                engine.begin(job, store)
                self._run(engine, job, timeout and time.perf_counter() + timeout, on_progress)
                return
            except Setback as setback:
                if self.interruption:
                    raise self.interruption from None
                if restarts == MOST_RESTARTS:
                    raise ClusterError(f"gave up after {restarts} restarts: {setback}") from setback
                logging.getLogger("etdist").warning(
                    "etdist: %s; starting the launch again", setback
                )

    def _run(
        self, engine: Engine, job: Job, deadline: float | None, on_progress: OnProgress | None
    ) -> None:
        self.failure: KernelError | None = None
        try:
            progress = _wait(engine, deadline, on_progress)
        except ClusterError:
            raise
        except BaseException as error:
            self.interruption = error
            engine.request_stop(Stop.INTERRUPTED)
            progress = _wait(engine)

        last_stop = progress.stop
        if last_stop != Stop.DIVERGED and (last_stop != Stop.FINISHED or progress.has_faults):
            self.failure = failures.explain(job, progress, engine)
        if last_stop not in (Stop.FINISHED, Stop.DIVERGED):
            engine.abort()
            last_stop = _wait(engine).stop
        self.retired = progress.retired
        log = engine.ask_noc("log")
        self.schedule = replace(job.schedule, log=log)
        self.findings: bytes = engine.ask_noc("observed") if job.watch else b""
        self.censuses = engine.ask("take_census") if job.watch else []
        self.timing = read_timing(job, engine) if job.schedule.is_timed else None
        self.stats = Stats(self.schedule, *engine.ask_noc("tally")) if job.is_counted else None
        self.changes = engine.finish()
        if last_stop == Stop.DIVERGED:
            raise self.interruption or schedules.divergence(job.schedule, log)


def execute(
    engine: Engine,
    store: Store,
    job: Job,
    timeout: float | None = None,
    on_progress: OnProgress | None = None,
    *,
    check: bool = False,
    stats: bool = False,
) -> Run:
    """`store` holds the job's memory, and takes the result. A failed run leaves what it wrote."""
    started = time.perf_counter()
    watched = (
        replace(job, watch=Watch([poll.pc for poll in find_polls(job.kernel.code)]))
        if check
        else job
    )
    attempt = _Attempt(engine, store, replace(watched, is_counted=stats), timeout, on_progress)
    try:
        is_checked = check and not attempt.interruption
        races = _races(engine, store, job, attempt, on_progress) if is_checked else []
    finally:
        for extents in attempt.changes:
            store.adopt(extents)

    prints = Layout(job.config).prints(store, job.entry.shire_mask)
    seconds = time.perf_counter() - started
    run = Run(attempt.retired, prints, seconds, attempt.schedule, job, attempt.changes, races)
    run.timing = attempt.timing
    run.stats = attempt.stats
    if attempt.interruption:
        if attempt.failure and isinstance(attempt.interruption, KeyboardInterrupt | Aborted):
            attempt.interruption.add_note(str(attempt.failure))
            vars(attempt.interruption)["run"] = run
        raise attempt.interruption
    if attempt.failure:
        attempt.failure.run = run
        raise attempt.failure
    return run


def _races(
    engine: Engine, store: Store, job: Job, attempt: _Attempt, on_progress: OnProgress | None
) -> list[Race]:
    regions = Regions(job)
    suspects = find_suspects(attempt.censuses, regions)
    if len(suspects) or attempt.findings:
        replay = replace(
            job, schedule=attempt.schedule, is_exact_replay=True, watch=Watch([], suspects)
        )
        attempt = _Attempt(engine, store, replay, None, on_progress)
        if attempt.interruption:
            raise attempt.interruption
    return describe(job, regions, attempt.findings)


def _wait(
    engine: Engine, deadline: float | None = None, on_progress: OnProgress | None = None
) -> Progress:
    while not (progress := engine.advance(PROGRESS_SECONDS)).stop:
        if deadline and time.perf_counter() > deadline:
            engine.request_stop(Stop.TIME_LIMIT)
        if on_progress:
            on_progress(progress.retired)
    return progress
