"""Takes shires and forced choices away from a failing run, for as long as it fails the same way."""

import itertools
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from etdist.hunt.judge import Judge, Verdict, differences
from etdist.hunt.trials import USUAL, Runner, Trial
from etdist.jobs.recording import Recording
from noc.dice import NEVER
from noc.noc import Schedule

# Fewer shires change the order anyway, so other seeds get a chance too.
SEEDS_PER_MASK = 6
# Taking one choice away renumbers the later ones, so a run can get stuck. Others then have a go.
FRESH_STARTS, FRESH_SEEDS = 4, 32
# A kernel may count forever when shires are missing. It gets this much more than it has needed.
PATIENCE, LEAST_PATIENCE = 16, 1 << 26


class TrialPair(NamedTuple):
    """A run, and the usual order's run on the same shires."""

    trial: Trial
    usual: Trial


class _OutOfTime(Exception):
    pass


class Shrinker:
    def __init__(
        self,
        runner: Runner,
        judge: Judge,
        found: TrialPair,
        passing: Sequence[int | None],
        on_trial: Callable[[Trial], object],
    ) -> None:
        """`passing` has the seeds that passed, with None for the usual order."""
        self._runner, self._judge, self._on_trial = runner, judge, on_trial
        self._found = self.best = found
        self._verdict = judge.verdict(*found)
        self._passing = passing
        self._deadline = 0.0
        patience = PATIENCE * max(each.instructions for each in found) + LEAST_PATIENCE
        self._limit = min(patience, runner.job.max_instructions or patience)

    def shrink(self, seconds: float) -> bool:
        """Improve `best`, and say whether there was time to try everything."""
        self._deadline = time.monotonic() + seconds
        try:
            _minimise(self._runner.job.shires, self._fails_on)
            plan = self._runner.plan_on(self.best.trial.shire_mask)
            others = self._failures(plan, self.best.usual, range(FRESH_SEEDS))
            for case in itertools.chain([self.best], itertools.islice(others, FRESH_STARTS)):
                self._narrow(plan, case)
                if self.best.trial.forced <= 1:
                    break
        except _OutOfTime:
            return False
        return True

    def _fails_on(self, shires: Sequence[int]) -> bool:
        plan = self._runner.plan_on(sum(1 << shire for shire in shires))
        usual, verdict = self._try(plan, replace(plan.job.schedule, seed=0, windows=USUAL))
        if not self._works_on(plan, usual, verdict):
            return False
        case: TrialPair | None = TrialPair(usual, usual)
        if not self._is_same(TrialPair(usual, usual), verdict):
            seeds = [(self.best.trial.schedule.seed or 0) ^ n for n in range(SEEDS_PER_MASK)]
            case = next(self._failures(plan, usual, seeds), None)
        self.best = case or self.best
        return case is not None

    def _failures(self, plan: Recording, usual: Trial, seeds: Iterable[int]) -> Iterator[TrialPair]:
        for seed in seeds:
            trial, verdict = self._try(plan, replace(plan.job.schedule, seed=seed), usual)
            if self._is_same(TrialPair(trial, usual), verdict):
                yield TrialPair(trial, usual)

    def _works_on(self, plan: Recording, usual: Trial, verdict: Verdict) -> bool:
        """A kernel that needs all of its shires fails without them, but that is another failure.

        So it must still be able to pass. One that never passed must end exactly as it did.
        """
        if not self._passing:
            is_telling = bool(usual.output.sites or usual.output.digests)
            return is_telling and usual.output == self._found.usual.output
        seeds = [] if None in self._passing else self._passing[:SEEDS_PER_MASK]
        schedules = [replace(plan.job.schedule, seed=seed) for seed in seeds]
        verdicts = itertools.chain(
            [verdict], (self._try(plan, schedule, usual)[1] for schedule in schedules)
        )
        return Verdict.PASSES in verdicts

    def _narrow(self, plan: Recording, start: TrialPair) -> None:
        """Close the windows of as many nodes' dice as can be, and narrow the others."""
        current, usual = start

        def fails_with(changes: dict[int, tuple[int, int]]) -> bool:
            nonlocal current
            schedule = replace(current.schedule, windows={**current.schedule.windows, **changes})
            trial, verdict = self._try(plan, replace(schedule, log=None), usual)
            if trial.forced > current.forced or not self._is_same(TrialPair(trial, usual), verdict):
                return False
            current = trial
            if trial.forced < self.best.trial.forced:
                self.best = TrialPair(trial, usual)
            return True

        def narrow(node: int) -> None:
            rolls = current.dice[node].rolls
            first, last = current.schedule.windows.get(node, (0, rolls))
            last = _bisect(min(last, rolls), first, lambda edge: fails_with({node: (first, edge)}))
            _bisect(first, last, lambda edge: fails_with({node: (edge, last)}))

        def fails_with_only(kept: list[int]) -> bool:
            return fails_with({node: NEVER for node in current.dice if node not in kept})

        forced = None
        while forced != current.forced:
            forced = current.forced
            nodes = [node for node, count in current.dice.items() if count.forced]
            for node in _minimise(nodes, fails_with_only):
                narrow(node)

    def _try(
        self, plan: Recording, schedule: Schedule, usual: Trial | None = None
    ) -> tuple[Trial, Verdict]:
        self._check_time()
        self._on_trial(self.best.trial)
        trial, run = self._runner.run(
            plan.under(schedule, max_instructions=self._limit), self._check_time
        )
        return trial, self._judge.verdict(trial, usual or trial, run)

    def _is_same(self, case: TrialPair, verdict: Verdict) -> bool:
        ours, found = case.trial.output, self._found.trial.output
        if verdict != self._verdict:
            return False
        if verdict == Verdict.DIFFERS:
            return differences(*case) <= differences(*self._found)
        return ours.error == found.error and ours.sites <= found.sites

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime


def _minimise(items: list[int], suffices: Callable[[list[int]], bool]) -> list[int]:
    """Drop ever smaller runs of items, the last ones first. One item always stays."""
    size = len(items) // 2
    while size:
        end = len(items)
        while end > 0 and len(items) > size:
            fewer = items[: max(0, end - size)] + items[end:]
            if suffices(fewer):
                items = fewer
            end -= size
        size //= 2
    return items


def _bisect(good: int, bad: int, suffices: Callable[[int], bool]) -> int:
    """Move from an edge that suffices toward one that does not, and give the last that did."""
    while abs(good - bad) > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if suffices(middle) else (good, middle)
    return good
