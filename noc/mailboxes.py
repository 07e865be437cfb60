"""Mailboxes in shared memory, through which the actors of one machine are asked, and answer.

Each node has a mailbox, and so has the NoC. It belongs to one party at a time: the client writes a
request and rings the server's bell, and the server writes its answer in the same place and rings
back. So there is no lock. If a party dies, the whole board is closed, and a new one is made.
"""

from enum import IntEnum
from typing import Annotated

from noc.messages import NODES
from noc.native.clocks import WALL_CLOCK, read_clock
from noc.native.locks import yield_core
from noc.native.primitives import copy, count_bits, lowest_bit
from noc.native.routines import inlined, routine
from noc.native.sharing import (
    Semaphore,
    Window,
    await_signal,
    fetch_and,
    fetch_or,
    is_signalled,
    is_signalled_in_time,
    open_semaphore,
    reach,
    set_deadline,
    signal,
)
from noc.native.structs import INLINE, WORD, Struct, StructArray, Words, size_of

NOC = NODES
BOXES = NODES + 1
# Each mailbox's server has the bell of that number. These two are for the clients.
ROUTER_BELL = BOXES
HOST_BELL = BOXES + 1  # the driver's, or on another machine the relay's
BELLS = BOXES + 2
# An answer rings if fewer than so many are still owed.
WHEN_ALL_ARE_IN, AT_ONCE = 1, BOXES
LOOK_OUT_NS = 100_000
TIME_SLICE_NS = 1_000_000
WAITS_AFTER_A_LOSS = 4096


class Topic(IntEnum):
    # Requests. A START has no answer, and waits in the mailbox for the next of the others.
    START = 0
    STEP = 1
    ROUTE = 2
    CHANGES = 3
    CALL = 4  # for Python
    # Answers.
    OUTBOX = 5
    RESULT = 6


class Letter(Struct):
    """A header. Its bytes follow."""

    box: int
    topic: int
    nbytes: int
    detail: int


LETTER = size_of(Letter)


class Bell(Struct):
    semaphore: Annotated[Semaphore, INLINE]
    boxes: Annotated[Words, 1]  # a mask of those that wait for its listener
    owed: Annotated[Words, 1]  # and of those whose answers are yet to come
    waits_to_sleep: int
    clock: Annotated[Words, 2]


class Mailbox(Struct):
    server: int  # these two are bells
    client: int
    served_with: int  # a mask of all mailboxes that have this server
    nbytes: int
    waiting: int  # the bytes of STARTs


class Board(Struct):
    bells: Annotated[StructArray[Bell], BELLS]
    mailboxes: Annotated[StructArray[Mailbox], BOXES]
    far: int  # a mask of the mailboxes whose actors are on other machines
    cores: int
    is_closed: int


class Mailroom(Struct):
    """One process's way to a board."""

    board: Board
    windows: StructArray[Window]


@routine
def open_board(board: Board, cores: int) -> None:
    board.cores = cores
    for bell in range(BELLS):
        open_semaphore(board.bells[bell].semaphore)
    for box in range(BOXES):
        board.mailboxes[box].server, board.mailboxes[box].served_with = box, 1 << box


@routine
def serve_together(board: Board, boxes: int) -> int:
    """Give one server the mailboxes of another machine's actors, and return its bell."""
    board.far |= boxes
    for box in range(BOXES):
        if boxes >> box & 1:
            board.mailboxes[box].server = lowest_bit(boxes)
            board.mailboxes[box].served_with = boxes
    return lowest_bit(boxes)


@routine
def close_board(board: Board) -> None:
    """End every wait, now and from now on."""
    board.is_closed = True
    for bell in range(BELLS):
        signal(board.bells[bell].semaphore)


@inlined
def bytes_of(letter: Letter) -> int:
    return letter.pointer + LETTER


@inlined
def next_letter(letter: Letter) -> Letter:
    return Letter(bytes_of(letter) + (letter.nbytes + WORD - 1 & -WORD))


