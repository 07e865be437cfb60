"""Takes checked launches from their census to their findings, by playing them again.

To check a recording of one session, shared or not, call `races_in(recording, engine)`. It gives
the findings of each job, which `take_findings` puts on that job's run.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, lru_cache, partial

import numpy as np
from numpy.typing import NDArray

from etdist.check.census import Census, find_suspects, pattern_of
from etdist.check.observer import Verdict
from etdist.check.race import Race
from etdist.check.roles import find_roles
from etdist.check.rounds import Patterns, watch_in_rounds
from etdist.check.wording import describe
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions, OnProgress
from etdist.driver.playback import play_until_its_job
from etdist.driver.run import Run
from etdist.driver.session import OnStop
from etdist.elf import Elf
from etdist.engines import runtime
from etdist.engines.base import ALL_SHIRES, Engine
from etdist.engines.local import LocalEngine
from etdist.jobs.job import Job
from etdist.jobs.recording import Recording
from etdist.report.lapses import with_findings
from etdist.report.stopped import callers_on
from noc.config import Config
from shires.shire import Shire, Watch

OnFound = Callable[[Run, list[Race]], object]


@lru_cache(maxsize=256)
def _roles_in(elf: Elf) -> bytes:
    key = f"{hashlib.sha256(repr(elf.code).encode()).hexdigest()}-roles"
    return runtime.cache().obtain(key, partial(find_roles, tuple(elf.code)))


def with_census(job: Job) -> Job:
    return replace(job, watch=Watch(_roles_in(job.kernel.elf)))


def with_watch(recording: Recording, suspects: NDArray[np.int64]) -> Recording:
    """The same, with these rows of `Suspect`s watched in every job."""
    return recording.with_each(
        lambda job: replace(job, watch=Watch(_roles_in(job.kernel.elf), suspects), is_counted=False)
    )


def play_through(
    recording: Recording,
    engine: Engine,
    progress: OnProgress | None = None,
    on_stop: OnStop = lambda *_: None,
) -> list[Launch]:
    """The launches that end, up to the one that the recording is about, and with it."""
    ended = list(play_until_its_job(recording, engine, LaunchOptions(progress=progress), on_stop))
    if ended[-1].interruption:
        raise ended[-1].interruption
    return ended


def _races_among(
    suspects: NDArray[np.void], recording: Recording, engine: Engine, progress: OnProgress | None
) -> list[list[Race]]:
    findings: list[bytes] = []

    def replay(rows: NDArray[np.int64]) -> bytes:
        verdict: Verdict = play_through(with_watch(recording, rows), engine, progress)[-1].observed
        findings.append(verdict.findings)
        return verdict.doubts

    watch_in_rounds(suspects, replay)
    return describe(recording.jobs, b"".join(findings), cache(partial(callers_on, engine)))


def races_in(
    recording: Recording, engine: Engine, progress: OnProgress | None = None
) -> list[list[Race]]:
    """The findings of each job."""
    ended = play_through(recording.with_each(with_census), engine, progress)
    censuses: list[Census] = engine.on_shires(ALL_SHIRES, Shire.take_census)  # of the unfinished
    while ended:
        censuses += ended.pop().censuses
    suspects = find_suspects(censuses, recording)
    censuses.clear()
    return _races_among(suspects, recording, engine, progress)


def take_findings(run: Run, races: list[Race]) -> list[Race]:
    """Add them to the run, with its lapses that count as findings. Gives all that were added."""
    added, run.warnings = with_findings(races, run.warnings)
    run.found += added
    return added


def _check_alone(launch: Launch, run: Run, engine: Engine, patterns: Patterns) -> list[Race]:
    """The run took its own census. If that shows nothing suspect, it is not played again."""

    def stop_if_interrupted(_: int) -> None:
        if launch.interruption:
            raise launch.interruption

    if launch.interruption:
        return []
    suspects, races = find_suspects(launch.censuses, run.recording), list[Race]()
    if launch.observed.findings or len(suspects):
        # Another seed is another order, which may have races of its own.
        pattern = hash(
            (run.job.kernel, run.job.schedule.seed, pattern_of(launch.censuses, suspects))
        )
        if launch.observed.findings or not patterns.is_trusted(pattern):
            [races] = _races_among(suspects, run.recording, engine, stop_if_interrupted)
        patterns.note(pattern, is_clean=not races)
    run.seconds_on_host = launch.seconds
    return take_findings(run, races)


@contextmanager
def spare_engine(config: Config, idle: Engine | None) -> Iterator[Engine]:
    """The Device's own engine if it is idle, and else a chip in this process."""
    if idle:
        yield idle
    else:
        with closing(LocalEngine(config, "hot")) as engine:
            yield engine


class Checking:
    """Launches that share the chip are checked together, once it is idle."""

    def __init__(self, on_found: OnFound) -> None:
        self._on_found, self._patterns = on_found, Patterns()
        self._waiting: list[Run] = []  # checked runs that ended while others went on

    def take(self, ended: Sequence[Launch], idle: Engine | None) -> None:
        """These launches have ended with a leg. `idle` is the engine, if no other goes on."""
        last = ended[-1]
        if idle and last.run and last.job.watch and not last.run.recording.is_shared:
            self._on_found(last.run, _check_alone(last, last.run, idle, self._patterns))
            return
        for run in (each.run for each in ended if each.run and each.job.watch):
            self._on_found(run, take_findings(run, []))
            run.find_races = cache(partial(_races_so_far, run.recording))
            self._waiting.append(run)
        if idle:
            waiting, self._waiting = self._waiting, []
            # After Ctrl-C, each run finds its own races if they are asked for.
            if last.run and not isinstance(last.interruption, KeyboardInterrupt):
                self._check(waiting, last.run.recording, idle)

    def flush(self, runs: Iterable[Run]) -> None:
        """Check those of the runs that still wait, without waiting for their sessions' ends."""
        by_session = defaultdict[Job, list[Run]](list)
        for run in runs:
            by_session[run.recording.jobs[0]].append(run)
        for together in by_session.values():
            longest = max((run.recording for run in together), key=lambda each: len(each.legs))
            self._check(together, longest, None)

    def _check(self, runs: list[Run], recording: Recording, idle: Engine | None) -> None:
        if runs := [run for run in runs if run.find_races]:
            with spare_engine(recording.job.config, idle) as engine:
                races = races_in(recording, engine)
            for run in runs:
                run.find_races = None
                self._on_found(run, take_findings(run, races[run.recording.number]))


def _races_so_far(recording: Recording) -> list[Race]:
    with spare_engine(recording.job.config, None) as engine:
        return races_in(recording, engine)[recording.number]
