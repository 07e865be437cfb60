"""The points of a sweep, as a table, JSON, CSV and plots."""

import csv
import io
import json
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from etdist.driver.run import Run
from etdist.host.files import check_outputs
from etdist.report.timing import list_shares
from etdist.sweep.points import Point, best_of, name_place
from etdist.views.reports import LaunchReport, write_page

_FORMULA_STARTS = ("=", "+", "-", "@")
_MOST_FAILURES = 10  # that a report has in full


@dataclass(frozen=True)
class Sweep:
    points: list[Point]
    resumed: int = 0  # the runs that an earlier sweep had done
    run_again: Callable[[Point], Run] | None = field(default=None, repr=False, compare=False)

    @property
    def failures(self) -> list[Point]:
        return [point for point in self.points if point.failure]

    def to_json(self) -> str:
        return json.dumps([point.as_dict() for point in self.points], indent=2)

    def to_csv(self) -> str:
        rows = [point.as_dict() for point in self.points]
        for row in rows:
            row |= {f"{cause} cycles": n for cause, n in (row.pop("breakdown") or {}).items()}
        text = io.StringIO()
        writer = csv.DictWriter(
            text, max(rows, key=len), lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC
        )
        writer.writeheader()
        writer.writerows({name: _inert(cell) for name, cell in row.items()} for row in rows)
        return text.getvalue()

    def plot(self, folder: str | os.PathLike[str], title: str = "") -> list[Path]:
        """Write the plots that these points allow, and give their paths."""
        from etdist.sweep import plots

        return plots.save_all(self.points, Path(folder), title)

    def report(self, path: str | os.PathLike[str], title: str = "A sweep") -> None:
        """Write an HTML page: the table, the plots, and what bounds the best point."""
        from etdist.sweep import plots

        check_outputs([Path(path)], [])
        best, launches = best_of(self.points), []
        if best and self.run_again:
            name = f"The best: {name_place(best.parameters, best.mask)}"
            launches.append(LaunchReport.of(name, self.run_again(best), None, None))
        failures = [f"{name_place(e.parameters, e.mask)}: {e.failure}" for e in self.failures]
        marks = [False, *(point is best for point in self.points)]
        sweep = {
            "rows": zip(self._rows(), marks, strict=True),
            "draw": lambda: plots.draw(self.points),
        }
        write_page(Path(path), title, launches, failures[:_MOST_FAILURES], sweep=sweep)

    def _rows(self) -> list[list[str]]:
        has_flop = any(point.flop for point in self.points)
        head = [*self.points[0].parameters, "shires", "mask", "time (us)", "speed-up"]
        head += ["GFLOP/s" if has_flop else "GB/s", "the kernel's own time, and its causes"]
        return [head, *(_cells(point, has_flop) for point in self.points)]

    def __str__(self) -> str:
        rows = self._rows()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in rows]
        if first := next((point for point in self.failures if "\n" in str(point.failure)), None):
            lines += ["", f"{name_place(first.parameters, first.mask)}: {first.failure}"]
        return "\n".join(lines)


def _cells(point: Point, has_flop: bool) -> list[str]:
    place = [*map(str, point.parameters.values()), str(point.shires), hex(point.mask)]
    if not (timing := point.timing):
        return [*place, "-", "-", "-", f"FAILED: {str(point.failure).splitlines()[0]}"]
    return [
        *place,
        f"{timing.seconds * 1e6:,.1f}",
        f"{point.speedup:.2f}",
        f"{(point.gflops if has_flop else point.gbps) or 0:,.2f}",
        f"{timing.kernel_seconds * 1e6:,.1f} us: {list_shares(timing.kernel_shares, 3)}",
    ]


def _inert(cell: object) -> object:
    """Quote text that looks like a formula, which a spreadsheet would otherwise run."""
    is_risky = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_risky else cell
