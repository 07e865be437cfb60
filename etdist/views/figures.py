"""The pictures of a report. Importing Matplotlib is slow, so this is imported only to draw."""

import io
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import matplotlib
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from etdist.errors import printable
from etdist.jobs.ledger import Activity, Ledger
from etdist.report.timing import Timing
from etdist.views.kernel_table import COPIES
from etdist.views.limits import DRAM, L1, L2, L3
from etdist.views.profiles import Profile
from memsys.state import HARTS_PER_SHIRE
from memsys.timing.bills import SAMPLES

SIZE = 6, 4.4  # inches
MOST_TRACKS, LONGEST_LABEL = 16, 40
FINEST_DETAIL = 1 / 2000  # of a timeline's length


@contextmanager
def drawing() -> Iterator[None]:
    """Users' text is not TeX, and stays text in an SVG, which the browser finds a font for."""
    settings = {"text.parse_math": False, "svg.fonttype": "none", "svg.hashsalt": "etdist"}
    with matplotlib.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def as_svg(figure: Figure) -> str:
    """Return an element for a page, which needs no namespaces."""
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    svg = text.getvalue()
    return re.sub(r' xmlns(:xlink)?="[^"]*"', "", svg[svg.index("<svg") :], count=2)


def roofline(profile: Profile, before: Profile | None) -> Figure | None:
    """Each level of memory has a roof, and a point at the kernel's intensity for that level."""
    if not (limits := profile.limits) or not limits.gflops:
        return None
    figure = Figure(SIZE, layout="constrained")
    axes, places = figure.subplots(), [0.1, 1000.0]
    for colour, level in enumerate((L1, L2, L3, DRAM)):
        knee = limits.peak_gflops / limits.by_name[level].peak
        roof = [1e-6, knee, 1e9], [limits.peak_gflops * 1e-6 / knee, *[limits.peak_gflops] * 2]
        axes.plot(*roof, "--" if level == L3 else "-", color=f"C{colour}", label=level)
        for each, fill in (before and before.limits, "none"), (limits, "full"):
            if each and each.gflops and each.by_name[level].achieved:
                places.append(each.gflops / each.by_name[level].achieved)
                axes.plot(places[-1], each.gflops, f"oC{colour}", ms=9, fillstyle=fill)
    lowest = min(each.limits.gflops or 1 for each in (profile, before) if each and each.limits)
    axes.set(xscale="log", yscale="log", xlabel="FLOP for each byte of the level", ylabel="GFLOP/s")
    axes.set_xlim(min(places) / 2, min(max(places), 1e5) * 2)
    axes.set_ylim(min(lowest / 3, limits.peak_gflops / 300), limits.peak_gflops * 2)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_formatter("{x:,.10g}")
    hollow = "; hollow points are the earlier run's" * bool(before)
    axes.set_title(f"{limits.gflops:,.1f} GFLOP/s{hollow}", fontsize=10)
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure


def mesh(timing: Timing, mask: int, title: str = "") -> Figure:
    figure = Figure((5.6, 5.8), layout="constrained")
    axes = figure.subplots()
    ends = np.array(list(timing.links), float).reshape(-1, 2, 2)
    heading = ends[:, 1] - ends[:, 0]
    ends += 0.08 * (heading[:, ::-1] * [-1, 1])[:, None]  # each direction keeps to its right
    rates = np.array(list(timing.links.values())) / timing.kernel_seconds / 1e9
    scale = Normalize(0, rates.max(initial=1e-6))
    links = LineCollection(list(ends), array=rates, norm=scale, cmap="inferno_r", linewidths=4)
    axes.add_collection(links)
    for name, (x, y) in timing.stops.items():
        is_busy = name.isdigit() and mask >> int(name) & 1
        colour = "lightskyblue" if is_busy else "white" if name.isdigit() else "lightgray"
        axes.scatter(x, y, s=480, c=colour, marker="s", edgecolors="gray", zorder=3)
        axes.text(x, y, name, ha="center", va="center", fontsize=9)
    figure.colorbar(links, label="GB/s over the link, each direction on its right", shrink=0.8)
    caption = f"{printable(title)}\nblue shires run; m0 to m7 hold the DRAM"
    axes.set_title(caption.lstrip(), fontsize=10)
    axes.set_aspect("equal")
    axes.margins(0.07)
    axes.invert_yaxis()
    axes.set_axis_off()
    return figure


