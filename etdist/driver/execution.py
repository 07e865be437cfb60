"""Sees one job through on an engine, with no host beside it."""

import time
from collections.abc import Callable
from dataclasses import replace

from etdist.check.census import find_suspects
from etdist.check.polls import find_polls
from etdist.check.race import Race
from etdist.check.wording import describe
from etdist.driver.flight import Flight, OnEnd
from etdist.driver.run import Run
from etdist.driver.session import Session
from etdist.engines.base import Engine
from etdist.errors import Divergence, InputError
from etdist.jobs import schedules
from etdist.jobs.job import Job, Leg
from etdist.jobs.regions import Regions
from etdist.report.lapses import add_findings
from memsys.storage.store import NO_EXTENTS, Store
from shires.shire import Watch

OnProgress = Callable[[int], object]


def execute(
    engine: Engine,
    store: Store,
    job: Job,
    timeout: float | None = None,
    on_progress: OnProgress | None = None,
    *,
    check: bool = False,
    stats: bool = False,
    on_end: OnEnd | None = None,
) -> Run:
    """`store` holds the job's memory, and takes the result. A failed run leaves what it wrote."""
    if check and job.legs:
        raise InputError(
            "this run shared the chip with other launches or copies, and only a launch "
            "that runs alone can be checked"
        )
    watch = Watch([poll.pc for poll in find_polls(job.kernel.code)]) if check else job.watch
    job = replace(job, watch=watch, is_counted=stats)
    flight = _fly(engine, store, job, timeout, on_progress, on_end)
    if flight.run and check and not flight.interruption:
        add_findings(flight.run, _races(engine, flight, flight.run, on_progress))
        flight.run.seconds_on_host = flight.seconds
    return flight.outcome()


def _fly(
    engine: Engine,
    store: Store,
    job: Job,
    timeout: float | None,
    on_progress: OnProgress | None,
    on_end: OnEnd | None = None,
) -> Flight:
    """The job's own, unless the replay of a shared run is stopped in an earlier launch."""
    session, began, own = Session(engine, store), time.perf_counter(), None
    for leg in job.legs or [Leg(NO_EXTENTS, (job,), job.schedule.log)]:
        for flight in session.enter(leg):
            flight.job = replace(
                flight.job, is_exact_replay=job.is_exact_replay, buffers=job.buffers
            )
            flight.began, flight.timeout = began, timeout
            if flight.job.number == job.number:
                own, flight.on_end = flight, on_end
        if job.legs:
            schedules.check_log(leg.log, session.busy)
        try:
            ended = session.play_leg(lambda: session.flights[0].report(on_progress))
        except BaseException:
            engine.abandon()
            raise
        if own and own in ended:
            return own
        for flight in ended:
            if flight.interruption or session.has_left_log:
                return flight
    raise Divergence("the replay diverges: the schedule ends, but the kernel has not")


def _races(engine: Engine, first: Flight, run: Run, on_progress: OnProgress | None) -> list[Race]:
    regions, findings = Regions(run.job), first.findings
    suspects = find_suspects(first.censuses, regions)
    if len(suspects) or findings:
        replay = replace(run.repetition, watch=Watch([], suspects))
        second = _fly(engine, replay.new_store(), replay, None, on_progress)
        if second.interruption:
            raise second.interruption
        findings = second.findings
    return describe(run.job, regions, findings)
