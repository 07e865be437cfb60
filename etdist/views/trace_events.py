"""The Trace Event format, which Perfetto opens."""

import json
from collections.abc import Iterable
from typing import Any, BinaryIO

Event = dict[str, Any]


def write_events(events: Iterable[Event], file: BinaryIO) -> None:
    file.write(b'{"traceEvents": [\n')
    for count, event in enumerate(events):
        file.write(b",\n" * bool(count) + json.dumps(event).encode())
    file.write(b'\n], "displayTimeUnit": "ns"}\n')
