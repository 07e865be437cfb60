"""A suppressions file, each of whose lines accepts a kind of finding in a function or a file."""

from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from etdist.check.race import Race
from etdist.errors import InputError
from etdist.host.files import read_text
from etdist.report.gate.sources import is_kind


class Suppression(NamedTuple):
    kind: str
    pattern: str
    origin: str  # the file and the line that it is on

    def matches(self, race: Race) -> bool:
        frames = (frame for site in race.sites for frame in site.stack)
        names = (name for f in frames for name in (f.function, f.location, f.path) if name)
        return is_kind(race, self.kind) and any(
            fnmatchcase(name, self.pattern) or fnmatchcase(name, f"*/{self.pattern}")
            for name in names
        )


def read_suppressions(path: Path) -> list[Suppression]:
    suppressions = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if rule := line.partition("#")[0].strip():
            kind, _, pattern = map(str.strip, rule.partition(":"))
            if not kind or not pattern:
                raise InputError(
                    f"{path}:{number}: write KIND: FUNCTION, such as 'data race: read_config'"
                )
            suppressions.append(Suppression(kind, pattern, f"{path}:{number}"))
    return suppressions