def work_by_hart(profile: Profile) -> Figure:
    harts, run = profile.costs.harts, profile.costs.run
    assert harts and run.timing
    figure = Figure(SIZE, layout="constrained")
    axes, shires = figure.subplots(), run.job.shires
    percents = 100 * harts.work.reshape(-1, HARTS_PER_SHIRE) / run.timing.kernel_cycles
    image = axes.imshow(percents, "Blues", vmin=0, vmax=100, aspect="auto", interpolation="none")
    figure.colorbar(image, label="% of the kernel's time at work")
    rows = range(0, len(shires), -(-len(shires) // 8))
    axes.set_yticks(rows, [str(shires[row]) for row in rows])
    axes.set(xlabel="hart in its shire", ylabel="shire")
    return figure


def harts_over_time(profile: Profile) -> Figure:
    harts, path, timing = profile.costs.harts, profile.costs.path, profile.costs.run.timing
    assert harts and path and timing
    figure = Figure(SIZE, layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=[2, 1])
    times = (np.arange(SAMPLES) + 0.5) * timing.kernel_seconds * 1e6 / SAMPLES
    waiting, running = harts.samples.is_waiting.sum(axis=0), harts.samples.is_running.sum(axis=0)
    labels, colours = ["at work", "waiting for another"], ["C0", "C1"]
    above.stackplot(times, running - waiting, waiting, labels=labels, colors=colours, linewidth=0)
    above.set(ylabel="harts", xlim=(0, times[-1]), ylim=(0, timing.harts))
    above.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
    below.step(times[: len(path.rows)], harts.numbers[path.rows], color="C3", linewidth=1)
    below.yaxis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    below.set(xlabel="us of the kernel", ylabel="hart on the\ncritical path")
    return figure


def program_timeline(ledger: Ledger) -> Figure:
    """Each kernel and each kind of copy has a track. Bars too close to tell apart are joined."""
    detail = FINEST_DETAIL * max((row.end for row in ledger), default=0) * 1e3
    tracks = defaultdict[tuple[bool, str], list[list[float]]](list)
    for row in sorted(ledger, key=lambda row: row.start):
        is_copy = row.activity != Activity.LAUNCH
        name = f"copies {COPIES[Activity(row.activity)]}" if is_copy else row.name
        _add_bar(tracks[is_copy, name], row.start * 1e3, row.end * 1e3, detail)
    ranked = sorted(tracks, key=lambda key: -sum(end - start for start, end in tracks[key]))
    shown = {key: tracks[key] for key in sorted(ranked[:MOST_TRACKS], key=lambda key: key[0])}
    if rest := ranked[MOST_TRACKS:]:
        bars = shown[True, f"{len(rest)} others"] = list[list[float]]()
        for start, end in sorted(bar for key in rest for bar in tracks[key]):
            _add_bar(bars, start, end, detail)
    figure = Figure((12, 1 + 0.3 * len(shown)), layout="constrained")
    axes = figure.subplots()
    for track, ((is_copy, _), bars) in enumerate(shown.items()):
        spans = [(start, max(end - start, detail)) for start, end in bars]
        axes.broken_barh(spans, (track - 0.35, 0.7), facecolor="gray" if is_copy else "C0")
    axes.set_yticks(range(len(shown)), [printable(name)[:LONGEST_LABEL] for _, name in shown])
    axes.set_xlabel("ms of the host" if ledger.seconds is None else "ms of the card")
    axes.set_xlim(left=0)
    axes.invert_yaxis()
    return figure


def _add_bar(bars: list[list[float]], start: float, end: float, detail: float) -> None:
    if bars and start < bars[-1][1] + detail:
        bars[-1][1] = max(bars[-1][1], end)
    else:
        bars.append([start, end])


def all_of(profile: Profile, before: Profile | None) -> Sequence[tuple[str, Figure | None]]:
    """Return a timed launch's pictures, with their titles."""
    run = profile.costs.run
    assert run.timing
    return [
        ("Roofline", roofline(profile, before)),
        ("Traffic on the mesh", mesh(run.timing, run.job.entry.shire_mask)),
        ("Work by hart", work_by_hart(profile)),
        ("Harts over time", harts_over_time(profile)),
    ]
