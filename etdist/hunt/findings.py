"""What a hunt found, and its report."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from etdist.driver.run import Run
from etdist.hunt.judge import Verdict
from etdist.hunt.trials import PRINTS

MOST_OUTCOMES, MOST_SEEDS = 8, 5


@dataclass
class Outcome:
    """The runs that ended alike. Seed None is the usual order, in which no choice is forced."""

    verdict: Verdict
    error: str  # the first run's message, if they raised one
    differences: set[int]  # from the usual order: the numbers of buffers, and -1 for the prints
    seeds: list[int | None] = field(default_factory=list)

    def describe(self, names: Mapping[int, str]) -> str:
        if self.error:
            return self.error.splitlines()[0]
        parts = ", ".join(_name(part, names) for part in sorted(self.differences))
        match self.verdict, parts:
            case Verdict.WRONG, _:
                return "the answer is wrong"
            case Verdict.DIFFERS, _:
                return f"differs in {parts}"
            case _, "":
                return "ends normally"
        return f"is right, but differs in {parts}"


@dataclass
class Failure:
    """The smallest failing run that was found."""

    run: Run
    usual: Run  # on the same shires
    outcome: Outcome
    forced: int  # the choices in which it departs from the usual order
    forced_at_first: int
    is_minimal: bool  # shrinking had the time to try everything

    @property
    def shires(self) -> int:
        return self.run.job.entry.shire_mask

    def describe(self, names: Mapping[int, str]) -> list[str]:
        head = (
            f"smallest failure: shires {self.shires:#x}, "
            f"{_counted(self.forced, 'forced choice')} (at first {self.forced_at_first:,})"
        )
        lines = self.outcome.error.splitlines()
        if self.outcome.verdict == Verdict.WRONG:
            lines.append(self.outcome.describe(names))
        lines += [self._difference(part, names) for part in sorted(self.outcome.differences)]
        return [head + "; not fully shrunk" * (not self.is_minimal), *(f"  {x}" for x in lines)]

    def _difference(self, part: int, names: Mapping[int, str]) -> str:
        if part == PRINTS:
            return "the prints differ from the usual order's"
        ours, usual = self.run.download(part), self.usual.download(part)
        differs = ours != usual
        first = int(differs.argmax())
        return (
            f"{_name(part, names)} differs in {_counted(int(np.count_nonzero(differs)), 'byte')}; "
            f"byte {first:,} is {ours[first]:#04x}, and {usual[first]:#04x} in the usual order"
        )


@dataclass
class Hunt:
    outcomes: list[Outcome]  # the usual order's first, then the most common
    failure: Failure | None

    def report(self, names: Mapping[int, str]) -> str:
        """`names` are for buffers, by number."""
        runs = sum(len(outcome.seeds) for outcome in self.outcomes)
        lines = [
            f"the usual order and {_counted(runs - 1, 'seed')}: "
            f"{_counted(len(self.outcomes), 'outcome')}"
        ]
        for outcome in self.outcomes[:MOST_OUTCOMES]:
            seeds = ["usual" if seed is None else str(seed) for seed in outcome.seeds]
            shown = ", ".join(seeds[:MOST_SEEDS] + ["..."] * (len(seeds) > MOST_SEEDS))
            lines.append(f"{len(seeds):>7,}  {outcome.describe(names)}  (seeds: {shown})")
        if rest := self.outcomes[MOST_OUTCOMES:]:
            lines.append(f"{sum(len(each.seeds) for each in rest):>7,}  other outcomes")
        if self.failure:
            lines += self.failure.describe(names)
        return "\n".join(lines)

    def __str__(self) -> str:
        return self.report({})


def _name(part: int, names: Mapping[int, str]) -> str:
    return "the prints" if part == PRINTS else names.get(part, f"buffer {part}")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
