"""Runs jobs on an engine, from one idle chip to the next, in legs.

A leg ends when a launch ends, or when the host needs the chip. Then no message is in flight, and
the store has all that the homes hold. So the host may copy and launch, and the shires that go on
only take a new image of memory. Their harts and caches stay as they are.
"""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from etdist.driver.launch import Launch
from etdist.driver.lookout import Lookout
from etdist.driver.options import LaunchOptions
from etdist.driver.rubbish import Rubbish
from etdist.driver.run import Run
from etdist.engines.base import Engine, Progress
from etdist.errors import ActorLost, ClusterError, Divergence, KernelError
from etdist.firmware import trace
from etdist.firmware.layout import Layout, trace_memory
from etdist.jobs import schedules
from etdist.jobs.job import Span
from etdist.jobs.labels import Label
from etdist.jobs.recording import Leg, Recording
from etdist.report import failures
from etdist.report.lapses import describe_lapses
from etdist.report.stats import Stats
from etdist.report.timing import launch_cycles, read_timing
from memsys.addresses import EXTENT, LINE, place_of
from memsys.service import MemoryService
from memsys.state import MAX_HARTS
from memsys.storage.store import NO_EXTENTS, Extents, Store
from memsys.timing.costs import CYCLE, NEVER
from noc.noc import Noc
from noc.router import MOST_TEAMS, Stop
from shires.shire import LegTime, Shire

PROGRESS_SECONDS = 0.1
MOST_RESTARTS = 5
# A pause undoes the fetches in flight, so each node gets some steps first.
LEAST_STEPS = 3
CONTROL_EXTENTS = frozenset(
    place_of(trace.CONTROL_BLOCKS + hart * LINE) // EXTENT for hart in range(MAX_HARTS)
)
NOT_BEGUN = Progress(Stop.NONE, 0, 0, [], False)

# Is called as a launch ends. If it was stopped, its caches are still as they were.
OnStop = Callable[[Launch, KernelError | None], object]


