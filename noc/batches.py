"""The msgpack form of inboxes and outboxes, for nodes in different processes."""

import msgpack

from noc.messages import DESTINATIONS, Link, clear_link
from noc.native.clocks import THREAD_CLOCK, read_clock
from noc.native.containers import assign, contents
from noc.native.primitives import call

REPORT = (
    "addressed",
    "kinds",
    "status",
    "elapsed",
    "awaited",
    "retired",
    "faults",
    "has_lapses",
    "digest",
    "nanoseconds",
)


def take_inbox(link: Link) -> bytes:
    batch: bytes = msgpack.packb([link.budget, link.span, contents(link.inbox).data])
    link.inbox.used = 0
    return batch


def step(link: Link, inbox: bytes) -> bytes:
    """Run the node behind `link` for one step, and return its outbox."""
    link.budget, link.span, messages = msgpack.unpackb(inbox)
    assign(link.inbox, messages)
    began = read_clock(link.clock, THREAD_CLOCK)
    call(link.step, link)
    link.nanoseconds = read_clock(link.clock, THREAD_CLOCK) - began
    chunks = [contents(link.outbox[to]).data for to in _destinations(link)]
    outbox: bytes = msgpack.packb([[getattr(link, name) for name in REPORT], chunks])
    clear_link(link)
    return outbox


def put_outbox(link: Link, outbox: bytes) -> None:
    report, chunks = msgpack.unpackb(outbox)
    for name, value in zip(REPORT, report, strict=True):
        setattr(link, name, value)
    for to, messages in zip(_destinations(link), chunks, strict=True):
        assign(link.outbox[to], messages)


def _destinations(link: Link) -> list[int]:
    addressed = link.addressed
    return [to for to in range(DESTINATIONS) if addressed >> to & 1]
