"""Pictures of a sweep: scaling, throughput and the traffic on the mesh."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from etdist.host.files import make_folder, replacing
from etdist.report.timing import Timing
from etdist.sweep.points import Parameters, Point, name_parameters, name_place

DOTS_PER_INCH = 90
MOST_LINES = 10  # as many as there are colours


@matplotlib.rc_context({"text.parse_math": False})  # users' text is not TeX
def save_all(points: Sequence[Point], folder: Path, title: str) -> list[Path]:
    figures = {}
    if len({point.shires for point in points}) > 1:
        figures["scaling"] = _scaling(points)
    if varied := _varied(points):
        figures["throughput"] = _throughput(points, varied)
    if timed := [(point, point.timing) for point in points if point.timing]:
        point, timing = max(timed, key=lambda each: (each[0].shires, each[0].nbytes))
        figures["mesh"] = _mesh(point, timing)
    return [save(figure, folder / f"{name}.png", title) for name, figure in figures.items()]


def save(figure: Figure, path: Path, title: str) -> Path:
    if title:
        figure.suptitle(title)
    make_folder(path.parent)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=DOTS_PER_INCH)
    return path


def _scaling(points: Sequence[Point]) -> Figure:
    figure = Figure((6.4, 4.4), layout="constrained")
    axes = figure.subplots()
    counts = sorted({point.shires for point in points})
    lines = _lines(points, lambda point: name_parameters(point.parameters) or "predicted")
    for label, line in lines.items():
        axes.plot([p.shires for p in line], _gaps(p.speedup for p in line), "o-", label=label)
    bases = {
        min((p.shires for p in line if p.timing), default=counts[0]) for line in lines.values()
    }
    for base in sorted(bases):
        label = "ideal" if len(bases) == 1 else f"ideal, from {base}"
        axes.plot([base, counts[-1]], [1, counts[-1] / base], "--", color="gray", label=label)
    _mark_failures(axes, [point.shires for point in points if point.failure])
    axes.set_xscale("log", base=2)
    axes.set_yscale("log", base=2)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xticks(counts, map(str, counts))
    axes.set(xlabel="shires", ylabel="speed-up over the fewest shires that work")
    _finish(axes)
    return figure


def _throughput(points: Sequence[Point], varied: Sequence[str]) -> Figure:
    """Plot throughput against the parameter that has the most values."""
    figure = Figure((7.2, 4.4), layout="constrained")
    axes = figure.subplots()
    name, has_flop = varied[0], all(point.flop for point in points)
    values = [point.parameters[name] for point in points]
    numbers = [value for value in values if not isinstance(value, str)]
    is_numeric = len(numbers) == len(values)

    def place(point: Point) -> float | str:
        return point.parameters[name] if is_numeric else str(point.parameters[name])

    def label_of(point: Point) -> str:
        others: Parameters = {other: point.parameters[other] for other in varied[1:]}
        return name_place(others, point.mask)

    for label, line in _lines(
        sorted(points, key=place) if is_numeric else points, label_of
    ).items():
        rates = _gaps(point.gflops if has_flop else point.gbps for point in line)
        axes.plot(np.array([*map(place, line)]), rates, "o-" if is_numeric else "o", label=label)
    _mark_failures(axes, [place(point) for point in points if point.failure])
    if is_numeric and np.mean(numbers) > 1.2 * np.median(numbers) and min(numbers) > 0:
        axes.set_xscale("log", base=2)  # the values grow by factors
        axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set(xlabel=name, ylabel="GFLOP/s" if has_flop else "GB/s of buffers", ylim=(0, None))
    _finish(axes)
    return figure


def _mesh(point: Point, timing: Timing) -> Figure:
    figure = Figure((5.6, 5.8), layout="constrained")
    axes = figure.subplots()
    ends = np.array(list(timing.links), float).reshape(-1, 2, 2)
    heading = ends[:, 1] - ends[:, 0]
    ends += 0.08 * (heading[:, ::-1] * [-1, 1])[:, None]  # each direction keeps to its right
    megabytes = np.array(list(timing.links.values())) / 1e6
    scale = Normalize(0, megabytes.max(initial=1e-6))
    links = LineCollection(list(ends), array=megabytes, norm=scale, cmap="inferno_r", linewidths=4)
    axes.add_collection(links)
    for name, (x, y) in timing.stops.items():
        is_busy = name.isdigit() and point.mask >> int(name) & 1
        colour = "lightskyblue" if is_busy else "white" if name.isdigit() else "lightgray"
        axes.scatter(x, y, s=480, c=colour, marker="s", edgecolors="gray", zorder=3)
        axes.text(x, y, name, ha="center", va="center", fontsize=9)
    figure.colorbar(links, label="MB over the link, each direction on its right", shrink=0.8)
    where = name_place(point.parameters, point.mask)
    axes.set_title(f"{where}\nblue shires run; m0 to m7 hold the DRAM", fontsize=10)
    axes.set_aspect("equal")
    axes.margins(0.07)
    axes.invert_yaxis()
    axes.set_axis_off()
    return figure


def _varied(points: Sequence[Point]) -> list[str]:
    """List the parameters that vary, starting with the one that has the most values."""
    counts = {name: len({p.parameters[name] for p in points}) for name in points[0].parameters}
    return sorted((name for name in counts if counts[name] > 1), key=lambda name: -counts[name])


def _lines(points: Iterable[Point], label_of: Callable[[Point], str]) -> dict[str, list[Point]]:
    """Group points into labelled lines. If there are too many to tell apart, keep a sample."""
    lines = defaultdict(list)
    for point in points:
        lines[label_of(point)].append(point)
    kept = set(np.linspace(0, len(lines) - 1, MOST_LINES).round())
    return dict(line for number, line in enumerate(lines.items()) if number in kept)


def _gaps(values: Iterable[float | None]) -> list[float]:
    return [value or np.nan for value in values]


def _mark_failures(axes: Axes, places: Sequence[float | str]) -> None:
    if places:
        along_bottom = axes.get_xaxis_transform()
        marks = np.array(places), [0.03] * len(places)
        axes.plot(*marks, "X", color="red", markersize=9, transform=along_bottom, label="failed")


def _finish(axes: Axes) -> None:
    axes.grid(alpha=0.3)
    axes.legend(axes.lines, [str(line.get_label()) for line in axes.lines], fontsize=9)
