"""Sees a job through on an engine."""

import time
from collections.abc import Callable
from dataclasses import replace

from etdist import failures, schedules
from etdist.engines.base import Engine, Progress
from etdist.job import Job
from etdist.layout import Layout
from etdist.run import Run
from memsys.store import Store
from noc.router import Stop

PROGRESS_SECONDS = 0.1


def execute(
    engine: Engine,
    store: Store,
    job: Job,
    timeout: float | None = None,
    on_progress: Callable[[int], object] | None = None,
) -> Run:
    """`store` holds the job's memory, and takes the result. A failed run leaves what it wrote."""
    started = time.perf_counter()
    interruption: BaseException | None = None
    engine.begin(job, store)
    try:
        progress = _watch(engine, started + timeout if timeout else None, on_progress)
    except BaseException as error:
        interruption = error
        engine.request_stop(Stop.INTERRUPTED)
        progress = _watch(engine)

    failure = None
    last_stop = progress.stop
    if last_stop != Stop.DIVERGED and (last_stop != Stop.FINISHED or progress.has_faults):
        failure = failures.explain(job, progress, engine)
    if last_stop not in (Stop.FINISHED, Stop.DIVERGED):
        engine.abort()
        last_stop = _watch(engine).stop
    log, changes = engine.ask_noc("log"), engine.finish()
    if last_stop == Stop.DIVERGED:
        raise interruption or schedules.divergence(job.schedule, log)
    for extents in changes:
        store.adopt(extents)

    prints = Layout(job.config).prints(store, job.entry.shire_mask)
    schedule = replace(job.schedule, log=log)
    run = Run(progress.retired, prints, time.perf_counter() - started, schedule, job, changes)
    if interruption:
        if failure and isinstance(interruption, KeyboardInterrupt):
            interruption.add_note(str(failure))
            vars(interruption)["run"] = run
        raise interruption
    if failure:
        failure.run = run
        raise failure
    return run


def _watch(
    engine: Engine,
    deadline: float | None = None,
    on_progress: Callable[[int], object] | None = None,
) -> Progress:
    while not (progress := engine.advance(PROGRESS_SECONDS)).stop:
        if deadline and time.perf_counter() > deadline:
            engine.request_stop(Stop.TIME_LIMIT)
        if on_progress:
            on_progress(progress.retired)
    return progress
