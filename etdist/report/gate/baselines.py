"""A baseline: the findings that a project already has, in words that outlast edits elsewhere."""

import json
from collections.abc import Iterable
from pathlib import Path

from etdist.check.race import Race, Site
from etdist.elf.frames import Frame
from etdist.errors import InputError
from etdist.host.files import read_text, write_json
from etdist.report.gate.sources import text_of

FORMAT = "etdist baseline 1"


def _frame(frame: Frame) -> str:
    """Line numbers and offsets move with every edit, so they are the last resort."""
    if frame.line:
        return f"{frame.function} ({frame.file}): {text_of(frame) or frame.line}"
    return frame.function or frame.location


def _site(site: Site) -> list[str]:
    return [site.action, *dict.fromkeys(map(_frame, site.stack.own if site.stack else ()))]


def fingerprint(race: Race) -> str:
    """Which of two racing accesses came first does not count."""
    return json.dumps({"kind": race.kind, "sites": sorted(map(_site, race.sites))})


def write_baseline(races: Iterable[Race], path: Path) -> None:
    findings = [json.loads(each) for each in sorted(map(fingerprint, races))]
    write_json(path, {"format": FORMAT, "findings": findings})


def read_baseline(path: Path) -> list[str]:
    """The fingerprints. One comes twice if two findings had lines with the same text."""
    try:
        table = json.loads(read_text(path))
        if table["format"] == FORMAT:
            return [json.dumps({"kind": f["kind"], "sites": f["sites"]}) for f in table["findings"]]
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise InputError(f"{path} is not a baseline of etdist's; --write-baseline makes one")
