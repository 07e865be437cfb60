"""Runs the seeds, groups their outcomes, and hands the worst one to the shrinker."""

import io
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from etdist.engines import tasks
from etdist.errors import InputError
from etdist.host.values import MOST_WORD, check_seconds, whole_number
from etdist.hunt.findings import Failure, Hunt, Outcome
from etdist.hunt.judge import Judge, Predicate, Verdict, differences
from etdist.hunt.shrink import Shrinker, TrialPair
from etdist.hunt.trials import USUAL, Rules, Runner, Trial, TrialOutput
from etdist.jobs.recording import Recording
from etdist.record import file

MOST_SEEDS = 1_000_000
T = TypeVar("T")
NewRunner = Callable[[Recording, Any, int], tasks.Worker[T]]  # given a plan, rules and threads


@dataclass(frozen=True)
class Cores:
    engine: str
    address: str | None
    threads: int | None

    def run(
        self, runner: NewRunner[T], plan: Recording, rules: object, items: Sequence[object]
    ) -> Generator[T, None, None]:
        """Each core gets a runner of its own."""
        if self.engine == "ray":
            file.write(plan, record := io.BytesIO())
            packed = np.frombuffer(record.getbuffer(), np.uint8)
            return tasks.on_ray(partial(_unpack, runner, packed, rules), items, self.address)
        return tasks.on_threads(lambda: runner(plan, rules, 1), items, self.threads)


def _unpack(runner: NewRunner[T], record: NDArray[np.uint8], rules: object) -> tasks.Worker[T]:
    return runner(file.read(io.BytesIO(record.data)).recording, rules, 1)


def check_rules(is_right: object, outputs: object, timeout: float | None) -> None:
    check_seconds("timeout", timeout)
    if is_right is not None and not callable(is_right):
        raise InputError("is_right must be a function that takes a Run, or a program")
    if outputs is not None and not isinstance(outputs, Iterable):
        raise InputError("outputs must be a list of buffers")


def list_seeds(seeds: int | Iterable[int]) -> list[int]:
    if not isinstance(seeds, Iterable):
        return list(range(whole_number("seeds", seeds, 1, MOST_SEEDS)))
    first = zip(seeds, range(MOST_SEEDS + 1), strict=False)
    listed = [whole_number("a seed", seed, 0, MOST_WORD) for seed, _ in first]
    if not 0 < len(listed) <= MOST_SEEDS:
        raise InputError(f"give from 1 to {MOST_SEEDS:,} seeds")
    return listed


def hunt(
    plan: Recording,
    rules: Rules,
    cores: Cores,
    seeds: Sequence[int],
    is_right: Predicate | None,
    shrink_seconds: float,
    progress: Callable[[str], object] | None,
) -> Hunt:
    tell = progress or (lambda _: None)
    schedules = [replace(plan.job.schedule, seed=0, windows=USUAL)]
    schedules += [replace(plan.job.schedule, seed=seed) for seed in seeds]
    with closing(Runner(plan, rules, cores.threads)) as runner:
        judge = Judge(runner, is_right)
        with closing(cores.run(Runner, plan, rules, schedules)) as trials:
            outcomes, worst = _group(judge, trials, seeds, tell)
        if not judge.verdict(*worst):
            return Hunt(outcomes, None)

        def show(best: Trial) -> None:
            tell(f"shrinking: shires {best.shire_mask:#x}, {best.forced:,} forced choices")

        passing = [seed for each in outcomes if not each.verdict for seed in each.seeds]
        shrinker = Shrinker(runner, judge, worst, passing, show)
        is_minimal = shrinker.shrink(shrink_seconds or 0)
        trial, usual = shrinker.best
        outcome = _outcome(judge, shrinker.best)
        runs = judge.repeat(trial), judge.repeat(usual)
        return Hunt(outcomes, Failure(*runs, outcome, trial.forced, worst.trial.forced, is_minimal))


def _outcome(judge: Judge, case: TrialPair) -> Outcome:
    return Outcome(judge.verdict(*case), case.trial.message, differences(*case), job=judge.job)


def _group(
    judge: Judge,
    trials: Generator[Trial, None, None],
    seeds: Sequence[int],
    progress: Callable[[str], object],
) -> tuple[list[Outcome], TrialPair]:
    """The outcomes, and of the runs with the worst verdict, the one that forces least."""
    usual = next(trials)
    worst = TrialPair(usual, usual)
    first = replace(_outcome(judge, worst), seeds=[None])
    outcomes: dict[TrialOutput, Outcome] = {usual.output: first}
    worst_rank: tuple[Verdict, int] = first.verdict, 0
    for count, (seed, trial) in enumerate(zip(seeds, trials, strict=True), 1):
        if trial.output not in outcomes:
            outcomes[trial.output] = _outcome(judge, TrialPair(trial, usual))
        outcome = outcomes[trial.output]
        outcome.seeds.append(seed)
        if (rank := (outcome.verdict, -trial.forced)) > worst_rank:
            worst, worst_rank = TrialPair(trial, usual), rank
        progress(f"{count:,} of {len(seeds):,} seeds, outcomes: {len(outcomes):,}")
    others = sorted(list(outcomes.values())[1:], key=lambda each: -len(each.seeds))
    return [first, *others], worst
