"""The points of a sweep, as a table, JSON, CSV and plots."""

import csv
import io
import json
import os
from dataclasses import dataclass
from pathlib import Path

from etdist.sweep.points import Point, name_place

_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Sweep:
    points: list[Point]
    resumed: int = 0  # the runs that an earlier sweep had done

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

    def __str__(self) -> str:
        has_flop = any(point.flop for point in self.points)
        head = [*self.points[0].parameters, "shires", "mask", "time (us)", "speed-up"]
        rows = [[*head, "GFLOP/s" if has_flop else "GB/s", "where the time goes"]]
        rows += [_cells(point, has_flop) for point in self.points]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in rows]
        if first := next((point for point in self.failures if "\n" in str(point.failure)), None):
            lines += ["", f"{name_place(first.parameters, first.mask)}: {first.failure}"]
        return "\n".join(lines)


def _cells(point: Point, has_flop: bool) -> list[str]:
    place = [*map(str, point.parameters.values()), str(point.shires), hex(point.mask)]
    if not (timing := point.timing):
        return [*place, "-", "-", "-", f"FAILED: {str(point.failure).splitlines()[0]}"]
    causes = sorted(timing.breakdown.items(), key=lambda cause: -cause[1])[:3]
    return [
        *place,
        f"{timing.seconds * 1e6:,.1f}",
        f"{point.speedup:.2f}",
        f"{(point.gflops if has_flop else point.gbps) or 0:,.2f}",
        ", ".join(f"{cause} {cycles / timing.cycles:.0%}" for cause, cycles in causes),
    ]


def _inert(cell: object) -> object:
    """Quote text that looks like a formula, which a spreadsheet would otherwise run."""
    is_risky = isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_risky else cell
