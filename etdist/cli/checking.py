"""The options that ask for a check, and what becomes of its findings."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from etdist.cli import options
from etdist.cli.terminal import remark, show
from etdist.errors import Error

if TYPE_CHECKING:
    from etdist.check.race import Race


class Checking:
    """Its files are read, and its outputs tried, before any kernel runs."""

    _fields = ("check", "as_json", "suppressions", "baselines", "new_baseline", "sarif")

    def __init__(
        self,
        check: bool = False,
        as_json: bool = False,
        suppressions: Sequence[Path] = (),
        baselines: Sequence[Path] = (),
        new_baseline: Path | None = None,
        sarif: Path | None = None,
    ) -> None:
        from etdist.host.files import check_outputs
        from etdist.report.gate.gate import Gate

        self.as_json, self._new_baseline, self._sarif = as_json, new_baseline, sarif
        self.outputs = list(filter(None, [new_baseline, sarif]))
        self.is_on = bool(check or as_json or suppressions or baselines or self.outputs)
        kept = [each for each in baselines if each != new_baseline]
        check_outputs(self.outputs, inputs=[*suppressions, *kept])
        self._gate = Gate(suppressions, baselines)

    def failing(self, races: Sequence[Race]) -> list[Race]:
        """A baseline that is being written takes them all in."""
        return [] if self._new_baseline else self._gate.new(races)

    def report(self, races: Sequence[Race], failure: object = None, **others: object) -> None:
        """Show the new findings, and write the files. `others` go into the JSON."""
        verdicts = self._gate.verdicts(races)
        new = [race for race, accepted_by in verdicts if not accepted_by]
        if self.as_json:
            accepted = [race.as_dict() | {"accepted_by": by} for race, by in verdicts if by]
            listed = [race.as_dict() for race in new]
            show(json.dumps({"races": listed, "accepted": accepted, **others}, indent=2))
        elif new:
            show("\n\n".join(map(str, new)) + "\n")
        self.save(races, failure)

    def save(self, races: Sequence[Race], failure: object = None) -> None:
        """Write the files, and say how many findings were accepted."""
        for by, count in Counter(by for _, by in self._gate.verdicts(races) if by).items():
            remark(f"{_findings(count)} accepted by {by}")
        if self._sarif:
            self._gate.save_sarif(races, self._sarif, failure)
        if self._new_baseline and failure:
            remark(f"{self._new_baseline} was not written, because the run did not finish")
        elif self._new_baseline:
            self._gate.save_baseline(races, self._new_baseline)
            remark(f"wrote {self._new_baseline}; pass it as --baseline from now on")

    def fail_on(self, races: Sequence[Race]) -> None:
        if failing := self.failing(races):
            raise Error(f"the check has {_findings(len(failing))}")


def _findings(count: int) -> str:
    return f"{count} finding{'s' * (count > 1)}"


def _file(*names: str, **settings: Any) -> options.Decorator:
    return click.option(*names, type=options.PATH, metavar="FILE", **settings)


checking_options = options.gathered(
    "checking",
    Checking,
    click.option("--check", is_flag=True, help="Look for races. A new finding fails the command."),
    click.option("--json", "as_json", is_flag=True, help="Check, and print JSON."),
    _file("--sarif", help="Check, and write the findings there as SARIF."),
    _file("--suppressions", multiple=True, help="Check, and accept what its lines name."),
    _file("--baseline", "baselines", multiple=True, help="Check, and accept the findings in it."),
    _file("--write-baseline", "new_baseline", help="Check, and write the findings there."),
)
