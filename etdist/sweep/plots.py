"""Pictures of a sweep: scaling, throughput and the traffic on the mesh."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from etdist.host.files import make_folder, replacing
from etdist.sweep.points import Parameters, Point, best_of, name_parameters, name_place
from etdist.views.figures import drawing, mesh

DOTS_PER_INCH = 90
MOST_LINES = 10  # as many as there are colours


@drawing()
def save_all(points: Sequence[Point], folder: Path, title: str) -> list[Path]:
    return [save(figure, folder / f"{name}.png", title) for name, figure in draw(points).items()]


def draw(points: Sequence[Point]) -> dict[str, Figure]:
    figures = {}
    if len({point.shires for point in points}) > 1:
        figures["scaling"] = _scaling(points)
    if varied := _varied(points):
        figures["throughput"] = _throughput(points, varied)
    if (best := best_of(points)) and best.timing:
        title = f"the best: {name_place(best.parameters, best.mask)}"
        figures["mesh"] = mesh(best.timing, best.mask, title)
    return figures


def save(figure: Figure, path: Path, title: str) -> Path:
    if title:
        figure.suptitle(title)
    make_folder(path.parent)
    with replacing(path) as file:
        figure.savefig(file, format="png", dpi=DOTS_PER_INCH)
    return path


def _scaling(points: Sequence[Point]) -> Figure:
    figure, times, axes = _beside_times()
    counts = sorted({point.shires for point in points})
    lines = _lines(points, lambda point: name_parameters(point.parameters) or "predicted")
    for label, line in lines.items():
        axes.plot([p.shires for p in line], _gaps(p.speedup for p in line), "o-", label=label)
        times.plot([p.shires for p in line], _microseconds(line), "o-")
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
    _finish(times, axes)
    return figure


def _throughput(points: Sequence[Point], varied: Sequence[str]) -> Figure:
    """Plot throughput against the parameter that has the most values."""
    figure, times, axes = _beside_times()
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
        places, style = np.array([*map(place, line)]), "o-" if is_numeric else "o"
        axes.plot(places, rates, style, label=label)
        times.plot(places, _microseconds(line), style)
    _mark_failures(axes, [place(point) for point in points if point.failure])
    if is_numeric and np.mean(numbers) > 1.2 * np.median(numbers) and min(numbers) > 0:
        axes.set_xscale("log", base=2)  # the values grow by factors
        axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set(xlabel=name, ylabel="GFLOP/s" if has_flop else "GB/s of buffers", ylim=(0, None))
    _finish(times, axes)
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


def _microseconds(points: Iterable[Point]) -> list[float]:
    return [point.timing.seconds * 1e6 if point.timing else np.nan for point in points]


def _beside_times() -> tuple[Figure, Axes, Axes]:
    """The fastest variant may well scale worst, so each plot has the times on its left."""
    figure = Figure((11, 4.4), layout="constrained")
    times, axes = figure.subplots(1, 2, sharex=True)
    return figure, times, axes


def _finish(times: Axes, axes: Axes) -> None:
    low, high = times.dataLim.intervaly
    if high > 10 * low > 0:
        times.set_yscale("log")
        times.yaxis.set_major_formatter("{x:,.10g}")
    else:
        times.set_ylim(bottom=0)
    times.set(xlabel=axes.get_xlabel(), ylabel="time with the launch, in us")
    times.grid(alpha=0.3)
    axes.grid(alpha=0.3)
    axes.legend(axes.lines, [str(line.get_label()) for line in axes.lines], fontsize=9)
