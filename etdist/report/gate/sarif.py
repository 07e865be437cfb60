"""Findings as SARIF 2.1.0, which code scanning services and editors read."""

import hashlib
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from etdist.check.race import Race, Site
from etdist.elf.frames import Frame
from etdist.report.gate.baselines import fingerprint

SCHEMA = "https://json.schemastore.org/sarif-2.1.0.json"
ROOT = "%SRCROOT%"
IN_SOURCE = "a comment in the source"
IN_BASELINE = "the baseline"

Table = dict[str, Any]


class Verdict(NamedTuple):
    race: Race
    accepted_by: str  # empty if the finding is new


def _location(frame: Frame) -> Table:
    location: Table = {"logicalLocations": [{"name": frame.function or frame.location}]}
    if frame.line:
        path, here = Path(frame.path).resolve(), Path.cwd()
        artifact = {"uri": path.as_uri()}
        if path.is_relative_to(here):
            artifact = {"uri": quote(path.relative_to(here).as_posix()), "uriBaseId": ROOT}
        region = {"startLine": frame.line}
        location["physicalLocation"] = {"artifactLocation": artifact, "region": region}
    return location


def _message(site: Site) -> Table:
    return {"text": f"{site.action} by hart {site.hart}"}


def _result(race: Race, accepted_by: str, *, has_baseline: bool) -> Table:
    sites = [(site, site.stack) for site in race.sites if site.stack]
    anchors = [_location(stack.anchor) | {"message": _message(site)} for site, stack in sites]
    text = f"{race.kind}: {race.subject}. {race.explanation} Missing: {race.missing}."
    result = {
        "ruleId": _rule_id(race.kind),
        "level": "error",
        "message": {"text": text},
        "locations": anchors[-1:],
        "relatedLocations": anchors[:-1],
        "stacks": [
            {"message": _message(site), "frames": [{"location": _location(f)} for f in stack]}
            for site, stack in sites
        ],
        "occurrenceCount": race.times,
        "partialFingerprints": {
            "etdist/v1": hashlib.sha256(fingerprint(race).encode()).hexdigest()
        },
        "suppressions": [],
        "properties": {"replay": race.replay},
    }
    if accepted_by:
        kind = "inSource" if accepted_by == IN_SOURCE else "external"
        result["suppressions"] = [{"kind": kind, "justification": f"accepted by {accepted_by}"}]
    if has_baseline:
        result["baselineState"] = "unchanged" if accepted_by == IN_BASELINE else "new"
    return result


def _rule_id(kind: str) -> str:
    return kind.casefold().replace(" ", "-")


def sarif_log(verdicts: Sequence[Verdict], failure: str, *, has_baseline: bool) -> Table:
    """`failure` is the message of the error that ended the run, if one did."""
    kinds = sorted({race.kind for race, _ in verdicts})
    driver = {
        "name": "etdist",
        "version": importlib.metadata.version("etdist"),
        "rules": [{"id": _rule_id(kind), "shortDescription": {"text": kind}} for kind in kinds],
    }
    errors = [{"level": "error", "message": {"text": failure}}] * bool(failure)
    run = {
        "tool": {"driver": driver},
        "originalUriBaseIds": {ROOT: {"uri": Path.cwd().as_uri().rstrip("/") + "/"}},
        "invocations": [{"executionSuccessful": not failure, "toolExecutionNotifications": errors}],
        "results": [_result(*each, has_baseline=has_baseline) for each in verdicts],
    }
    return {"$schema": SCHEMA, "version": "2.1.0", "runs": [run]}
