"""Runs a recorded program under many seeds, and finds the launch at which they first differ."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from etdist.driver.options import LaunchOptions
from etdist.driver.replay import Replay, failure_of
from etdist.driver.run import Run
from etdist.engines.local import LocalEngine
from etdist.hunt.findings import Hunt, Outcome, ProgramFailure
from etdist.hunt.judge import Verdict
from etdist.hunt.search import Cores
from etdist.hunt.trials import PRINTS, USUAL, digest_of_changes, digest_of_prints
from etdist.jobs.job import Span
from etdist.jobs.recording import Recording
from memsys.storage.store import NO_EXTENTS

Digests = frozenset[tuple[int, bytes]]  # by part: a buffer's number, or PRINTS


@dataclass(frozen=True)
class ProgramRules:
    compared: list[Span] | None  # None for all buffers
    timeout: float | None  # for each run of the program


class ProgramTrial(NamedTuple):
    """A run of the program. It ends with its first error, as the program would have."""

    steps: tuple[Digests, ...]  # what each step changed
    error: str = ""
    failed_launch: int | None = None

    @property
    def key(self) -> object:
        """A failed run is known by where it fails: what it did before would split its group."""
        return self.failed_launch if self.error else self.steps


class ProgramRunner:
    """A step is a launch, or all that shared the chip, since their changes cannot be told apart."""

    def __init__(self, plan: Recording, rules: ProgramRules, threads: int | None) -> None:
        self.plan, self._rules, self.steps = plan, rules, list(_steps(plan))
        self._engine = LocalEngine(plan.job.config, "hot", threads)

    def close(self) -> None:
        self._engine.close()

    def replay(
        self, seed: int | None, last: int | None, checkpoint: Callable[[], None] = lambda: None
    ) -> Replay:
        """Up to the launch `last`, if one is given. Seed None is the usual order."""
        plan = self.plan.with_schedules(seed=seed or 0, windows=USUAL if seed is None else {})
        plan = replace(plan, program=plan.subjects[: None if last is None else last + 1])
        options = LaunchOptions(timeout=self._rules.timeout, progress=lambda _: checkpoint())
        return Replay(plan, self._engine, options, is_fresh=True)

    def run_of(self, seed: int | None, last: int | None) -> Run:
        replay = self.replay(seed, last)
        deque(replay, 0)
        return replay.last_run

    def work(self, item: int | None, checkpoint: Callable[[], None]) -> ProgramTrial:
        replay, steps = self.replay(item, None, checkpoint), []
        memories = {self.plan.legs[0].card: self.plan.memory}  # by card, before the next step
        launches, compared = iter(replay), self._rules.compared
        for step in self.steps:
            checkpoint()
            prints = b""
            for number, launch in zip(step, launches, strict=False):
                if failure := failure_of(launch):
                    return ProgramTrial((), str(failure), number)
                assert launch.run
                prints += digest_of_prints(launch.run)
            before = memories.get(launch.card, NO_EXTENTS)
            stores = self.plan.new_store(before), replay.last_run.new_store()
            memories[launch.card] = stores[1].snapshot()
            written = memories[launch.card].since(before).numbers
            digests = {PRINTS: prints}
            for part, span in enumerate(launch.job.buffers):
                if compared is None or span in compared:
                    digests[part] = digest_of_changes(span, written, *stores)
            steps.append(frozenset(each for each in digests.items() if each[1]))
        return ProgramTrial(tuple(steps))


def _steps(plan: Recording) -> Iterator[range]:
    """The program's launches, from one idle chip to the next."""
    idle_chips = itertools.accumulate(not leg.resumes for leg in plan.legs)
    by_job = [count for leg, count in zip(plan.legs, idle_chips, strict=True) for _ in leg.starts]
    first = 0
    for _, jobs in itertools.groupby(plan.subjects, by_job.__getitem__):
        yield range(first, first := first + len(list(jobs)))


def hunt(
    plan: Recording,
    rules: ProgramRules,
    cores: Cores,
    seeds: Sequence[int],
    as_program: Callable[[Replay], Any],
    is_right: Callable[[Any], object] | None,
    progress: Callable[[str], object] | None,
) -> Hunt:
    outcomes: dict[object, Outcome] = {}
    with (
        closing(ProgramRunner(plan, rules, cores.threads)) as runner,
        closing(cores.run(ProgramRunner, plan, rules, [None, *seeds])) as trials,
    ):
        usual = next(trials)
        pairs = itertools.chain([(None, usual)], zip(seeds, trials, strict=True))
        for count, (seed, trial) in enumerate(pairs):
            if trial.key not in outcomes:
                outcome = outcomes[trial.key] = _compare(runner, trial, usual)
                if is_right and not trial.error:
                    is_good = is_right(as_program(runner.replay(seed, None)))
                    outcome.verdict = Verdict.PASSES if is_good else Verdict.WRONG
            outcomes[trial.key].seeds.append(seed)
            if progress:
                progress(f"{count:,} of {len(seeds):,} seeds, outcomes: {len(outcomes):,}")
        first, *others = outcomes.values()
        listed = [first, *sorted(others, key=lambda each: -len(each.seeds))]
        worst = max(listed, key=lambda each: (each.verdict, -(each.launch or 0)))
        if not worst.verdict:
            return Hunt(listed, None)
        seed, last = worst.seeds[0], worst.launch if worst.error else None
        pair = None
        if worst.differences:
            pair = runner.run_of(seed, worst.launch), runner.run_of(None, worst.launch)
        return Hunt(listed, ProgramFailure(as_program(runner.replay(seed, last)), worst, pair))


def _compare(runner: ProgramRunner, trial: ProgramTrial, usual: ProgramTrial) -> Outcome:
    if trial.failed_launch is not None:
        step = range(trial.failed_launch, trial.failed_launch + 1)
        return _placed(Outcome(Verdict.FAILS, trial.error, set()), runner.plan, step)
    for step, ours, theirs in zip(runner.steps, trial.steps, usual.steps, strict=False):
        if parts := {part for part, _ in ours ^ theirs}:
            return _placed(Outcome(Verdict.DIFFERS, "", parts), runner.plan, step)
    return Outcome(Verdict.PASSES, "", set())


def _placed(outcome: Outcome, plan: Recording, step: range) -> Outcome:
    job = plan.jobs[plan.subjects[step[-1]]]
    place = f"launch {step[0]:,} ({job.kernel.elf.name})"
    if len(step) > 1:
        place = f"launches {step[0]:,} to {step[-1]:,}, which share the chip"
    return replace(outcome, launch=step[-1], place=place, job=job)
