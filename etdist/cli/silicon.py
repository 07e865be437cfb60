"""Shows the table of `etdist bench --silicon`."""

import json
import statistics

from etdist.bench.silicon.table import compare
from etdist.cli.terminal import show

GOOD_ENOUGH = 0.25
_ROW = "{:<16} {:<42} {:>9} {:>9} {:<10} {:>6}"


def show_comparison(engine: str, address: str | None, as_json: bool) -> None:
    rows = []
    if not as_json:
        show(_ROW.format("group", "benchmark", "measured", "model", "", "error"))
    for group, figure in compare(engine=engine, address=address):
        rows.append({"group": group, **figure._asdict(), "error": figure.error})
        if not as_json:
            numbers = (_number(figure.measured), _number(figure.model))
            show(_ROW.format(group, figure.name, *numbers, figure.unit, f"{figure.error:+.0%}"))

    errors = [abs(row["error"]) for row in rows]
    median, worst = statistics.median(errors), max(errors)
    if as_json:
        show(json.dumps({"figures": rows, "median_error": median, "worst_error": worst}, indent=2))
    else:
        good = sum(error <= GOOD_ENOUGH for error in errors)
        show(
            f"median error {median:.1%}, worst {worst:.0%}; "
            f"{good} of {len(errors)} are within {GOOD_ENOUGH:.0%}"
        )


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
