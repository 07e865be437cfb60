"""How evenly a timed kernel's work is spread, and which harts the others wait for."""

from dataclasses import dataclass
from typing import Self

from etdist.report.timing import Timing, list_shares
from etdist.views.costs import Harts
from etdist.views.critical_path import CriticalPath
from memsys.timing.bills import SAMPLES

HARTS_NAMED = 3


@dataclass(frozen=True)
class Balance:
    """Times are shares of the kernel's."""

    able: int  # the harts that could do this work: one of each minion, if it needs the tensor unit
    mean_work: float  # of those that could
    most_work: float
    busiest: int  # the harts whose work is nearer to the most than to the mean
    path: list[tuple[int, float]]  # the harts on the critical path, the longest first
    write_back: float  # the end of that path, after the last hart has returned

    @classmethod
    def of(cls, timing: Timing, harts: Harts, path: CriticalPath, uses_tensors: bool) -> Self:
        work = harts.work / timing.kernel_cycles
        work = work.reshape(-1, 2).max(axis=1) if uses_tensors else work
        shares = [(int(harts.numbers[row]), share) for row, share in path.shares()]
        mean, most = float(work.mean()), float(work.max())
        busiest = int((2 * work >= mean + most).sum())
        return cls(len(work), mean, most, busiest, shares, 1 - len(path.rows) / SAMPLES)

    def lines(self, timing: Timing) -> dict[str, str]:
        """Return its sentences, by their labels."""
        shares = {f"hart {number}": share for number, share in self.path[:HARTS_NAMED]}
        parts, rest = [list_shares(shares)], self.path[HARTS_NAMED:]
        others = {f"{len(rest):,} more": sum(share for _, share in rest)}
        parts += list_shares(others), list_shares({"write-back": self.write_back})
        unit = "hart" if self.able == timing.harts else "minion"
        return {
            "balance": f"{timing.who_works}; the mean {unit} works for "
            f"{self.mean_work:.0%} of the time, the busiest for {self.most_work:.0%}",
            "critical path": ", ".join(filter(None, parts)),
        }
