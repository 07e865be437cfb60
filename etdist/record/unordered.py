"""Findings between commands that nothing orders. No replay shows them, so a record has them."""

from collections.abc import Iterable, Mapping
from typing import Any

from etdist.check.race import Race, Site
from etdist.check.wording import ORDER_THEM
from etdist.record.fields import as_unicode, field, number, rows

UnorderedRaces = Mapping[int, list[Race]]  # by the number of the job that had them


def unordered_among(races: Iterable[tuple[int, Race]]) -> UnorderedRaces:
    by_job: dict[int, list[Race]] = {}
    for job, race in races:
        if race.missing == ORDER_THEM:
            by_job.setdefault(job, []).append(race)
    return by_job


def describe_races(races: UnorderedRaces) -> list[dict[str, Any]]:
    return [
        {
            "job": job,
            **{key: getattr(race, key) for key in ("kind", "address", "times")},
            "subject": as_unicode(race.subject),
            "explanation": as_unicode(race.explanation),
            "sites": [[s.action, s.hart, s.pc, as_unicode(s.location)] for s in race.sites],
        }
        for job, its in races.items()
        for race in its
    ]


def read_races(header: dict[str, Any], job_count: int) -> UnorderedRaces:
    return unordered_among(
        (number(table, "job", 0, job_count - 1), _race(table))
        for table in field(header, "unordered", list)
    )


def _race(table: object) -> Race:
    kind, subject, text = (field(table, key, str) for key in ("kind", "subject", "explanation"))
    sites = [Site(*row) for row in rows(table, "sites", str, int, int, str)]
    address, times = field(table, "address", int), field(table, "times", int)
    return Race(kind, subject, address, sites, text, ORDER_THEM, times)
