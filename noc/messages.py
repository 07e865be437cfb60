"""Messages, and the link on which a node takes its inbox and leaves its outbox."""

from enum import IntEnum
from typing import Annotated

from noc.native.containers import ByteBuffer, extend, length, release
from noc.native.primitives import bits, digest, lowest_bit, scramble
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, Struct, StructArray, Words, size_of

MAX_SHIRES = 32
SERVICE = 32  # shires are nodes 0 to 31
NODES = 33
EVERY_SHIRE = 33
OBSERVER = 34  # is sent records of its own form, which are no part of the run
DESTINATIONS = 35
# A shire's time grows by this much while each of its working harts runs one instruction.
INSTRUCTION_TIME = 64


class Kind(IntEnum):
    ABORT = 0
    # To a home.
    WRITE = 1
    ATOMIC = 2
    FETCH = 3
    # From a home. Its batch for a shire ends with an ACK.
    NOTICE = 4
    LINES = 5
    REPLY = 6
    ACK = 7
    # Between shires.
    ESR_WRITE = 8
    ESR_READ = 9
    READY = 10
    REGISTERS = 11
    TIMING = 12  # in a timed run, between any two nodes
    TICKET = 13  # stands for messages that wait on their machine; no node ever gets one


# A mask of the kinds that change nothing which another shire could see.
UNNOTICED = sum(1 << kind for kind in (Kind.FETCH, Kind.LINES, Kind.REPLY, Kind.ACK, Kind.ESR_READ))


class Status(IntEnum):
    """What a node needs after a step."""

    IDLE = 0  # a message of its own
    WATCHING = 1  # any message
    BUSY = 2  # another step
    EAGER = 3  # another step, soon: it stopped early to let its messages out
    FINISHED = 4  # it only answers requests


class Message(Struct):
    head: int  # from the low end: kind 8 bits, source 8, payload bytes 16, tag 32
    subject: int
    detail: int


HEADER = size_of(Message)


class Link(Struct):
    node: int
    step: int  # a routine that takes this link, turns its inbox into its outbox, and reports
    budget: int  # in instructions
    span: int  # the time that the step may take; 0 unless the run is free
    hold: int  # which harts are held back; see `stragglers`
    held_harts: int  # those of them that could run, during the step
    inbox: Annotated[ByteBuffer, INLINE]
    outbox: Annotated[StructArray[ByteBuffer], DESTINATIONS]
    addressed: int  # a mask of the destinations that have messages
    outbox_bytes: int
    kinds: int  # a mask of those in the outbox
    status: int
    elapsed: int  # the time that this step took
    awaited: int  # a mask of the homes that have yet to answer
    retired: int  # in this step
    faults: int
    has_lapses: int  # or may have overflowed a stack: the host should ask
    digest: int
    nanoseconds: int  # that the step took, if the run is counted
    clock: Annotated[Words, 2]  # room for the host to tell the time


@inlined
def compose(buffer: ByteBuffer, head: int, subject: int, detail: int, nbytes: int) -> int:
    message = Message(extend(buffer, HEADER + nbytes))
    message.head = head | nbytes << 16
    message.subject = subject
    message.detail = detail
    return message.pointer + HEADER


@inlined
def head_of(kind: int, source: int, tag: int) -> int:
    return kind | source << 8 | tag << 32


@inlined
def send(link: Link, to: int, kind: int, tag: int, subject: int, detail: int, nbytes: int) -> int:
    """Add a message to the outbox, and return a pointer to its payload."""
    link.addressed |= 1 << to
    link.kinds |= 1 << kind
    link.outbox_bytes += HEADER + nbytes
    return compose(link.outbox[to], head_of(kind, link.node, tag), subject, detail, nbytes)


@inlined
def kind_of(message: Message) -> int:
    return bits(message.head, 0, 8)


@inlined
def source_of(message: Message) -> int:
    return bits(message.head, 8, 8)


@inlined
def tag_of(message: Message) -> int:
    return bits(message.head, 32, 32)


@inlined
def payload_of(message: Message) -> int:
    return message.pointer + HEADER


@inlined
def first_in(buffer: ByteBuffer) -> Message:
    return Message(buffer.data.pointer)


@inlined
def is_in(buffer: ByteBuffer, message: Message) -> bool:
    return message.pointer < buffer.data.pointer + buffer.used


@inlined
def after(message: Message) -> Message:
    return Message(payload_of(message) + bits(message.head, 16, 16))


@routine
def seal(link: Link) -> None:
    """End a step. The digest's low half covers the outbox's shape, the high half its bytes."""
    shape, content = scramble(link.retired * 8 + link.status), 0
    remaining = link.addressed & ~(1 << OBSERVER)
    while remaining:
        to = lowest_bit(remaining)
        remaining &= remaining - 1
        shape = scramble(shape + link.outbox[to].used * 64 + to)
        content = scramble(content) + digest(link.outbox[to].data, length(link.outbox[to]))
    link.digest = bits(shape, 0, 32) | content << 32
    link.inbox.used = 0


@routine
def clear_link(link: Link) -> None:
    for to in range(DESTINATIONS):
        link.outbox[to].used = 0
    link.inbox.used = link.addressed = link.outbox_bytes = link.kinds = 0


@routine
def close_link(link: Link) -> None:
    for to in range(DESTINATIONS):
        release(link.outbox[to])
    release(link.inbox)
