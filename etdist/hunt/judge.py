"""Decides which runs are failures."""

from collections.abc import Callable
from enum import IntEnum

from etdist.driver.run import Run
from etdist.hunt.trials import Runner, Trial, TrialOutput

Predicate = Callable[[Run], object]


class Verdict(IntEnum):
    """How a run ended, from best to worst."""

    PASSES = 0
    DIFFERS = 1  # from the usual order, which matters when nothing says what is right
    WRONG = 2
    FAILS = 3


class Judge:
    def __init__(self, runner: Runner, is_right: Predicate | None) -> None:
        self._runner, self._is_right = runner, is_right
        self.job = runner.job
        self._answers: dict[tuple[int, TrialOutput], bool] = {}

    def verdict(self, trial: Trial, usual: Trial, run: Run | None = None) -> Verdict:
        """`usual` ran on the same shires. Without its `run`, the trial may be repeated."""
        if trial.output.error:
            return Verdict.FAILS
        if self._is_right is None:
            return Verdict.DIFFERS if differences(trial, usual) else Verdict.PASSES
        key = trial.shire_mask, trial.output
        if key not in self._answers:
            self._answers[key] = bool(self._is_right(run or self.repeat(trial)))
        return Verdict.PASSES if self._answers[key] else Verdict.WRONG

    def repeat(self, trial: Trial) -> Run:
        plan = self._runner.plan_on(trial.shire_mask).under(trial.schedule)
        return self._runner.run(plan, lambda: None)[1]


def differences(trial: Trial, usual: Trial) -> set[int]:
    """The parts of the output that differ."""
    ours, theirs = trial.output, usual.output
    if ours.error or theirs.error:
        return set()
    return {part for part, _ in ours.digests - theirs.digests}
