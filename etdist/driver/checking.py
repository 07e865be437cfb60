"""Takes checked launches from their census to their findings, by playing them again.

To check a recording of one session, shared or not, call `races_in(recording, engine)`. It gives
the findings of each job, which `take_findings` puts on that job's run.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, partial

from etdist.check.census import Census, add_up, find_suspects
from etdist.check.polls import find_polls
from etdist.check.race import Race
from etdist.check.wording import describe
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions, OnProgress
from etdist.driver.playback import play_until_its_job
from etdist.driver.run import Run
from etdist.driver.session import OnStop
from etdist.engines.base import ALL_SHIRES, Engine
from etdist.engines.local import LocalEngine
from etdist.jobs.job import Job
from etdist.jobs.recording import Recording
from etdist.report.lapses import with_findings
from etdist.report.stopped import callers_on
from noc.config import Config
from shires.shire import Shire, Watch

OnFound = Callable[[Run, list[Race]], object]


def with_census(job: Job) -> Job:
    return replace(job, watch=Watch([poll.pc for poll in find_polls(job.kernel.code)]))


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


def races_in(
    recording: Recording,
    engine: Engine,
    progress: OnProgress | None = None,
    census: Census | None = None,
) -> list[list[Race]]:
    """The findings of each job. Without a census of all of them, one is taken first."""
    if census is None:
        ended = play_through(recording.with_each(with_census), engine, progress)
        unfinished = engine.on_shires(ALL_SHIRES, Shire.take_census)
        census = add_up([*unfinished, *(each for launch in ended for each in launch.censuses)])
    watch = Watch([], find_suspects(census, recording))
    last = play_through(recording.with_jobs(watch=watch, is_counted=False), engine, progress)[-1]
    return describe(recording.jobs, last.observed, cache(partial(callers_on, engine)))


def take_findings(run: Run, races: list[Race]) -> list[Race]:
    """Add them to the run, with its lapses that count as findings. Gives all that were added."""
    added, run.warnings = with_findings(races, run.warnings)
    run.found += added
    return added


def _check_alone(launch: Launch, run: Run, engine: Engine) -> list[Race]:
    """The run took its own census. If that shows nothing suspect, it is not played again."""

    def stop_if_interrupted(_: int) -> None:
        if launch.interruption:
            raise launch.interruption

    if launch.interruption:
        return []
    census, races = add_up(launch.censuses), list[Race]()
    launch.censuses = [census]
    if launch.observed or len(find_suspects(census, run.recording)):
        [races] = races_in(run.recording, engine, stop_if_interrupted, census)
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
        self._on_found = on_found
        self._waiting: list[Run] = []  # checked runs that ended while others went on

    def take(self, ended: Sequence[Launch], idle: Engine | None) -> None:
        """These launches have ended with a leg. `idle` is the engine, if no other goes on."""
        last = ended[-1]
        if idle and last.run and last.job.watch and not last.run.recording.is_shared:
            self._on_found(last.run, _check_alone(last, last.run, idle))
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
