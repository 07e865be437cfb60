"""What `with device.watch()` gives: all launches and copies of the block, as one program."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.api.buffers import Buffer
from etdist.api.loader import Loader
from etdist.api.runs import ProgramRuns
from etdist.check.race import Race
from etdist.driver.clock import Interval
from etdist.driver.launch import Launch
from etdist.driver.options import OnProgress
from etdist.driver.replay import Replay, failure_of, record_of
from etdist.driver.run import Run
from etdist.errors import InputError, KernelError, KernelWarning
from etdist.host.files import check_outputs
from etdist.hunt import programs, search
from etdist.hunt.findings import Hunt
from etdist.jobs.job import MemoryRegion
from etdist.jobs.ledger import Activity, Ledger, LedgerRow
from etdist.jobs.recording import Recording
from etdist.record.file import Record, save, this_simulator
from etdist.record.unordered import unordered_among
from etdist.report.gate.sources import is_accepted_in_source
from etdist.views.kernel_table import KernelTotal, format_table, total_by_kernel
from etdist.views.program_report import ledger_of, save_program_report
from etdist.views.program_timeline import save_program_timeline

HOW_TO_REPLAY = 'program.save("bug.etrun"), then: etdist replay bug.etrun --launch {} --check'
THIS_MACHINE = search.Cores("local", None, None)


class WatchedProgram:
    """`print` shows its table by kernel."""

    def __init__(
        self, recording: Callable[[], Recording], cores: search.Cores = THIS_MACHINE
    ) -> None:
        self._recording, self._cores = recording, cores
        self.ledger = Ledger()
        self.runs = ProgramRuns(self.ledger, recording)
        self.failure: KernelError | None = None  # of the first launch that failed
        self.failed_launch: int | None = None
        self.first_launches: list[int] = []  # that had each of `races`
        self.replayed_prints: dict[int, list[tuple[int, str]]] = {}  # by launch, in a replay
        self._last_runs: dict[int, Run] = {}  # by card
        self._places: dict[object, int] = {}  # in `races`
        self._accepted: dict[object, Race] = {}
        self._warnings: dict[object, KernelWarning] = {}

    @classmethod
    def of(cls, replay: Replay, ledger: Ledger | None = None) -> Self:
        """The recorded `ledger` has the copies and times, which hold unless the order is new."""
        recordings: list[Recording] = []
        program = cls(lambda: recordings[0])
        for number, launch in enumerate(replay):
            assert launch.run
            start = launch.began - launch.replay_began
            program.add_launch(launch, 0, Interval(start, start + launch.run.seconds_on_host))
            program.add_races(number, launch.run, launch.run.findings)
            if launch.run.prints:
                program.replayed_prints[number] = launch.run.prints
        recordings.append(replay.recording)
        program._last_runs[launch.card] = replay.last_run
        if ledger and not replay.is_fresh:
            program.ledger = ledger
        return program

    @property
    def races(self) -> list[Race]:
        """One for each kind and pair of call stacks, however many launches had it."""
        return list(self.runs.merged_races)

    @property
    def findings(self) -> list[Race]:
        """`races`, and those that the source accepts."""
        return [*self.races, *self._accepted.values()]

    @property
    def warnings(self) -> list[KernelWarning]:
        """The first of each kind and call stack."""
        return list(self._warnings.values())

    @property
    def seconds(self) -> float:
        """How long the card would take, with copies and queueing."""
        if self.ledger.seconds is None:
            raise InputError("this program was not timed as a whole; watch it with timing=True")
        return self.ledger.seconds

    @property
    def instructions(self) -> int:
        return sum(each.instructions for each in self.kernels)

    @property
    def kernels(self) -> list[KernelTotal]:
        """The rows of the table, the slowest first."""
        return total_by_kernel(self.ledger, self.runs.races_of)

    def __str__(self) -> str:
        return format_table(self.ledger, self.kernels)

    def __repr__(self) -> str:
        return f"<program: {len(self.runs):,} launches, {len(self.races):,} findings>"

    def download(self, buffer: MemoryRegion | int, dtype: DTypeLike = np.uint8) -> NDArray[Any]:
        """A buffer as the last launch on its card left it."""
        card = min(self._last_runs, default=0)
        if isinstance(buffer, Buffer) and isinstance(buffer.owner, Loader):
            card = buffer.owner.dispatcher.queues.card
        if card not in self._last_runs:
            raise InputError("this program has no launch" + " on that card" * bool(self._last_runs))
        return self._last_runs[card].download(buffer, dtype)

    def record(self) -> Record:
        """Of the launches that have ended, even while a stream adds more."""
        races = list(zip(self.first_launches, self.races, strict=False))
        ledger, whole = self.ledger.copy(), self._recording()
        jobs = whole.program[: ledger.launch_count]
        recording = replace(whole, program=jobs, number=jobs[-1] if jobs else 0)
        unordered = unordered_among((jobs[number], race) for number, race in races)
        plain = recording.with_jobs(watch=None, is_counted=False)
        return Record(plain, this_simulator(), ledger, unordered)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one record, for `etdist replay` and `etdist hunt`."""
        save(self.record(), Path(path))

    def save_timeline(self, path: str | os.PathLike[str]) -> None:
        """Write the launches and copies of each stream, for Perfetto."""
        save_program_timeline(self.ledger, Path(path))

    def report(
        self,
        path: str | os.PathLike[str],
        against: "WatchedProgram | Record | str | os.PathLike[str] | None" = None,
        *,
        title: str = "A program",
        progress: OnProgress | None = None,
    ) -> None:
        """Write an HTML page on where the time goes. `against` is an earlier program."""
        check_outputs([Path(path)], [Path(against)] if isinstance(against, str | Path) else [])
        if isinstance(against, WatchedProgram):
            earlier: Ledger | None = against.ledger
        else:
            earlier = ledger_of(record_of(against)) if against else None
        findings = [*filter(None, [self.failure]), *self.races, *self.warnings]
        parts = self.ledger, self.kernels, self.runs, findings
        save_program_report(Path(path), title, *parts, earlier, progress)

    def hunt(
        self,
        seeds: int | Iterable[int] = 20,
        *,
        is_right: Callable[[Self], object] | None = None,
        outputs: Iterable[MemoryRegion | int] | None = None,
        timeout: float | None = None,
        progress: Callable[[str], object] | None = None,
    ) -> Hunt:
        """Run it again under many seeds, and find the launch that first differs.

        A run fails if a launch raises an error, or if `is_right` rejects its program. Without
        `is_right`, it also fails if prints or `outputs`, by default all buffers, ever differ.
        """
        recording, seeds = self.record().recording, search.list_seeds(seeds)
        search.check_rules(is_right, outputs, timeout)
        compared = None if outputs is None else [recording.span_of(each) for each in outputs]
        rules = programs.ProgramRules(compared, timeout)
        return programs.hunt(recording, rules, self._cores, seeds, self.of, is_right, progress)

    def add_launch(self, launch: Launch, stream: int, interval: Interval) -> None:
        run = launch.run
        assert run
        self._last_runs[launch.card] = run
        if not self.failure and (failure := failure_of(launch)):
            self.failure, self.failed_launch, failure.run = failure, len(self.runs), run
        name, cycles = self.ledger.name_for(run.job.kernel.elf), run.cycles if run.timing else 0
        row = LedgerRow(Activity.LAUNCH, stream, name, *interval, run.instructions)
        self.ledger.add(row._replace(cycles=cycles, seconds_on_host=run.seconds_on_host))
        self.runs.add(run)
        for warning in run.warnings:
            self._warnings.setdefault((warning.kind, warning.stack.key), warning)

    def add_races(self, number: int, run: Run, races: list[Race]) -> None:
        merged = self.runs.merged_races
        for race in races:
            key = race.kind, race.places
            if key not in self._places and is_accepted_in_source(race):
                self._accepted.setdefault(key, race)
                continue
            if key not in self._places:
                self._places[key] = len(merged)
                merged.append(replace(race, times=0, replay=HOW_TO_REPLAY.format(number)))
                self.first_launches.append(number)
                self.runs.pin(number, run)
            merged[self._places[key]].times += race.times
            self.runs.add_race(number, self._places[key])
