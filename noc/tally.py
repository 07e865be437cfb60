"""Counts what each step costs the host. Nothing here changes a run."""

from noc.messages import EVERY_SHIRE, HEADER, Kind, Link, after, first_in, is_in, kind_of
from noc.native.containers import ByteBuffer, extend
from noc.native.routines import routine
from noc.native.structs import Struct, size_of


class Step(Struct):
    node: int
    nanoseconds: int
    messages: int  # that it sent
    nbytes: int
    addressed: int
    status: int
    was_held: int  # until the other shires had caught up


STEP_BYTES = size_of(Step)


@routine
def count_step(tally: ByteBuffer, node: int, link: Link, was_held: bool) -> None:
    step = Step(extend(tally, STEP_BYTES))
    step.node, step.nanoseconds = node, link.nanoseconds
    step.addressed, step.status, step.was_held = link.addressed, link.status, was_held
    step.messages = step.nbytes = 0
    for to in range(EVERY_SHIRE + 1):
        step.nbytes += link.outbox[to].used
        message = first_in(link.outbox[to])
        while is_in(link.outbox[to], message):
            if kind_of(message) == Kind.TICKET:
                step.nbytes += message.subject - HEADER
                step.messages += message.detail
            else:
                step.messages += 1
            message = after(message)
