"""Shows the tables of `etdist bench --silicon`."""

import json
import statistics
from typing import Any

from etdist.api.device import Device
from etdist.bench.silicon.table import Figure, compare, rankings
from etdist.cli.terminal import show

GOOD_ENOUGH = 0.25
PARTS = {
    "calibration": "The model is fitted to these figures, so they do not show its accuracy.",
    "prediction": "These figures were set aside, and nothing is fitted to them.",
}
_ROW = "{:<16} {:<44} {:>9} {:>9} {:<10} {:>6}  {}"


def show_comparison(engine: str, address: str | None, as_json: bool) -> None:
    parts, so_far = {}, list[Figure]()
    with Device(engine=engine, address=address) as device:
        for part, meaning in PARTS.items():
            set_aside, figures = part == "prediction", []
            if not as_json:
                show(f"{part.capitalize()}. {meaning}")
                show(_ROW.format("group", "benchmark", "measured", "model", "", "error", "sample"))
            for figure in compare(device, set_aside=set_aside):
                figures.append(figure)
                if not as_json:
                    show(_line(figure))
            so_far += figures
            parts[part] = _summary(figures, rankings(so_far, set_aside=set_aside))
            if not as_json:
                show(_last_lines(parts[part]))
    if as_json:
        show(json.dumps(parts, indent=2))


def _summary(figures: list[Figure], ranked: list[bool]) -> dict[str, Any]:
    errors = [abs(figure.error) for figure in figures]
    return {
        "figures": [_row(figure) for figure in figures],
        "median_error": statistics.median(errors),
        "worst_error": max(errors),
        "pairs": len(ranked),
        "pairs_in_order": sum(ranked),
    }


def _row(figure: Figure) -> dict[str, Any]:
    keys = "name", "unit", "measured", "sample"
    given = {key: getattr(figure.benchmark, key) for key in keys}
    return {"group": figure.group, **given, "model": figure.model, "error": figure.error}


def _line(figure: Figure) -> str:
    each, error = figure.benchmark, f"{figure.error:+.0%}"
    numbers = _number(each.measured), _number(figure.model)
    return _ROW.format(figure.group, each.name, *numbers, each.unit, error, each.sample).rstrip()


def _last_lines(summary: dict[str, Any]) -> str:
    good = sum(abs(row["error"]) <= GOOD_ENOUGH for row in summary["figures"])
    return (
        f"median error {summary['median_error']:.1%}, worst {summary['worst_error']:.0%}; "
        f"{good} of {len(summary['figures'])} are within {GOOD_ENOUGH:.0%}\n"
        f"{summary['pairs_in_order']} of {summary['pairs']} pairs of variants rank as on the card\n"
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
