"""Repeats a record on a chip of its own: exactly, or afresh if its simulator was another."""

import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from etdist.driver.afresh import FreshPlayback
from etdist.driver.checking import races_in, take_findings
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.driver.playback import play_all
from etdist.driver.run import Run
from etdist.engines.base import Engine
from etdist.engines.opening import open_engine
from etdist.errors import Divergence, InputError, KernelError
from etdist.host.values import whole_number
from etdist.jobs.recording import Recording
from etdist.jobs.schedules import stop_in
from etdist.record.file import Record, load, this_simulator
from etdist.record.unordered import UnorderedRaces
from noc.router import Stop

T = TypeVar("T")
Source = Run | Record | str | os.PathLike[str]


class Replay:
    """Gives the launches that a recording is about, in its order of them, as they end."""

    def __init__(
        self,
        recording: Recording,
        engine: Engine,
        options: LaunchOptions,
        *,
        is_fresh: bool = False,
        unordered: UnorderedRaces | None = None,
    ) -> None:
        """Of the options, only `check`, `timeout` and `progress` count."""
        self._recording, self._engine, self._options = recording, engine, options
        plain = replace(options, check=False)
        self._fresh = FreshPlayback(recording, engine, plain) if is_fresh else None
        self._ended = iter(self._fresh or play_all(recording, engine, plain))
        self._unordered, self._given = unordered or {}, 0
        self.last_run: Run  # of the launch that has ended last

    @property
    def is_fresh(self) -> bool:
        return bool(self._fresh)

    @property
    def recording(self) -> Recording:
        """Of the launches so far, as a program."""
        legs = tuple(self._fresh.legs) if self._fresh else self._recording.legs
        given = self._recording.subjects[: self._given]
        return Recording(self._recording.memory, legs, given[-1], given)

    def __iter__(self) -> Iterator[Launch]:
        subjects, ended = self._recording.subjects, dict[int, Launch]()
        for group in self._groups():
            ended |= group
            while self._given < len(subjects) and subjects[self._given] in ended:
                self._given += 1
                yield ended.pop(subjects[self._given - 1])

    def _groups(self) -> Iterator[dict[int, Launch]]:
        """Group the launches that share the chip, and so are checked together."""
        numbers = {job: number for number, job in enumerate(self._recording.jobs)}
        wanted, group, count = set(self._recording.subjects), dict[int, Launch](), 0
        for launch in self._ended:
            if launch.interruption:
                launch.outcome()
            assert launch.run
            count, self.last_run = count + 1, launch.run
            if numbers[launch.job] in wanted:
                wanted.remove(numbers[launch.job])
                group[numbers[launch.job]] = launch
            is_idle = count == len(launch.run.recording.jobs)
            if is_idle or not wanted or not self._options.check:
                if group and self._options.check:
                    self._check(launch.run.recording, group)
                yield group
                group, count = {}, 0 if is_idle else count
            if not wanted:
                return
        if not launch.failure:
            raise Divergence("the replay diverges: the schedule ends, but the kernel has not")
        launch.outcome()  # the replay's own timeout has stopped it

    def _check(self, session: Recording, launches: dict[int, Launch]) -> None:
        races = races_in(session, self._engine, self._options.progress)
        for number, launch in launches.items():
            assert launch.run
            known = map(copy, self._unordered.get(number, []))
            take_findings(launch.run, [*races[launch.run.recording.number], *known])


def record_of(source: Source) -> Record:
    if isinstance(source, Run):
        return source.record()
    if isinstance(source, str | os.PathLike):
        return load(Path(source))
    if not isinstance(source, Record):
        raise InputError(
            f"replay takes a program, a Run or a record's path, not {type(source).__name__}"
        )
    return source


def pick_launch(record: Record, launch: int | None) -> Record:
    """The record, about just that one of its launches. It may be None if there is only one."""
    subjects = record.recording.subjects
    if launch is None and len(subjects) > 1:
        raise InputError(
            f"this is a program of {len(subjects):,} launches; pick one, counted from 0, "
            "with --launch N or etdist.replay(..., launch=N)"
        )
    number = subjects[whole_number("launch", launch or 0, 0, len(subjects) - 1)]
    recording = replace(record.recording, number=number, program=())
    return record._replace(recording=recording, ledger=None)


def repeat(
    record: Record,
    take: Callable[[Replay], T],
    options: LaunchOptions,
    engine: str = "local",
    address: str | None = None,
) -> T:
    """What `take` makes of a replay. If an old schedule does not fit, it gets a second one."""
    recording = record.recording
    with closing(open_engine(engine, recording.job.config, address, "hot", None)) as opened:
        replay = partial(Replay, recording, opened, options, unordered=record.unordered)
        try:
            return take(replay())
        except Divergence:
            if record.simulator == this_simulator():
                raise
        warnings.warn(
            f"{record.simulator} made this record, and its schedule does not fit "
            f"{this_simulator()}. Its launches run afresh from its memory and seed, so the order "
            "is new, and a race may end otherwise",
            stacklevel=3,
        )
        return take(replay(is_fresh=True))


def failure_of(launch: Launch) -> KernelError | None:
    """None too if the program aborted it, which is no fault of the kernel's."""
    assert launch.run
    leg = launch.run.recording.legs[-1]
    if launch.failure and stop_in(leg.log or b"") == (Stop.INTERRUPTED, leg.jobs.index(launch.job)):
        return None
    return launch.failure


def only_launch(replay: Replay) -> Launch:
    [launch] = replay
    return launch


def recording_of(source: Source) -> Recording:
    """One launch, with a schedule that fits this simulator and no earlier launch to wait for."""
    whole = record_of(source)
    record = pick_launch(whole, None)
    if record.simulator == this_simulator() and not whole.recording.program:
        return record.recording
    run = repeat(record, only_launch, LaunchOptions()).run
    assert run
    return run.recording
