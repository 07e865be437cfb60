"""What a hunt found, and its report."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from etdist.driver.run import Run
from etdist.errors import printable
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
    names: Sequence[str] = ()  # that the program gave its buffers
    # In a program, the launch that fails or first differs, and the words for it.
    launch: int | None = None
    place: str = ""

    def name_of(self, part: int, names: Mapping[int, str]) -> str:
        if part == PRINTS:
            return "the prints"
        own = self.names[part] if part < len(self.names) else ""
        return names.get(part, f"{own!r} (buffer {part})" if own else f"buffer {part}")

    def describe(self, names: Mapping[int, str]) -> str:
        if self.error:
            return f"{self.place}: " * bool(self.place) + self.error.splitlines()[0]
        parts = ", ".join(self.name_of(part, names) for part in sorted(self.differences))
        parts += f", first after {self.place}" * bool(self.place)
        match self.verdict, parts:
            case Verdict.WRONG, _ if self.place:
                return f"the answer is wrong; it differs in {parts}"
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
            f"{self.outcome.name_of(part, names)} differs in "
            f"{_counted(int(np.count_nonzero(differs)), 'byte')}; "
            f"byte {first:,} is {ours[first]:#04x}, and {usual[first]:#04x} in the usual order"
        )


@dataclass
class ProgramFailure:
    """Of the worst runs of a program, the one that goes wrong first."""

    program: Any  # a WatchedProgram, which can be saved
    outcome: Outcome

    @property
    def launch(self) -> int | None:
        """The one that fails or first differs. None if the usual order is wrong."""
        return self.outcome.launch

    @property
    def run(self) -> Run:
        """Of that launch, or else of the last."""
        runs = self.program.runs
        run: Run = runs.whole(len(runs) - 1 if self.launch is None else self.launch)
        return run

    def describe(self, names: Mapping[int, str]) -> list[str]:
        seed, details = self.outcome.seeds[0], self.outcome.error.splitlines()[1:]
        order = "the usual order" if seed is None else f"seed {seed}"
        return [f"earliest failure, with {order}:", f"  {self.outcome.describe(names)}", *details]


@dataclass
class Hunt:
    outcomes: list[Outcome]  # the usual order's first, then the most common
    failure: Failure | ProgramFailure | None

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
        return printable("\n".join(lines))

    def __str__(self) -> str:
        return self.report({})


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
