"""A published study of a naive matmul on a real card, repeated on the model."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from etdist.bench.silicon.whole import NAIVE
from etdist.bench.sweep_cases import naive
from etdist.sweep import plots
from etdist.sweep.results import Sweep
from etdist.sweep.search import sweep

Shape = tuple[int, ...]  # M, K and N
AXES = "mkn"


def _near(sizes: Sequence[int], *offsets: int) -> list[int]:
    return [size + offset for size in sizes for offset in offsets]


class Curve(NamedTuple):
    """One curve of a plot: two of the sizes are fixed, and the third is a list."""

    m: int | list[int]
    k: int | list[int]
    n: int | list[int]

    @property
    def axis(self) -> int:
        return [isinstance(size, list) for size in self].index(True)

    @property
    def shapes(self) -> list[Shape]:
        return [tuple(map(int, shape)) for shape in np.broadcast(*self)]

    @property
    def label(self) -> str:
        fixed = (f"{name.upper()} = {size}" for name, size in zip(AXES, self, strict=True))
        return ", ".join(text for axis, text in enumerate(fixed) if axis != self.axis)


_ROUND = [128, 256, 512, 1024, 1536, 2048, 3072, 4096, 6144, 8192]
_SHORT = list(range(16, 273, 16))
PANELS = [
    [Curve(_near(_ROUND, 0, 16), 528, 128)],
    [Curve(m, _near(_ROUND, -16, 0, 16), 128) for m in (528, 2048)],
    [Curve(512, 512, _near([16, 64, 128, 256, 384, 512, 768, 1024, 1536, 2048], 0, 1))],
    [Curve(_SHORT, 144, 16)],
    [Curve(144, _SHORT, 16)],
    [Curve(128, 128, [1, 8, *_near([16, 32, 48, 64], 0, 1)])],
]


def run(**settings: Any) -> Sweep:
    shapes = {shape for panel in PANELS for line in panel for shape in line.shapes}
    grids = [dict(zip(AXES, shape, strict=True)) for shape in sorted(shapes)]
    return sweep(naive, grids, shires=[32], **settings)


def compare(result: Sweep) -> Iterator[str]:
    rates = _rates(result)
    yield "      M x K x N     card    model  error  (GFLOP/s)"
    for shape, measured in NAIVE.items():
        name, model = " x ".join(map(str, shape)), rates[shape]
        yield f"{name:>15} {measured:8.1f} {model:8.1f} {model / measured - 1:+6.0%}"


def plot(result: Sweep, folder: Path) -> Path:
    figure = Figure((11, 6.4), layout="constrained")
    rates = _rates(result)
    for axes, lines in zip(figure.subplots(2, 3).flat, PANELS, strict=True):
        _draw(axes, lines, rates)
    title = "Naive fp32 matmul on 32 shires: the model, with powers of two ringed"
    return plots.save(figure, folder / "naive-study.png", title)


def _rates(result: Sweep) -> dict[Shape, float]:
    return {
        tuple(int(point.parameters[name]) for name in AXES): point.gflops or np.nan
        for point in result.points
    }


def _draw(axes: Axes, lines: Sequence[Curve], rates: dict[Shape, float]) -> None:
    axis = lines[0].axis
    for line in lines:
        sizes, gflops = np.array([(shape[axis], rates[shape]) for shape in line.shapes]).T
        axes.plot(sizes, gflops, ".-", label=line.label)
        is_power = np.log2(sizes) % 1 == 0
        axes.scatter(sizes[is_power], gflops[is_power], facecolors="none", edgecolors="black")
        for shape in NAIVE.keys() & line.shapes:
            label = f"a real card: {NAIVE[shape]:.4g} (model {rates[shape]:.3g})"
            axes.plot(shape[axis], NAIVE[shape], "r*", markersize=12, label=label)
    top = axes.get_ylim()[1] * (1.1 + 0.1 * len(axes.lines))  # room for the legend
    axes.set(xlabel=AXES[axis].upper(), ylabel="GFLOP/s", ylim=(0, top))
    axes.grid(alpha=0.3)
    axes.legend(loc="upper left", fontsize=9)
