"""The chip's work from idle to idle, in legs.

A leg ends when a launch ends, or when the host needs the chip. Then no message is in flight, and
the store has all that the homes hold. So the host may copy and launch, and the shires that go on
only take a new image of memory. Their harts and caches stay as they are.
"""

import logging
from collections.abc import Callable
from dataclasses import replace
from itertools import chain

from etdist.driver.flight import Flight
from etdist.driver.run import Run
from etdist.engines.base import Engine, Progress
from etdist.engines.setup import Stage
from etdist.errors import ActorLost, ClusterError, Divergence
from etdist.firmware import trace
from etdist.firmware.layout import Layout, trace_memory
from etdist.jobs import schedules
from etdist.jobs.job import Job, Leg
from etdist.report import failures
from etdist.report.lapses import describe_lapses
from etdist.report.stats import Stats
from etdist.report.timing import read_timing
from memsys.storage.store import NO_EXTENTS, Extents, Store
from noc.noc import TeamStart
from noc.router import MOST_TEAMS, Stop

PROGRESS_SECONDS = 0.1
MOST_RESTARTS = 5
# A pause undoes the fetches in flight, so each node gets some steps first.
LEAST_STEPS = 3
NOT_BEGUN = Progress(Stop.NONE, 0, 0, [], False)


