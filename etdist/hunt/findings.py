"""What a hunt found, and its report."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from etdist.driver.run import Run
from etdist.errors import printable
from etdist.hunt.differences import counted, describe_difference
from etdist.hunt.judge import Verdict
from etdist.hunt.trials import PRINTS
from etdist.jobs.job import Job
from etdist.jobs.labels import Label

MOST_OUTCOMES, MOST_SEEDS = 8, 5
Files = Mapping[int, Label]  # the outputs of a command line, by their buffers' numbers


@dataclass
class Outcome:
    """The runs that ended alike. Seed None is the usual order, in which no choice is forced."""

    verdict: Verdict
    error: str  # the first run's message, if they raised one
    differences: set[int]  # from the usual order: the numbers of buffers, and -1 for the prints
    seeds: list[int | None] = field(default_factory=list)
    job: Job | None = field(default=None, repr=False)  # it names the buffers
    # In a program, the launch that fails or first differs, and the words for it.
    launch: int | None = None
    place: str = ""

    def name_of(self, part: int, files: Files) -> str:
        if part == PRINTS:
            return "the prints"
        if part in files:
            return f"{files[part].name} (buffer {part})"
        own = self._label_of(part).name
        return f"{own!r} (buffer {part})" if own else f"buffer {part}"

    def _label_of(self, part: int) -> Label:
        job = self.job
        return job.label_of(job.span_of(part)) if job and part < len(job.buffers) else Label()

    def details(self, run: Run, usual: Run, files: Files) -> Iterator[str]:
        """A line for each part that differs."""
        for part in sorted(self.differences):
            if part == PRINTS:
                yield "the prints differ from the usual order's"
            elif ((ours := run.download(part)) != (theirs := usual.download(part))).any():
                label = files.get(part) or self._label_of(part)
                yield f"{self.name_of(part, files)} {describe_difference(ours, theirs, label)}"

    def describe(self, files: Files) -> str:
        if self.error:
            return f"{self.place}: " * bool(self.place) + self.error.splitlines()[0]
        parts = ", ".join(self.name_of(part, files) for part in sorted(self.differences))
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

    def describe(self, files: Files) -> list[str]:
        choices = f"{counted(self.forced, 'forced choice')} (at first {self.forced_at_first:,})"
        order = choices if self.forced_at_first else "in the usual order"
        head = f"smallest failure: shires {self.shires:#x}, {order}"
        lines = self.outcome.error.splitlines()
        if self.outcome.verdict == Verdict.WRONG:
            lines.append(self.outcome.describe(files))
        lines += self.outcome.details(self.run, self.usual, files)
        return [head + "; not fully shrunk" * (not self.is_minimal), *(f"  {x}" for x in lines)]


@dataclass
class ProgramFailure:
    """Of the worst runs of a program, the one that goes wrong first."""

    program: Any  # a WatchedProgram, which can be saved
    outcome: Outcome
    pair: tuple[Run, Run] | None = None  # the launch that first differs, and the usual order's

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

    def describe(self, files: Files) -> list[str]:
        seed, details = self.outcome.seeds[0], self.outcome.error.splitlines()[1:]
        if self.pair:
            details += [f"  {line}" for line in self.outcome.details(*self.pair, files)]
        order = "the usual order" if seed is None else f"seed {seed}"
        return [f"earliest failure, with {order}:", f"  {self.outcome.describe(files)}", *details]


@dataclass
class Hunt:
    outcomes: list[Outcome]  # the usual order's first, then the most common
    failure: Failure | ProgramFailure | None

    def report(self, files: Files) -> str:
        runs = sum(len(outcome.seeds) for outcome in self.outcomes)
        lines = [
            f"the usual order and {counted(runs - 1, 'seed')}: "
            f"{counted(len(self.outcomes), 'outcome')}"
        ]
        alike = defaultdict(list)
        for outcome in self.outcomes:
            alike[outcome.describe(files)].append(outcome)
        rows = [_row(text, outcomes) for text, outcomes in alike.items()]
        lines += rows[:MOST_OUTCOMES]
        if rest := list(chain(*list(alike.values())[MOST_OUTCOMES:])):
            lines.append(f"{sum(len(each.seeds) for each in rest):>7,}  other outcomes")
        if self.failure:
            lines += self.failure.describe(files)
        elif len(self.outcomes) == 1:
            lines.append("a race that ends alike in every order shows only in a check")
        return printable("\n".join(lines))

    def __str__(self) -> str:
        return self.report({})


def _row(text: str, outcomes: list[Outcome]) -> str:
    seeds = sorted(chain(*(each.seeds for each in outcomes)), key=lambda s: -1 if s is None else s)
    shown = ["usual" if seed is None else str(seed) for seed in seeds[:MOST_SEEDS]]
    shown += ["..."] * (len(seeds) > MOST_SEEDS)
    ways = f", in {len(outcomes):,} ways" * (len(outcomes) > 1)
    return f"{len(seeds):>7,}  {text}{ways}  (seeds: {', '.join(shown)})"