class Session:
    """An error that a method raises ends the session. The caller must then abandon the engine."""

    def __init__(self, engine: Engine, store: Store, on_stop: OnStop = lambda *_: None) -> None:
        self._engine, self._store, self._on_stop = engine, store, on_stop
        self.running: list[Launch] = []  # oldest first
        self.rest = Stop.PAUSED  # or HUNG; NONE while the chip runs
        self.is_in_leg = False
        self.has_left_log = False
        self._rubbish = Rubbish(store)
        self.legs: list[Leg] = []  # that have ended
        self._leg = Leg(())  # that runs, or comes next
        self._progress, self._restarts = NOT_BEGUN, 0
        self._first_memory = self._left_memory = NO_EXTENTS
        self._now = 0  # in a timed session, the instant at which the last leg ended
        self._awaits_company = False
        self._lookout: Lookout | None = None  # once the leg has run for a while

    @property
    def is_repeatable(self) -> bool:
        """Whether its order must not depend on the host's pace."""
        return self._is_timed or any(each.job.schedule.seed is not None for each in self.running)

    @property
    def _is_timed(self) -> bool:
        return any(each.job.schedule.is_timed for each in self.running)

    @property
    def is_sliced(self) -> bool:
        """Whether the chip rests now and then, so that commands come in at repeatable points."""
        sharing = [each for each in self.running if not each.options.is_alone]
        if self._is_timed:
            return bool(sharing) and self._leg.log is None
        return self.is_repeatable and any(each.queue.is_stream for each in sharing)

    @property
    def busy(self) -> int:
        return sum(each.shire_mask for each in self.running)

    def add(self, launch: Launch) -> None:
        """Take on a launch that has its job. Call this between legs."""
        mask, replay = launch.shire_mask, launch.options.replay
        if len(self.running) == MOST_TEAMS or mask & self.busy:
            raise Divergence(f"the replay diverges: the shires {mask:#x} cannot take a launch")
        if self.running and launch.job.schedule.is_timed != self._is_timed:
            raise Divergence("the replay diverges: timed and untimed launches share the chip")
        launch.began = launch.began or time.perf_counter()
        self.running.append(launch)
        self._awaits_company = self._is_timed and self.is_sliced
        starts = (*self._leg.starts, launch.job)
        self._leg = replace(self._leg, starts=starts, log=replay.log if replay else self._leg.log)

    def admit(self, buffers: dict[Span, Label]) -> None:
        """Let running kernels use the buffers that were made after their start."""
        for launch in self.running:
            launch.job.buffers.update(buffers)

    def follow(self, leg: Leg, options: LaunchOptions) -> list[Launch]:
        """Repeat what the host did before a recorded leg, which then follows its log."""
        self._store.adopt(leg.writes)
        self._leg = Leg((), leg.log, is_exact=True)
        launches = [Launch.of(job, options, self._store) for job in leg.starts]
        for launch in launches:
            self.add(launch)
        if not self.running:
            raise Divergence("the replay diverges: it has a leg with no launch")
        if leg.log is not None:
            schedules.check_log(leg.log, self.busy)
        return launches

    def finish_leg(self) -> list[Launch]:
        """With no host to wait for, a chip that sleeps has hung."""
        while (ended := self.advance(PROGRESS_SECONDS)) is None:
            self.running[0].has_hung = self.rest == Stop.HUNG
            self.running[0].report_progress()
        return ended

    def advance(self, seconds: float, *, should_pause: bool = False) -> list[Launch] | None:
        """Run for about that long, or to a rest. If the leg ends, give the launches that have."""
        if self._awaits_company:
            # Timed launches that are given together start together, or they would not compete.
            self._awaits_company = False
            return None
        try:
            return self._advance(seconds, should_pause)
        except ActorLost as loss:
            if len(self.running) == 1 and (interruption := self.running[0].interruption):
                raise interruption from None
            if self._restarts == MOST_RESTARTS:
                raise ClusterError(f"gave up after {MOST_RESTARTS} restarts: {loss}") from loss
            logging.getLogger("etdist").warning("etdist: %s; starting the launch again", loss)
            self._restarts += 1
            self.is_in_leg, self.rest = False, Stop.NONE
            return None

    def _advance(self, seconds: float, should_pause: bool) -> list[Launch] | None:
        for launch in self.running:
            launch.has_hung &= self.rest == Stop.HUNG
        stops = [(each.reason_to_stop, team) for team, each in enumerate(self.running)]
        reason, team = next((stop for stop in stops if stop[0]), (Stop.NONE, 0))
        if not self.is_in_leg:
            self._begin_leg()
        elif self.rest and (reason or should_pause):
            return self._end_leg(reason or Stop.PAUSED, team)
        elif self.rest == Stop.PAUSED:
            self._engine.go_on(Noc.next_slice)
        elif self._wants_pause(should_pause=should_pause):
            reason = reason or Stop.PAUSED
        self.rest = Stop.NONE
        if reason:
            self._engine.request_stop(reason, team)
        began = time.perf_counter()
        try:
            self._progress = progress = self._engine.advance(seconds)
        except BaseException as error:
            if isinstance(error, ClusterError) or self.running[0].interruption:
                raise
            self.running[0].interruption = error
            return None
        for launch, own in zip(self.running, progress.teams, strict=True):
            launch.retired = own.retired
        is_going_on = progress.stop in (Stop.NONE, Stop.PAUSED)
        if is_going_on and self._leg.log is None:
            self._lookout = self._lookout or Lookout()
            self._lookout.add(time.perf_counter() - began)
        return self._take_stop(progress) if progress.stop else None

    def _wants_pause(self, *, should_pause: bool) -> bool:
        if should_pause and self._progress.steps > LEAST_STEPS * (self.busy.bit_count() + 1):
            return True
        return bool(self._lookout and self._lookout.is_due and not self._leg.is_sliced)

    def _take_stop(self, progress: Progress) -> list[Launch] | None:
        is_replay = self._leg.log is not None
        self.has_left_log = is_replay and not progress.is_replay
        if is_replay or progress.stop not in (Stop.HUNG, Stop.PAUSED):
            return self._end_leg(progress.stop, progress.subject)
        for team, own in enumerate(progress.teams):
            if own.has_finished:
                return self._end_leg(Stop.PAUSED, team)
            if own.has_faults and progress.stop == Stop.HUNG:
                return self._end_leg(Stop.HUNG, team)
        self.rest = progress.stop
        if self.rest == Stop.PAUSED and self._lookout:
            self._look(self._lookout)
        return None

    def _look(self, lookout: Lookout) -> None:
        """Only a slice's end lets commands in, so a pause for a look does not change the run."""
        was_due = lookout.is_due
        if was_due:
            lookout.look(self.running, self._engine)
        if lookout.has_hung:
            self.rest = Stop.HUNG
        elif was_due and not self._leg.is_sliced:
            self.rest = Stop.NONE
            self._engine.go_on(Noc.resume)

    def _begin_leg(self) -> None:
        if self._restarts and self.legs:
            self._catch_up()
        memory = self._store.snapshot()
        if not self._restarts:
            self._first_memory = self._first_memory if self.legs else memory
            resumed = self.running[: len(self.running) - len(self._leg.starts)]
            self._leg = replace(
                self._leg,
                writes=memory.since(self._left_memory) if self.legs else NO_EXTENTS,
                resumes=tuple((each.job, each.retired) for each in resumed),
                number=len(self.legs),
                is_sliced=self.is_sliced,
            )
            if seeded := [job for job in self._leg.starts if job.schedule.seed is not None]:
                for job in seeded:
                    self._rubbish.strew(job)
                memory = self._store.snapshot()
        self._engine.begin(self._leg, self._store, memory, self._time_leg())
        self._progress, self.is_in_leg, self._lookout = NOT_BEGUN, True, None

    def _time_leg(self) -> LegTime:
        """A timed kernel that joins others starts once the firmware has launched it."""
        leg, start = self._leg, self._now
        if self._is_timed and leg.resumes and leg.starts:
            start += launch_cycles(leg.starts[0]) * CYCLE
        for launch in self.running[len(leg.resumes) :]:
            launch.start_instant = start
        return LegTime(self._now, start)

    def _catch_up(self) -> None:
        """Bring new actors to where this leg begins."""
        again = Session(self._engine, Recording(self._first_memory, tuple(self.legs)).new_store())
        for leg in self.legs:
            again.follow(leg, LaunchOptions())
            again.finish_leg()

    def _end_leg(self, reason: Stop, team: int) -> list[Launch]:
        engine, progress, stopped = self._engine, self._progress, None
        if reason == Stop.HUNG and self._lookout and self._lookout.has_hung:
            reason = Stop.FUTILE
        if reason not in (Stop.FINISHED, Stop.DIVERGED):
            if reason != Stop.PAUSED:
                self._judge(stopped := self.running[team], reason, may_have_failed=True)
            engine.go_on(Noc.abort, reason, team)
            while not (progress := engine.advance(PROGRESS_SECONDS)).stop:
                pass
        log = engine.on_noc(Noc.log)
        if progress.stop == Stop.DIVERGED:
            raise self.running[0].interruption or schedules.divergence(self._leg.log or b"", log)

        legs = (*self.legs, replace(self._leg, log=log))
        teams = zip(self.running, progress.teams, strict=True)
        ended = {launch: own for launch, own in teams if own.has_finished}
        for launch, own in ended.items():
            if launch is not stopped:
                self._judge(launch, Stop.FINISHED, may_have_failed=own.has_faults or own.has_lapses)
            launch.run = self._measure(launch, legs, has_lapses=own.has_lapses)
        if any(launch.job.watch for launch in ended):
            observed = engine.on_noc(Noc.observed, len(ended) == len(self.running))
            for launch in ended:
                launch.observed = observed
        now, is_asleep = self._end_timed_leg(sum(each.shire_mask for each in ended))
        changes = engine.finish()
        for extents in changes:
            self._store.adopt(extents)

        self.legs, self._leg, self._restarts = list(legs), Leg(()), 0
        self.is_in_leg, self.rest = False, Stop.PAUSED
        self.running = [each for each in self.running if each not in ended]
        self._now = now
        if not self.running:
            self._rubbish.sweep()
        for launch in self.running:
            launch.asleep_at = launch.seconds_until(now) if is_asleep else None
        for launch in ended:
            self._read_results(launch, changes)
        self._left_memory = self._store.snapshot() if self.running else NO_EXTENTS
        return list(ended)

    def _end_timed_leg(self, ended_shires: int) -> tuple[int, bool]:
        """The instant that the chip has come to, and whether every hart that is left waits."""
        if not self._is_timed:
            return 0, False
        if ended_shires == self.busy:
            if l3 := self.running[0].l3:
                l3.leave(self._engine.on_service(MemoryService.take_l3))
            return 0, False
        ended = self._engine.on_shires(ended_shires, Shire.times)
        others = self._engine.on_shires(self.busy & ~ended_shires, Shire.times)
        floor = min(each.floor for each in others)
        reached = [each.latest for each in others] if floor == NEVER else [floor]
        return max(self._now, *reached, *(each.latest for each in ended)), floor == NEVER

    def _judge(self, launch: Launch, reason: Stop, *, may_have_failed: bool) -> None:
        launch.failure = None
        if may_have_failed:
            launch.failure = failures.explain(launch.job, reason, launch.retired, self._engine)
        self._on_stop(launch, launch.failure)

    def _measure(self, launch: Launch, legs: tuple[Leg, ...], *, has_lapses: bool) -> Run:
        """The part of a run that only the engine knows."""
        job, engine = launch.job, self._engine
        recording = Recording(self._first_memory, legs)
        number = next(number for number, each in enumerate(recording.jobs) if each is job)
        run = Run(launch.retired, replace(recording, number=number), launch.traces)
        if has_lapses:
            lapses = chain(*engine.on_shires(launch.shire_mask, Shire.lapses))
            run.warnings = describe_lapses(job, lapses)
        if job.watch:
            launch.censuses = engine.on_shires(launch.shire_mask, Shire.take_census)
        run.timing = (
            read_timing(job, engine, launch.start_instant) if job.schedule.is_timed else None
        )
        run.stats = Stats(run.schedule, *engine.on_noc(Noc.tally)) if job.is_counted else None
        return run

    def _read_results(self, launch: Launch, changes: list[Extents]) -> None:
        run, store = launch.run, self._store
        assert run
        has_own_trace = Layout(run.job.config).end_trace(store, launch.traces)
        if run.recording.is_shared or has_own_trace:
            changes = [store.snapshot().since(self._first_memory)]
        if any(map(_may_have_traced, changes)):
            run.prints = trace.read_prints(launch.traces, *trace_memory(store))
        run.changes, run.seconds_on_host = changes, launch.seconds


def _may_have_traced(changes: Extents) -> bool:
    """A hart that traces moves the offset in its control block."""
    return not CONTROL_EXTENTS.isdisjoint(changes.numbers.tolist())