class Session:
    """An error that a method raises ends the session. The caller must then abandon the engine."""

    def __init__(self, engine: Engine, store: Store) -> None:
        self._engine, self._store = engine, store
        self.flights: list[Flight] = []
        self.rest = Stop.PAUSED  # or HUNG; NONE while the chip runs
        self.is_in_leg = False
        self.has_left_log = False
        self._legs: list[Leg] = []
        self._starts: list[Job] = []
        self._log: bytes | None = None  # for this leg to follow
        self._progress = NOT_BEGUN
        self._launches = self._restarts = 0
        self._first_memory = self._left_memory = self._writes = NO_EXTENTS

    @property
    def is_seeded(self) -> bool:
        return any(each.job.schedule.seed is not None for each in self.flights)

    @property
    def busy(self) -> int:
        return sum(each.mask for each in self.flights)

    def add(self, job: Job) -> Flight:
        """Between legs, once the store has what the firmware gives the kernel."""
        mask = job.entry.shire_mask
        if len(self.flights) == MOST_TEAMS or mask & self.busy:
            raise Divergence(f"the replay diverges: the shires {mask:#x} cannot take a launch")
        job = replace(job, memory=NO_EXTENTS, legs=(), number=self._launches)
        self._launches += 1
        self._starts.append(job)
        self.flights.append(Flight(job, Layout(job.config).trace_parts(self._store, mask)))
        return self.flights[-1]

    def enter(self, leg: Leg) -> list[Flight]:
        """Repeat what the host did before a recorded leg. The next leg follows its log."""
        self._store.adopt(leg.writes)
        started, self._log = list(map(self.add, leg.starts)), leg.log
        if not self.flights:
            raise Divergence("the replay diverges: it has a leg with no launch")
        return started

    def play_leg(self, on_poll: Callable[[], object] = lambda: None) -> list[Flight]:
        """With no host to wait for, a chip that sleeps has hung."""
        while (ended := self.advance(PROGRESS_SECONDS)) is None:
            self.flights[0].is_given_up = self.rest == Stop.HUNG
            on_poll()
        return ended

    def advance(self, seconds: float, *, should_pause: bool = False) -> list[Flight] | None:
        """Run for about that long, or to a rest. If the leg ends, give the launches that have."""
        try:
            return self._advance(seconds, should_pause)
        except ActorLost as loss:
            if len(self.flights) == 1 and (interruption := self.flights[0].interruption):
                raise interruption from None
            if self._restarts == MOST_RESTARTS:
                raise ClusterError(f"gave up after {MOST_RESTARTS} restarts: {loss}") from loss
            logging.getLogger("etdist").warning("etdist: %s; starting the launch again", loss)
            self._restarts += 1
            self.is_in_leg, self.rest = False, Stop.NONE
            return None

    def _advance(self, seconds: float, should_pause: bool) -> list[Flight] | None:
        for flight in self.flights:
            flight.is_given_up &= self.rest == Stop.HUNG
        stops = [(each.reason_to_stop, team) for team, each in enumerate(self.flights)]
        reason, team = next((stop for stop in stops if stop[0]), (Stop.NONE, 0))
        if not self.is_in_leg:
            self._begin_leg()
        elif self.rest and (reason or should_pause):
            return self._end_leg(reason or Stop.PAUSED, team)
        elif self.rest == Stop.PAUSED:
            self._engine.go_on("next_slice")
        elif should_pause and self._progress.steps > LEAST_STEPS * (self.busy.bit_count() + 1):
            reason = reason or Stop.PAUSED
        self.rest = Stop.NONE
        if reason:
            self._engine.request_stop(reason, team)
        try:
            self._progress = progress = self._engine.advance(seconds)
        except BaseException as error:
            if isinstance(error, ClusterError) or self.flights[0].interruption:
                raise
            self.flights[0].interruption = error
            return None
        for flight, own in zip(self.flights, progress.teams, strict=True):
            flight.retired = own.retired
        return self._take_stop(progress) if progress.stop else None

    def _take_stop(self, progress: Progress) -> list[Flight] | None:
        self.has_left_log = self._log is not None and not progress.is_replay
        if self._log is not None or progress.stop not in (Stop.HUNG, Stop.PAUSED):
            return self._end_leg(progress.stop, progress.subject)
        for team, own in enumerate(progress.teams):
            if own.has_finished:
                return self._end_leg(Stop.PAUSED, team)
            if own.has_faults and progress.stop == Stop.HUNG:
                return self._end_leg(Stop.HUNG, team)
        self.rest = progress.stop
        return None

    def _begin_leg(self) -> None:
        if self._restarts and self._legs:
            self._catch_up()
        memory = self._store.snapshot()
        if self._legs:
            self._writes = memory.since(self._left_memory)
        else:
            self._first_memory = memory
        flights = self.flights
        stage = Stage(
            tuple(each.job for each in flights),
            tuple(TeamStart(f.mask, f.retired_earlier, f.job.max_instructions) for f in flights),
            sum(job.entry.shire_mask for job in self._starts),
            memory,
            self._log,
            self.is_seeded and not all(each.is_waited_for for each in flights),
            len(self._legs),
        )
        self._engine.begin(stage, self._store)
        self._progress, self.is_in_leg = NOT_BEGUN, True

    def _catch_up(self) -> None:
        """Bring new actors to where this leg begins."""
        first = replace(self._legs[0].starts[0], memory=self._first_memory)
        again = Session(self._engine, first.new_store())
        for leg in self._legs:
            again.enter(leg)
            again.play_leg()

    def _end_leg(self, reason: Stop, team: int) -> list[Flight]:
        engine, progress = self._engine, self._progress
        stopped = None
        if reason not in (Stop.FINISHED, Stop.DIVERGED):
            if reason != Stop.PAUSED:
                self._judge(stopped := self.flights[team], reason, may_have_failed=True)
            engine.go_on("abort", reason, team)
            while not (progress := engine.advance(PROGRESS_SECONDS)).stop:
                pass
        log = engine.ask_noc("log")
        if progress.stop == Stop.DIVERGED:
            raise self.flights[0].interruption or schedules.divergence(self._log or b"", log)

        teams = zip(self.flights, progress.teams, strict=True)
        ended = {flight: own for flight, own in teams if own.has_finished}
        for flight, own in ended.items():
            if flight is not stopped:
                self._judge(flight, Stop.FINISHED, may_have_failed=own.has_faults or own.has_lapses)
            flight.run = self._measure(flight, log)
            if own.has_lapses:
                lapses = chain(*engine.ask("lapses", shires=flight.mask))
                flight.run.warnings = describe_lapses(flight.job, lapses)
        changes = engine.finish()
        for extents in changes:
            self._store.adopt(extents)

        self._legs.append(Leg(self._writes, tuple(self._starts), log))
        self._starts, self._restarts = [], 0
        self.is_in_leg, self.rest = False, Stop.PAUSED
        self.flights = [each for each in self.flights if each not in ended]
        for flight in self.flights:
            flight.retired_earlier = flight.retired
        for flight in ended:
            self._complete(flight, changes)
        self._left_memory = self._store.snapshot() if self.flights else NO_EXTENTS
        return list(ended)

    def _judge(self, flight: Flight, reason: Stop, *, may_have_failed: bool) -> None:
        flight.failure = None
        if may_have_failed:
            flight.failure = failures.explain(flight.job, reason, flight.retired, self._engine)
        if flight.on_end:
            flight.on_end(flight.failure)

    def _measure(self, flight: Flight, log: bytes) -> Run:
        """What only the engine knows."""
        job, engine = flight.job, self._engine
        plain = replace(job, memory=self._first_memory, watch=None, is_counted=False)
        run = Run(flight.retired, [], 0, replace(job.schedule, log=log), plain, [], flight.traces)
        if job.watch:
            flight.findings, flight.censuses = engine.ask_noc("observed"), engine.ask("take_census")
        run.timing = read_timing(job, engine) if job.schedule.is_timed else None
        run.stats = Stats(run.schedule, *engine.ask_noc("tally")) if job.is_counted else None
        return run

    def _complete(self, flight: Flight, changes: list[Extents]) -> None:
        run, store = flight.run, self._store
        assert run
        has_own_trace = Layout(run.job.config).end_trace(store, flight.traces)
        is_shared = len(self._legs) > 1 or self._launches > 1
        if is_shared:
            run.job = replace(run.job, legs=tuple(self._legs))
            log = b"".join(leg.log or b"" for leg in self._legs)
            run.schedule = replace(run.schedule, log=log, is_shared=True)
        if is_shared or has_own_trace:
            changes = [store.snapshot().since(self._first_memory)]
        run.changes, run.prints = changes, trace.read_prints(flight.traces, *trace_memory(store))
        run.seconds_on_host = flight.seconds
