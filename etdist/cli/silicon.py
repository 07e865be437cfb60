"""Shows the tables of `etdist bench --silicon`."""

import json
import statistics
from collections.abc import Iterable
from typing import Any

from etdist.api.device import Device
from etdist.bench.silicon.table import Figure, compare
from etdist.cli.terminal import show

GOOD_ENOUGH = 0.25
PARTS = {
    "calibration": "The model is fitted to these figures, so they do not show its accuracy.",
    "prediction": "These figures were set aside, and nothing is fitted to them.",
}
_ROW = "{:<16} {:<44} {:>9} {:>9} {:<10} {:>6}  {}"


def show_comparison(engine: str, address: str | None, as_json: bool) -> None:
    parts = {}
    with Device(engine=engine, address=address) as device:
        for part, meaning in PARTS.items():
            figures = compare(device, set_aside=part == "prediction")
            if as_json:
                parts[part] = _summary(list(figures))
            else:
                show(f"{part.capitalize()}. {meaning}")
                _show_table(figures)
    if as_json:
        show(json.dumps(parts, indent=2))


def _summary(figures: list[Figure]) -> dict[str, Any]:
    errors = [abs(figure.error) for figure in figures]
    return {
        "figures": [_row(figure) for figure in figures],
        "median_error": statistics.median(errors),
        "worst_error": max(errors),
    }


def _row(figure: Figure) -> dict[str, Any]:
    keys = "name", "unit", "measured", "sample"
    given = {key: getattr(figure.benchmark, key) for key in keys}
    return {"group": figure.group, **given, "model": figure.model, "error": figure.error}


def _show_table(figures: Iterable[Figure]) -> None:
    show(_ROW.format("group", "benchmark", "measured", "model", "", "error", "sample"))
    errors = []
    for figure in figures:
        each, error = figure.benchmark, f"{figure.error:+.0%}"
        numbers = _number(each.measured), _number(figure.model)
        show(_ROW.format(figure.group, each.name, *numbers, each.unit, error, each.sample).rstrip())
        errors.append(abs(figure.error))
    good = sum(error <= GOOD_ENOUGH for error in errors)
    show(
        f"median error {statistics.median(errors):.1%}, worst {max(errors):.0%}; "
        f"{good} of {len(errors)} are within {GOOD_ENOUGH:.0%}\n"
    )


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
