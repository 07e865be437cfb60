"""Steps as letters, for nodes that each have a process. The router has copies of their links."""

from noc.mailboxes import (
    AT_ONCE,
    ROUTER_BELL,
    WHEN_ALL_ARE_IN,
    Letter,
    Mailroom,
    Topic,
    add_letter,
    answer,
    ask,
    await_boxes,
    bytes_of,
    first_letter,
    look_out,
)
from noc.messages import SERVICE, Link
from noc.native.clocks import THREAD_CLOCK, read_clock
from noc.native.containers import append
from noc.native.primitives import call, copy, lowest_bit
from noc.native.routines import inlined, routine
from noc.native.structs import WORD, Struct, Words, offset_of, size_of
from noc.router import Router, link_of
from noc.schedules import OVER, end_step, next_step

# An OUTBOX has this part of the link, and then each destination's size and messages.
REPORT = offset_of(Link, "addressed")
REPORT_BYTES = offset_of(Link, "clock") - REPORT


class StepOrder(Struct):
    """A STEP has this, and then the inbox. The letter's detail says if the run is counted."""

    budget: int
    span: int
    hold: int


ORDER = size_of(StepOrder)


@routine
def _put_inbox(room: Mailroom, node: int, link: Link, is_counted: int) -> None:
    order = StepOrder(add_letter(room, node, Topic.STEP, is_counted, ORDER + link.inbox.used))
    order.budget, order.span, order.hold = link.budget, link.span, link.hold
    copy(order.pointer + ORDER, link.inbox.data.pointer, link.inbox.used)
    link.inbox.used = 0


@routine
def put_outbox(room: Mailroom, node: int, link: Link) -> None:
    """Empty the link into the node's mailbox."""
    nbytes, addressed = REPORT_BYTES, link.addressed
    while addressed:
        nbytes += WORD + link.outbox[lowest_bit(addressed)].used
        addressed &= addressed - 1
    target = add_letter(room, node, Topic.OUTBOX, 0, nbytes)
    copy(target, link.pointer + REPORT, REPORT_BYTES)
    target += REPORT_BYTES
    while link.addressed:
        messages = link.outbox[lowest_bit(link.addressed)]
        link.addressed &= link.addressed - 1
        Words(target)[0] = messages.used
        copy(target + WORD, messages.data.pointer, messages.used)
        target += WORD + messages.used
        messages.used = 0
    link.outbox_bytes = link.kinds = 0


@inlined
def addressees_of(outbox: Letter) -> int:
    return Link(bytes_of(outbox) - REPORT).addressed


@routine
def take_outbox(link: Link, letter: Letter) -> None:
    copy(link.pointer + REPORT, bytes_of(letter), REPORT_BYTES)
    source, addressed = bytes_of(letter) + REPORT_BYTES, link.addressed
    while addressed:
        nbytes = Words(source)[0]
        append(link.outbox[lowest_bit(addressed)], source + WORD, nbytes)
        source += WORD + nbytes
        addressed &= addressed - 1


@routine
def take_step(room: Mailroom, link: Link, letter: Letter, counted_at: int) -> int:
    """Answer a STEP. In a counted run it takes and returns the time at which the last one ended.

    So a step's cost includes what the actor spent on sleeping, waking and answering.
    """
    order, board = StepOrder(bytes_of(letter)), room.board
    link.budget, link.span, link.hold = order.budget, order.span, order.hold
    link.inbox.data, link.inbox.used = Words(order.pointer + ORDER), letter.nbytes - ORDER
    began = read_clock(link.clock, THREAD_CLOCK) if letter.detail and not counted_at else counted_at
    call(link.step, link.pointer)
    ended = read_clock(link.clock, THREAD_CLOCK) if letter.detail else 0
    link.nanoseconds, link.inbox.data = ended - began, Words(0)
    put_outbox(room, link.node, link)
    # A round needs all its answers. A free run needs the router before a core runs out of steps.
    when = AT_ONCE if link.node == SERVICE else board.cores
    answer(board, 1 << link.node, when if link.span else WHEN_ALL_ARE_IN)
    return ended


@routine
def _start_steps(room: Mailroom, router: Router) -> bool:
    """Start all that can be started, and tell whether the run goes on."""
    started, node = 0, next_step(router)
    while node >= 0:
        _put_inbox(room, node, link_of(router, node), router.is_counted)
        started |= 1 << node
        node = next_step(router)
    ask(room.board, started, ROUTER_BELL)
    return node != OVER


@routine
def route(room: Mailroom, router: Router) -> None:
    """Have the nodes take steps until the router stops, or the board is closed."""
    clock = link_of(router, SERVICE).clock
    began = read_clock(clock, THREAD_CLOCK)
    while _start_steps(room, router):
        if not router.is_counted:  # looking out would count as work
            look_out(room.board, ROUTER_BELL)
        ended = await_boxes(room.board, ROUTER_BELL)
        if not ended:
            break
        while ended:
            node = lowest_bit(ended)
            ended &= ended - 1
            take_outbox(link_of(router, node), first_letter(room, node))
            end_step(router, node)
    router.nanoseconds += read_clock(clock, THREAD_CLOCK) - began
