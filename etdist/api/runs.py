"""The runs of a program. A long program keeps a summary of each, and few of them whole."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from etdist.api.recorder import MOST_BYTES, MOST_LAUNCHES
from etdist.check.race import Race
from etdist.driver.options import LaunchOptions
from etdist.driver.replay import Replay
from etdist.driver.run import Run
from etdist.engines.local import LocalEngine
from etdist.errors import InputError
from etdist.jobs.ledger import Ledger, LedgerRow
from etdist.jobs.recording import Recording
from etdist.report.timing import Timing
from etdist.views.program_report import MOST_GROUPS, LaunchGroup
from memsys.addresses import EXTENT
from memsys.storage.pool import host_pool
from memsys.storage.store import Extents

MOST_PINNED = 16


class RunSummary(Run):
    """Stands in for a Run that was let go. What it lacks comes from a replay of the program."""

    def __init__(self, row: LedgerRow, races: list[Race], whole: Callable[[], Run], mhz: int):
        self.instructions, self.seconds_on_host, self.found = row.amount, row.seconds_on_host, races
        self._cycles, self._whole, self._mhz = row.cycles, whole, mhz

    def __getattr__(self, name: str) -> Any:
        if name not in Run.__dataclass_fields__:
            raise AttributeError(f"a Run has no attribute {name!r}")
        return getattr(self._whole(), name)

    @property
    def timing(self) -> Timing | None:  # type: ignore[override]
        return self._whole().timing if self._cycles else None

    @property
    def cycles(self) -> int:
        return self._cycles or super().cycles

    @property
    def seconds(self) -> float:
        return self.cycles / (self._mhz * 1e6)


class _Window:
    """Whole runs that follow each other, as many as fit."""

    def __init__(self) -> None:
        self.runs: dict[int, Run] = {}
        self._memory: Extents | None = None
        self._nbytes = 0

    @property
    def is_full(self) -> bool:
        return len(self.runs) >= MOST_LAUNCHES or self._nbytes > MOST_BYTES

    def add(self, number: int, run: Run) -> None:
        """A run holds on to each extent that has changed since the one before it."""
        memory, self.runs[number] = run.recording.memory, run
        changes = [memory.since(self._memory or memory), *run.changes * run.recording.is_shared]
        self._nbytes += EXTENT * sum(len(each.numbers) for each in changes)
        self._nbytes += memory.numbers.nbytes + memory.extents.nbytes + len(run.job.l3 or b"")
        self._nbytes += sum(len(leg.log or b"") for leg in run.recording.legs)
        self._memory = memory


class ProgramRuns(Sequence[Any]):
    """A program's runs, in the order in which they ended."""

    def __init__(self, ledger: Ledger, recording: Callable[[], Recording]) -> None:
        self._ledger, self._recording = ledger, recording
        self._first: _Window | None = _Window()
        self._replayed = _Window()
        self._pinned: dict[int, Run] = {}
        self._last: dict[int, Run] = {}
        # For a report: the last launch, with its number, of the timed groups that take most time.
        self._typical: dict[LaunchGroup, tuple[int, Run]] = {}
        self._cycles = Counter[LaunchGroup]()
        self.launch_cycles = 0
        # Of each run, the program's findings that it had. Equal tuples are one object.
        self._races: list[tuple[int, ...]] = []
        self._tuples: dict[tuple[int, ...], tuple[int, ...]] = {}
        self.merged_races: list[Race] = []

    def __len__(self) -> int:
        return len(self._races)

    def __iter__(self) -> Iterator[Run]:
        return map(self.__getitem__, range(len(self)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return f"<{len(self):,} runs>"

    def __getitem__(self, index: int | slice) -> Any:
        number = range(len(self))[index]
        if isinstance(number, range):
            return [self[each] for each in number]
        if run := self.kept(number):
            return run
        [last] = self._last.values()
        races = [self.merged_races[each] for each in self._races[number]]
        row, mhz = self._ledger.launch(number), last.job.config.mhz
        return RunSummary(row, races, lambda: self.whole(number), mhz)

    def whole(self, number: int) -> Run:
        return self.kept(number) or dict(self._typical.values()).get(number) or self._replay(number)

    def kept(self, number: int) -> Run | None:
        """None if only its summary is left."""
        first = self._first.runs if self._first else {}
        return first.get(number) or self._pinned.get(number) or self._last.get(number)

    def add(self, run: Run) -> None:
        self._last = {len(self): run}
        if self._first and not self._first.is_full:
            self._first.add(len(self), run)
        if run.timing:
            self.launch_cycles += run.breakdown["launch"]
            self._keep_for_report(LaunchGroup.of(self._ledger.launch(len(self))), run)
        self._races.append(())

    def _keep_for_report(self, group: LaunchGroup, run: Run) -> None:
        self._cycles[group] += run.cycles
        self._typical[group] = len(self), run
        if len(self._typical) > MOST_GROUPS:
            del self._typical[min(self._typical, key=self._cycles.__getitem__)]

    def add_race(self, number: int, merged: int) -> None:
        if merged not in self._races[number]:
            races = (*self._races[number], merged)
            self._races[number] = self._tuples.setdefault(races, races)

    def races_of(self, number: int) -> tuple[int, ...]:
        """Their places in `merged_races`."""
        return self._races[number]

    def pin(self, number: int, run: Run) -> None:
        """Keep it whole, since somebody will want its record."""
        if len(self._pinned) < MOST_PINNED:
            self._pinned[number] = run

    def let_go(self) -> None:
        """Of the first runs, once the program has turned out to be long."""
        if self._first:
            self._first = None
            host_pool().trim()

    def _replay(self, number: int) -> Run:
        if number not in self._replayed.runs:
            try:
                recording = self._recording().with_jobs(watch=None, is_counted=False)
            except InputError as error:
                raise InputError(f"only a summary of launch {number:,} is left: {error}") from None
            rest, self._replayed = replace(recording, program=recording.program[number:]), _Window()
            with closing(LocalEngine(recording.job.config, "hot")) as engine:
                for each, launch in enumerate(Replay(rest, engine, LaunchOptions()), number):
                    assert launch.run
                    self._replayed.add(each, launch.run)
                    if self._replayed.is_full:
                        break
        return self._replayed.runs[number]
