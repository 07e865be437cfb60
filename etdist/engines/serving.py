"""The routines of the `ray` engine: what an actor does for each letter, and the driver's side.

They are outside its package because every process links the one runtime, without importing Ray.
"""

from typing import Annotated

from memsys.addresses import EXTENT, PAGE
from memsys.storage.home import Home
from memsys.storage.pool import ExtentPool, add_users, duplicate
from noc.carrier import route, take_step
from noc.mailboxes import (
    WHEN_ALL_ARE_IN,
    Letter,
    Mailroom,
    Topic,
    add_letter,
    answer,
    await_boxes,
    bytes_of,
    first_letter,
    look_out,
    next_letter,
)
from noc.messages import SERVICE, Link
from noc.native.containers import ByteBuffer, append, length, push
from noc.native.primitives import copy, differ, lowest_bit
from noc.native.routines import routine
from noc.native.sharing import Window, reach
from noc.native.structs import INLINE, WORD, Bytes, Struct, Words, size_of
from noc.router import Router
from shires.group import LAUNCH_BYTES, enter_leg, gather_changes
from shires.state import LaunchState, TranslatedCode

SLOTS = 256  # for the programs that a shire can start without Python
RESUME = -1  # in place of a slot
# An image starts with an extent of zeros, and its table follows.
TABLE = EXTENT
MOST_PARCELS = 64  # in one answer, so that they stay in the host's cache
OUT_OF_MEMORY = -1


class Server(Struct):
    room: Mailroom
    box: int
    router: Router  # only the NoC has this, and nothing of the rest
    link: Link
    image: Window
    shortages: int  # the pool's count, when the changes were last taken
    home: Home  # only the memory service has this, and nothing of the rest
    states: Words
    step: int
    codes: Annotated[Words, SLOTS]
    slot: int  # of the program that was started last
    edges: Annotated[ByteBuffer, INLINE]


class LegStart(Struct):
    """A START has this, and then the edges. The letter's detail is the program's slot."""

    launch: Annotated[LaunchState, INLINE]
    launched: int
    image_bytes: int


class Parcel(Struct):
    """The answer to CHANGES is a row of these. Its detail says if there are more."""

    number: int
    data: Annotated[Bytes, EXTENT]


START_BYTES, PARCEL_BYTES = size_of(LegStart), size_of(Parcel)


@routine
def put_starts(
    room: Mailroom,
    shires: int,
    slot: int,
    launch: LaunchState,
    launched: int,
    image_bytes: int,
    edges: Words,
    edge_count: int,
) -> None:
    while shires:
        nbytes = START_BYTES + edge_count * WORD
        start = LegStart(add_letter(room, lowest_bit(shires), Topic.START, slot, nbytes))
        shires &= shires - 1
        copy(start.launch.pointer, launch.pointer, LAUNCH_BYTES)
        start.launched, start.image_bytes = launched, image_bytes
        copy(start.pointer + START_BYTES, edges.pointer, edge_count * WORD)


@routine
def _start(server: Server, letter: Letter) -> None:
    start, launch, edges = LegStart(bytes_of(letter)), LaunchState(0), server.edges
    if letter.detail != RESUME:
        launch, server.slot = start.launch, letter.detail
        launch.code, launch.step = TranslatedCode(server.codes[server.slot]), server.step
    edges.used = 0
    append(edges, start.pointer + START_BYTES, letter.nbytes - START_BYTES)
    zeros = reach(server.image, start.image_bytes)
    table, own = Words(zeros + TABLE), 1 << server.box
    enter_leg(server.states, own, launch, zeros, table, start.launched, edges.data, length(edges))


@routine
def _put_changes(server: Server) -> None:
    home = server.home if server.home.pointer else gather_changes(server.states, 1 << server.box)
    pool, copied = home.pool, home.copied
    count = min(length(copied) // 2, MOST_PARCELS)
    copied.used -= 2 * WORD * count
    detail = min(copied.used, 1) if pool.shortages == server.shortages else OUT_OF_MEMORY
    server.shortages = pool.shortages
    first = add_letter(server.room, server.box, Topic.RESULT, detail, count * PARCEL_BYTES)
    for n in range(count):
        parcel = Parcel(first + n * PARCEL_BYTES)
        pair = Words(copied.data.pointer + copied.used + 2 * WORD * n)
        parcel.number = pair[0]
        copy(parcel.data.pointer, pool.zeros + pair[1], EXTENT)
        add_users(pool, Words(pair.pointer + WORD), 1, -1)


@routine
def take_parcels(room: Mailroom, boxes: int, pool: ExtentPool, pairs: ByteBuffer) -> int:
    """Add a number and a new extent for each. Return the mailboxes with more, or OUT_OF_MEMORY."""
    more = 0
    while boxes:
        letter = first_letter(room, lowest_bit(boxes))
        boxes &= boxes - 1
        if letter.detail == OUT_OF_MEMORY:
            return OUT_OF_MEMORY
        more |= letter.detail << letter.box
        for offset in range(0, letter.nbytes, PARCEL_BYTES):
            parcel = Parcel(bytes_of(letter) + offset)
            push(pairs, parcel.number)
            push(pairs, duplicate(pool, parcel.data.pointer))
    return more


@routine
def serve(server: Server) -> Letter:
    """Answer requests until one is for Python, and return that, or 0 once the board is closed."""
    room, counted_at = server.room, 0
    while await_boxes(room.board, server.box):
        letter = first_letter(room, server.box)
        while letter.topic == Topic.START:
            _start(server, letter)
            letter = next_letter(letter)
        if letter.topic == Topic.CALL:
            return letter
        if letter.topic == Topic.STEP:
            counted_at = take_step(room, server.link, letter, counted_at)
            if server.box == SERVICE and not counted_at:
                look_out(room.board, SERVICE)
            continue
        if letter.topic == Topic.ROUTE:
            route(room, server.router)
            add_letter(room, server.box, Topic.RESULT, 0, 0)
        else:
            _put_changes(server)
        counted_at = 0
        if not room.board.is_closed:
            answer(room.board, 1 << server.box, WHEN_ALL_ARE_IN)
    return Letter(0)


@routine
def copy_pages(
    zeros: int, extents: Words, image: int, offsets: Words, count: int, pages: Words
) -> int:
    """Bring extents into an image. List the pages that this changes, and return their count."""
    changed = 0
    for n in range(count):
        for page in range(0, EXTENT if extents[n] else 0, PAGE):
            source, target = zeros + extents[n] + page, image + offsets[n] + page
            if differ(target, source, PAGE):
                copy(target, source, PAGE)
                pages[changed] = (offsets[n] + page) // PAGE
                changed += 1
    return changed
