"""Gives the header of an older record today's shape. It is checked afterwards, like any other."""

from typing import Any

from etdist import configs
from etdist.host.values import MOST_WORD
from etdist.jobs import schedules
from etdist.record.fields import field, number, rows

Header = dict[str, Any]


def as_format_3(header: Header) -> Header:
    """Formats 1 and 2 had one list of buffers, and no legs for a launch that ran alone."""
    if "legs" not in header:
        schedule = dict(field(header, "schedule", dict))
        leg = {"log": schedule.pop("log", None), "starts": [{**header, "schedule": schedule}]}
        leg["starts"][0]["kernel"] = 0
        header = {**header, "kernels": [header.get("kernel")], "legs": [leg], "number": 0}
    made = [[*span, ""] for span in rows(header, "buffers", int, int)]
    running: dict[int, int] = {}  # by shire mask, a guess at the launch's instructions so far
    for leg in field(header, "legs", list):
        log, starts = field(leg, "log", bytes), field(leg, "starts", list)
        schedules.check_entries(log)
        masks = [number(field(job, "entry", dict), "shire_mask", 1, MOST_WORD) for job in starts]
        others = schedules.shires_in(log) & ~sum(masks)
        running = {mask: count for mask, count in running.items() if mask & others}
        leg.update(edits=[], resumes=[list(each) for each in running.items()])
        for mask in [*running, *masks]:
            running[mask] = running.get(mask, 0) + schedules.most_instructions(log, mask)
        for job in starts:
            job.update(freed=[], made=made, new_buffers=header.get("new_buffers", []), l3=0)
            made = []
    return {**header, "program": [], "blobs": [0], "unordered": []}


def without_retired_settings(header: Header) -> Header:
    """Another simulator's timing model may have had constants that this one lacks."""
    config, known = field(header, "config", dict), configs.load().timing
    timing = field({"timing": {}, **config}, "timing", dict)
    kept = {key: value for key, value in timing.items() if key in known}
    return {**header, "config": {**config, "timing": kept}}
