"""The findings that a project has accepted, and so those that are new."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from etdist.check.race import Race
from etdist.errors import InputError
from etdist.host.files import write_json
from etdist.report.gate.baselines import fingerprint, read_baseline, write_baseline
from etdist.report.gate.sarif import IN_BASELINE, IN_SOURCE, Verdict, sarif_log
from etdist.report.gate.sources import is_accepted_in_source
from etdist.report.gate.suppressions import read_suppressions

File = str | os.PathLike[str]
Files = File | Iterable[File] | None


def _paths(files: Files) -> list[Path]:
    return [Path(files)] if isinstance(files, str | os.PathLike) else list(map(Path, files or ()))


class Gate:
    """Each argument is a file, or several. They are read at once."""

    def __init__(self, suppressions: Files = None, baseline: Files = None) -> None:
        self._suppressions = [s for path in _paths(suppressions) for s in read_suppressions(path)]
        baselines = _paths(baseline)
        self._has_baseline = bool(baselines)
        self._baseline = Counter(each for path in baselines for each in read_baseline(path))

    def new(self, races: Iterable[Race]) -> list[Race]:
        """The findings that nothing accepts."""
        return [race for race, accepted_by in self.verdicts(races) if not accepted_by]

    def verdicts(self, races: Iterable[Race]) -> list[Verdict]:
        """Each finding, with what accepts it. An entry of the baseline accepts only one."""
        races, left = list(races), self._baseline.copy()
        if strays := [each for each in races if not isinstance(each, Race)]:
            raise InputError(f"expected findings, such as run.races, not {strays[0]!r}")
        reasons: dict[object, str] = {}
        for race in races:
            if (key := (race.kind, race.places)) not in reasons:
                reasons[key] = self._explicit_reason(race)
                if not reasons[key] and left[mark := fingerprint(race)]:
                    reasons[key], left[mark] = IN_BASELINE, left[mark] - 1
        return [Verdict(race, reasons[race.kind, race.places]) for race in races]

    def _explicit_reason(self, race: Race) -> str:
        if is_accepted_in_source(race):
            return IN_SOURCE
        return next((each.origin for each in self._suppressions if each.matches(race)), "")

    def _distinct(self, races: Iterable[Race]) -> list[Verdict]:
        verdicts = reversed(self.verdicts(races))
        return list({(each.race.kind, each.race.places): each for each in verdicts}.values())[::-1]

    def save_baseline(self, races: Iterable[Race], path: File) -> None:
        """Write the findings that no comment or suppression accepts."""
        verdicts = self._distinct(races)
        write_baseline((race for race, by in verdicts if by in ("", IN_BASELINE)), Path(path))

    def save_sarif(self, races: Iterable[Race], path: File, failure: object = None) -> None:
        """Write all the findings, and mark the accepted ones. `failure` is the run's error."""
        text = "" if failure is None else str(failure)
        log = sarif_log(self._distinct(races), text, has_baseline=self._has_baseline)
        write_json(Path(path), log)
