"""Where a run spends its instructions, misses and cycles, and what bounds it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from etdist.driver.options import OnProgress
from etdist.driver.replay import Source
from etdist.elf.frames import Stack
from etdist.errors import printable
from etdist.report.timing import list_shares
from etdist.views.balance import Balance
from etdist.views.costs import Costs, Instruction, gain_without_conflicts, measure
from etdist.views.limits import Limits, find_limits, needs_first_hart
from etdist.views.verdict import Rules, Verdict
from memsys.timing.bills import SAMPLES

LINES_SHOWN = 20
CAUSES_SHOWN = 3
LEAST_SHOWN = 0.002  # of a timed kernel's time, and of its harts' cycles


class HotLine(NamedTuple):
    """Sums over all harts."""

    place: str  # such as "reduce.c:41", or a function that has no line table
    instructions: int
    l1_misses: int
    l2_misses: int
    cycles: int | None  # None unless the run was timed
    share: float  # of the critical path if the run was timed, and else of the instructions
    causes: dict[str, int]  # `cycles`, by cause
    stack: Stack

    @property
    def callers(self) -> str:
        """The user's lines that led to it, the innermost first."""
        return " < ".join(self.stack.key[1:])

    @property
    def main_causes(self) -> str:
        shares = {cause: n / max(1, self.cycles or 0) for cause, n in self.causes.items()}
        return list_shares(shares, CAUSES_SHOWN)


@dataclass(frozen=True)
class Profile:
    lines: list[HotLine]  # the hottest first
    costs: Costs = field(repr=False)
    # These need a timed run, and a verdict one that did not fail.
    limits: Limits | None = None
    balance: Balance | None = None
    verdict: Verdict | None = None

    @property
    def causes(self) -> dict[str, float]:
        """The critical path by cause, as shares of the kernel's time."""
        samples = sum((each.path for each in self.costs.instructions), Counter[str]())
        shares = {cause: n / SAMPLES for cause, n in samples.most_common()}
        return shares | ({"write-back": self.balance.write_back} if self.balance else {})

    @property
    def hottest(self) -> list[HotLine]:
        """The first lines, without those that cost a timed kernel next to nothing."""
        least = LEAST_SHOWN * sum(line.cycles or 0 for line in self.lines)
        worth = (e for e in self.lines if e.share >= LEAST_SHOWN or (e.cycles or 0) >= least)
        return list(worth)[:LINES_SHOWN]

    @property
    def facts(self) -> dict[str, str]:
        if not self.balance or not (timing := self.costs.run.timing):
            return {}
        return self.balance.lines(timing) | {"by cause": list_shares(self.causes)}

    def __str__(self) -> str:
        facts = "\n".join(f"{label + ':':<15}{text}" for label, text in self.facts.items())
        parts = "\n".join(self._table()), self.limits, facts, self.verdict
        return printable("\n\n".join(str(part) for part in parts if part))

    def _table(self) -> Iterator[str]:
        heads = ["instructions", "L1 misses", "L2 misses", "cycles"][: 3 + bool(self.limits)]
        yield f" share{''.join(f'{head:>15}' for head in heads)}  line"
        for line in (shown := self.hottest):
            counts = "".join(f"{count:>15,}" for count in line[1 : 1 + len(heads)])
            place = " < ".join(filter(None, [line.place, line.callers]))
            causes = f"  ({line.main_causes})" if line.causes else ""
            yield f"{line.share:>6.1%}{counts}  {place}{causes}"
        if rest := len(self.lines) - len(shown):
            share = sum(line.share for line in self.lines) - sum(line.share for line in shown)
            yield f"{abs(share):>6.1%}  in {rest} more"


def _hot_lines(costs: Costs) -> Iterator[HotLine]:
    groups, total = defaultdict(list), max(1, sum(each.runs for each in costs.instructions))
    for each in costs.instructions:
        groups[tuple(place.partition("+0x")[0] for place in each.stack.key)].append(each)
    for (place, *_), group in groups.items():
        yield sum_up(place, group, None if costs.path else total)


def sum_up(place: str, instructions: Iterable[Instruction], all_runs: int | None) -> HotLine:
    """The share is of `all_runs`, or without them of the critical path."""
    group = list(instructions)
    counts = [
        sum(vars(each)[name] for each in group) for name in ("runs", "l1_misses", "l2_misses")
    ]
    runs, l1_misses, l2_misses = counts
    causes = sum((each.cycles for each in group), Counter[str]())
    share = runs / all_runs if all_runs else sum(each.path.total() for each in group) / SAMPLES
    cycles, stack = None if all_runs else causes.total(), group[0].stack
    return HotLine(place, runs, l1_misses, l2_misses, cycles, share, dict(causes), stack)


def profile(source: Source, progress: OnProgress | None = None) -> Profile:
    costs = measure(source, progress)
    lines = sorted(_hot_lines(costs), key=lambda line: (-line.share, -(line.cycles or 0)))
    config, timing = costs.run.job.config, costs.run.timing
    if not (timing and costs.harts and costs.path):
        return Profile(lines, costs)
    limits = find_limits(config, timing, costs.instructions)
    balance = Balance.of(
        timing, costs.harts, costs.path, any(map(needs_first_hart, costs.instructions))
    )
    work = costs.harts.work
    queued = costs.harts.queued[2 * work >= work.max()].mean() / timing.kernel_cycles
    conflicts = partial(gain_without_conflicts, costs.run, progress)
    rules = Rules(config, timing, costs.instructions, limits, balance, float(queued), conflicts)
    return Profile(lines, costs, limits, balance, None if costs.failure else rules.verdict())
