"""Shows what a run printed and what the checker found, as text or as JSON."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING

from etdist.cli.terminal import show, show_prints
from etdist.errors import Error

if TYPE_CHECKING:
    from etdist.api.program import WatchedProgram
    from etdist.cli.checking import Checking
    from etdist.driver.run import Run


def show_outcome(run: Run, checking: Checking, failure: Error | None = None) -> None:
    if not checking.as_json:
        show_prints(run.prints)
    prints = [{"hart": hart, "text": text} for hart, text in run.prints]
    error = failure and str(failure)
    timing = {"cycles": run.cycles, "breakdown": run.breakdown} if run.timing else {}
    details = {"instructions": run.instructions, "prints": prints, "error": error, **timing}
    checking.report(run.findings, failure, **details)
    if run.timing and not checking.as_json:
        show(str(run.timing))


def show_program(program: WatchedProgram, checking: Checking) -> None:
    prints = program.replayed_prints
    if not checking.as_json:
        for each in prints.values():
            show_prints(each)
    listed = [
        {"launch": number, "hart": hart, "text": text}
        for number, each in prints.items()
        for hart, text in each
    ]
    kernels = [dataclasses.asdict(each) for each in program.kernels]
    details = {"kernels": kernels, "seconds": program.ledger.seconds, "prints": listed}
    failure = program.failure
    checking.report(program.findings, failure, **details, error=failure and str(failure))
    if not checking.as_json:
        show(str(program))