@routine
def first_letter(room: Mailroom, box: int) -> Letter:
    """It lasts until the next one is added."""
    return Letter(reach(room.windows[box], room.board.mailboxes[box].nbytes))


@routine
def add_letter(room: Mailroom, box: int, topic: int, detail: int, nbytes: int) -> int:
    """Return a pointer to the room for its bytes."""
    mailbox = room.board.mailboxes[box]
    offset = mailbox.waiting
    mailbox.nbytes = offset + LETTER + (nbytes + WORD - 1 & -WORD)
    mailbox.waiting = mailbox.nbytes if topic == Topic.START else 0
    letter = Letter(first_letter(room, box).pointer + offset)
    letter.box, letter.topic, letter.nbytes, letter.detail = box, topic, nbytes, detail
    return bytes_of(letter)


@routine
def add_letters(
    room: Mailroom, boxes: int, topic: int, detail: int, source: int, nbytes: int
) -> None:
    while boxes:
        copy(add_letter(room, lowest_bit(boxes), topic, detail, nbytes), source, nbytes)
        boxes &= boxes - 1


@routine
def ask(board: Board, boxes: int, client: int) -> None:
    """Hand mailboxes to their servers. One that has several gets them all at once."""
    fetch_or(board.bells[client].owed.pointer, boxes)
    remaining = boxes
    while remaining:
        board.mailboxes[lowest_bit(remaining)].client = client
        remaining &= remaining - 1
    while boxes:
        # The far ones go first, since their way is the longest.
        mailbox = board.mailboxes[lowest_bit(boxes & board.far if boxes & board.far else boxes)]
        bell, part = board.bells[mailbox.server], boxes & mailbox.served_with
        fetch_or(bell.boxes.pointer, part)
        signal(bell.semaphore)
        boxes &= ~part


@routine
def answer(board: Board, boxes: int, when: int) -> None:
    """Hand mailboxes back. To wake the client for each would double the cost of a short step."""
    bell = board.bells[board.mailboxes[lowest_bit(boxes)].client]
    fetch_or(bell.boxes.pointer, boxes)
    owed = fetch_and(bell.owed.pointer, ~boxes) & ~boxes
    if count_bits(owed & ~board.far) < when:
        signal(bell.semaphore)


@routine
def look_out(board: Board, listener: int) -> None:
    """Stay awake a little while for this bell, since waking a core takes longer than a short step.

    On a busy machine another process then gets the core for a whole time slice, whereas a sleeper
    would take it back at once. So after such a loss the listener sleeps through many waits.
    """
    bell = board.bells[listener]
    if bell.waits_to_sleep:
        bell.waits_to_sleep -= 1
        return
    began = now = read_clock(bell.clock, WALL_CLOCK)
    while now < began + LOOK_OUT_NS and not is_signalled(bell.semaphore):
        yield_core()
        now = read_clock(bell.clock, WALL_CLOCK)
    bell.waits_to_sleep = min((now - began) // TIME_SLICE_NS, 1) * WAITS_AFTER_A_LOSS


@routine
def await_boxes(board: Board, listener: int) -> int:
    """Sleep until there are mailboxes for this bell, and take them. Return 0 if it is closed."""
    bell = board.bells[listener]
    while not board.is_closed:
        boxes = fetch_and(bell.boxes.pointer, 0)
        if boxes:
            return boxes
        await_signal(bell.semaphore)
    return 0


@routine
def await_answers(board: Board, nanoseconds: int) -> bool:
    """Wait up to that long for all that the host is owed, and tell whether it has come."""
    bell = board.bells[HOST_BELL]
    set_deadline(bell.semaphore, nanoseconds)
    while fetch_or(bell.owed.pointer, 0):
        if board.is_closed or not is_signalled_in_time(bell.semaphore):
            return False
    return True


@routine
def await_company(board: Board, nanoseconds: int) -> int:
    """Take the host's next answers, and any others that follow within that time."""
    boxes = await_boxes(board, HOST_BELL)
    await_answers(board, nanoseconds)
    return boxes | fetch_and(board.bells[HOST_BELL].boxes.pointer, 0) if boxes else 0
