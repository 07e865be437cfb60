"""A program as a timeline for Perfetto, with a track for each stream."""

from collections.abc import Iterator
from pathlib import Path

from etdist.host.files import replacing
from etdist.jobs.ledger import Activity, Ledger
from etdist.views.trace_events import Event, write_events

VERBS = {
    Activity.UPLOAD: "write",
    Activity.DOWNLOAD: "download",
    Activity.COPY: "copy to",
    Activity.PEER_COPY: "copy from another card to",
}


def save_program_timeline(ledger: Ledger, path: Path) -> None:
    with replacing(path) as file:
        write_events(_events(ledger), file)


def _events(ledger: Ledger) -> Iterator[Event]:
    clock = "the host's time" if ledger.seconds is None else "the card's time"
    yield {"ph": "M", "name": "process_name", "pid": 1, "args": {"name": f"program, in {clock}"}}
    tracks, launches = dict[tuple[int, int], int](), 0
    ends: dict[tuple[int, int], float] = {}
    for row in ledger:
        # Perfetto counts whole nanoseconds, and neighbours must not overlap there.
        start, end, lane = round(row.start * 1e6, 3), round(row.end * 1e6, 3), 0
        while ends.get((row.stream, lane), 0) > start:  # several threads use the Device
            lane += 1
        ends[row.stream, lane] = end
        if (row.stream, lane) not in tracks:
            tracks[row.stream, lane] = thread = len(tracks) + 2
            name = {"name": f"stream {row.stream}" if row.stream else "the Device"}
            yield {"ph": "M", "name": "thread_name", "pid": 1, "tid": thread, "args": name}
        span = {"ph": "X", "pid": 1, "tid": tracks[row.stream, lane], "ts": start}
        span["dur"] = round(end - start, 3)
        if row.activity == Activity.LAUNCH:
            details = {"launch": launches, "instructions": row.amount}
            launches += 1
            yield {**span, "cat": "launch", "name": row.name, "args": details}
        else:
            title = f"{VERBS[Activity(row.activity)]} {row.name}"
            yield {**span, "cat": "copy", "name": title, "args": {"bytes": row.amount}}
