"""The letters of many mailboxes as one batch, to go between two machines.

Messages between two shires of a far machine stay there. The router gets a ticket in their place,
which it orders like any message, and they are put back when the ticket arrives.
"""

from typing import Annotated

from noc.carrier import ORDER, addressees_of, put_outbox, take_outbox
from noc.mailboxes import (
    Letter,
    Mailroom,
    Topic,
    add_letters,
    bytes_of,
    first_letter,
    next_letter,
)
from noc.messages import (
    MAX_SHIRES,
    Kind,
    Link,
    Message,
    after,
    close_link,
    compose,
    first_in,
    head_of,
    is_in,
    kind_of,
    source_of,
)
from noc.native.containers import ByteBuffer, append, drop_front, move, release
from noc.native.primitives import lowest_bit
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, Struct, StructArray, Words


class Batcher(Struct):
    """One end of the way between the driver's machine and another."""

    room: Mailroom
    shires: int  # a mask of those on the far machine
    batch: Annotated[ByteBuffer, INLINE]
    link: Annotated[Link, INLINE]  # room to take a letter apart
    kept: Annotated[StructArray[ByteBuffer], MAX_SHIRES * MAX_SHIRES]
    kept_for: Annotated[Words, MAX_SHIRES]  # how many tickets each shire has yet to get


@inlined
def _kept(batcher: Batcher, source: int, to: int) -> ByteBuffer:
    return batcher.kept[source * MAX_SHIRES + to]


@routine
def _count_messages(messages: ByteBuffer) -> int:
    count, message = 0, first_in(messages)
    while is_in(messages, message):
        count, message = count + 1, after(message)
    return count


@routine
def _keep_messages(batcher: Batcher, letter: Letter) -> None:
    link, source = batcher.link, letter.box
    take_outbox(link, letter)
    neighbours = link.addressed & batcher.shires
    while neighbours:
        to = lowest_bit(neighbours)
        neighbours &= neighbours - 1
        nbytes, count = link.outbox[to].used, _count_messages(link.outbox[to])
        move(_kept(batcher, source, to), link.outbox[to])
        compose(link.outbox[to], head_of(Kind.TICKET, source, 0), nbytes, count, 0)
        batcher.kept_for[to] += 1
    put_outbox(batcher.room, source, link)


@routine
def _redeem_tickets(batcher: Batcher, letter: Letter) -> ByteBuffer:
    """Return the bytes of a STEP, with messages in place of its tickets."""
    whole = batcher.link.inbox
    whole.used = 0
    append(whole, bytes_of(letter), ORDER)
    message = Message(bytes_of(letter) + ORDER)
    while message.pointer < bytes_of(letter) + letter.nbytes:
        if kind_of(message) == Kind.TICKET:
            kept = _kept(batcher, source_of(message), letter.box)
            append(whole, kept.data.pointer, message.subject)
            drop_front(kept, message.subject)
            batcher.kept_for[letter.box] -= 1
        else:
            append(whole, message.pointer, after(message).pointer - message.pointer)
        message = after(message)
    return whole


@routine
def gather(batcher: Batcher, boxes: int) -> None:
    """Make a batch of what is in these mailboxes."""
    room, batcher.batch.used = batcher.room, 0
    while boxes:
        box = lowest_bit(boxes)
        boxes &= boxes - 1
        letter = first_letter(room, box)
        if letter.topic == Topic.OUTBOX and addressees_of(letter) & batcher.shires:
            _keep_messages(batcher, letter)
        append(batcher.batch, first_letter(room, box).pointer, room.board.mailboxes[box].nbytes)


@routine
def scatter(batcher: Batcher, batch: int, nbytes: int) -> int:
    """Put a batch's letters into their mailboxes, and return a mask of those."""
    boxes, letter = 0, Letter(batch)
    while letter.pointer < batch + nbytes:
        source, size = bytes_of(letter), letter.nbytes
        if letter.topic == Topic.STEP and batcher.kept_for[letter.box]:
            whole = _redeem_tickets(batcher, letter)
            source, size = whole.data.pointer, whole.used
        add_letters(batcher.room, 1 << letter.box, letter.topic, letter.detail, source, size)
        boxes |= 1 << letter.box
        letter = next_letter(letter)
    return boxes


@routine
def close_batcher(batcher: Batcher) -> None:
    release(batcher.batch)
    close_link(batcher.link)
    for n in range(MAX_SHIRES * MAX_SHIRES):
        release(batcher.kept[n])
