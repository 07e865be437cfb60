"""Runs a recording's launches in a new order, from its memory and its seeds.

The host does what it did, and no sooner: before each leg, the launches that had ended by then
have ended again, and the others have come as far as they had, or wait.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from math import inf

import numpy as np

from etdist.driver.commands import Queue
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.driver.session import PROGRESS_SECONDS, Session
from etdist.engines.base import Engine
from etdist.errors import Aborted
from etdist.firmware import trace
from etdist.jobs import schedules
from etdist.jobs.edits import Edit
from etdist.jobs.job import Span
from etdist.jobs.recording import Leg, Recording
from memsys.addresses import EXTENT, LINE, place_of
from memsys.state import HARTS_PER_SHIRE
from memsys.storage.store import NO_EXTENTS, Extents
from noc.router import Stop

AT_ONCE = 1e-9  # as a timeout
STOPPED_AS_RECORDED = Aborted("the recorded run was interrupted here")


class FreshPlayback:
    def __init__(self, recording: Recording, engine: Engine, options: LaunchOptions) -> None:
        """Of the options, only `timeout` and `progress` count."""
        self.legs: list[Leg] = []  # in the new order, up to the last launch that has ended
        self._recording, self._engine, self._options = recording, engine, options
        self._stores, self._began = recording.new_stores(), time.perf_counter()
        self._card = recording.legs[0].card
        self._session = Session(engine, self._stores[self._card])
        self._edits: list[list[Edit]] = [[]]  # before each leg that has begun, and the next
        self._first = 0  # the session's first leg

    def __iter__(self) -> Iterator[Launch]:
        """Each launch as it ends."""
        legs = self._recording.legs
        for leg, after in zip(legs, [*legs[1:], None], strict=True):
            self._act_as_host(leg)
            try:
                yield from self._play(leg, after)
            except BaseException:
                self._engine.abandon()
                raise

    def _act_as_host(self, leg: Leg) -> None:
        if not self._session.running:
            self._card, self._first = leg.card, len(self.legs)
            self._session = Session(self._engine, self._stores[leg.card])
        private = [span for each in self._session.running for span in _private_spans(each)]
        for edit in *_edits_around(leg.writes, private), *leg.edits:
            edit.apply(self._stores[self._card])
            self._edits[-1].append(edit)
        for launch in self._session.follow(Leg(leg.starts), self._options) if leg.starts else ():
            launch.replay_began, launch.card = self._began, self._card
            # A seeded launch in a stream rests at repeatable points, where the host can come in.
            launch.queue = Queue(is_stream=True)

    def _play(self, leg: Leg, after: Leg | None) -> Iterator[Launch]:
        """Run until the host can go on with the leg after."""
        session = self._session
        goals = {job.entry.shire_mask: retired for job, retired in after.resumes} if after else {}
        reason, stopped, limit = _recorded_stop(leg)
        has_new_launches = bool(leg.starts)
        while session.running:
            is_asleep = session.rest == Stop.HUNG
            may_come_in = bool(session.rest) or not session.is_repeatable
            goals = dict.fromkeys(goals, 0) if is_asleep else goals
            behind = [
                each for each in session.running if each.retired < goals.get(each.shire_mask, inf)
            ]
            if not behind and not session.is_in_leg and not has_new_launches:
                return
            for launch in behind if session.is_in_leg else ():
                is_due = is_asleep or (launch.retired >= limit and may_come_in)
                if launch.shire_mask == stopped and is_due:
                    _stop(launch, reason)
                    break
            else:
                if behind and is_asleep:
                    behind[0].has_hung = True
            should_pause = session.is_in_leg and may_come_in and not behind
            ended = session.advance(PROGRESS_SECONDS, should_pause=should_pause)
            if ended is None:
                session.running[0].report_progress()
            else:
                has_new_launches = False
                yield from self._take(ended)

    def _take(self, ended: list[Launch]) -> Iterator[Launch]:
        self._edits.append([])
        for launch in ended:
            assert launch.run
            for leg in launch.run.recording.legs[len(self.legs) - self._first :]:
                edits = tuple(self._edits[len(self.legs)])
                self.legs.append(replace(leg, writes=NO_EXTENTS, edits=edits, card=self._card))
            if launch.interruption is STOPPED_AS_RECORDED:
                launch.interruption = None
            yield launch


def _recorded_stop(leg: Leg) -> tuple[Stop, int, int]:
    """Why the host or a hang stopped a launch, its shires, and about how many instructions in."""
    reason, team = schedules.stop_in(leg.log or b"")
    counts = [*leg.resumes, *((job, 0) for job in leg.starts)]
    if reason not in (Stop.HUNG, Stop.TIME_LIMIT, Stop.INTERRUPTED) or team >= len(counts):
        return Stop.NONE, 0, 0
    job, retired = counts[team]
    mask = job.entry.shire_mask
    return reason, mask, retired + schedules.most_instructions(leg.log or b"", mask)


def _stop(launch: Launch, reason: Stop) -> None:
    if reason == Stop.HUNG:
        launch.has_hung = True  # which counts only if the chip sleeps
    elif reason == Stop.TIME_LIMIT:
        launch.options = replace(launch.options, timeout=AT_ONCE)
    else:
        launch.interrupt(STOPPED_AS_RECORDED)


def _private_spans(launch: Launch) -> Iterator[Span]:
    """Its stacks and prints."""
    entry, traces = launch.job.entry, launch.traces
    for first in (shire * HARTS_PER_SHIRE for shire in launch.job.shires):
        stacks = HARTS_PER_SHIRE * entry.stack_bytes
        yield entry.stack_top - first * entry.stack_bytes - stacks, stacks
        yield trace.CONTROL_BLOCKS + first * LINE, HARTS_PER_SHIRE * LINE
    yield from zip(traces.bases.tolist(), traces.sizes.tolist(), strict=True)


def _edits_around(writes: Extents, spared: Iterable[Span]) -> Iterator[Edit]:
    """Whole extents also hold what running launches had there in the recorded order."""
    places = [(place_of(address), place_of(address) + nbytes) for address, nbytes in spared]
    for number, data in writes:
        start, is_taken = number * EXTENT, np.ones(EXTENT, bool)
        for first, end in places:
            is_taken[max(first - start, 0) : max(end - start, 0)] = False
        edges = np.flatnonzero(np.diff(is_taken, prepend=False, append=False))
        for first, end in edges.reshape(-1, 2).tolist():
            yield Edit(start + first, end - first, data[first:end].tobytes())
