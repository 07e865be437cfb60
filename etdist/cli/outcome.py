"""Shows what a run printed and what the checker found, as text or as JSON."""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING

from etdist.cli.terminal import show, show_prints
from etdist.errors import Error

if TYPE_CHECKING:
    from etdist.api.program import WatchedProgram
    from etdist.check.race import Race
    from etdist.driver.run import Run


def show_outcome(run: Run, as_json: bool, failure: Error | None = None) -> None:
    if not as_json:
        show_prints(run.prints)
    prints = [{"hart": hart, "text": text} for hart, text in run.prints]
    error = failure and str(failure)
    timing = {"cycles": run.cycles, "breakdown": run.breakdown} if run.timing else {}
    show_races(
        run.races, as_json, instructions=run.instructions, prints=prints, error=error, **timing
    )
    if run.timing and not as_json:
        show(str(run.timing))


def show_program(program: WatchedProgram, as_json: bool) -> None:
    prints = program.replayed_prints
    if not as_json:
        for each in prints.values():
            show_prints(each)
    listed = [
        {"launch": number, "hart": hart, "text": text}
        for number, each in prints.items()
        for hart, text in each
    ]
    kernels = [dataclasses.asdict(each) for each in program.kernels]
    details = {"kernels": kernels, "seconds": program.ledger.seconds, "prints": listed}
    show_races(program.races, as_json, **details, error=program.failure and str(program.failure))
    if not as_json:
        show(str(program))


def show_races(races: Sequence[Race], as_json: bool, **others: object) -> None:
    if as_json:
        show(json.dumps({"races": [race.as_dict() for race in races], **others}, indent=2))
    elif races:
        show("\n\n".join(map(str, races)) + "\n")


def fail_on(races: Sequence[Race]) -> None:
    if races:
        raise Error(f"the check has {len(races)} finding{'s' * (len(races) > 1)}")
