"""Moves outboxes into inboxes, and logs each decision. Whom to step is up to `schedules`."""

from enum import IntEnum
from typing import Annotated

from noc.dice import Dice
from noc.messages import (
    EVERY_SHIRE,
    NODES,
    OBSERVER,
    SERVICE,
    Kind,
    Link,
    Status,
    clear_link,
    compose,
    head_of,
)
from noc.native.containers import ByteBuffer, append, move, push, release
from noc.native.primitives import call, lowest_bit
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, Struct, StructArray, Words
from noc.tally import count_step

MOST_TEAMS = 4  # the firmware has that many slots for launches
BUDGET_BITS = 32
NODE_BITS = 8


class LogEvent(IntEnum):
    """A log entry is two words: the event plus its node times 256, and a value."""

    START = 0  # the hold is above the node; the value is the budget, and above it the span
    POST = 1  # the outbox's digest
    ABORT = 2  # the reason; in place of a node, it has a team's number


class Stop(IntEnum):
    """Why no more steps are handed out."""

    NONE = 0
    FINISHED = 1
    HUNG = 2
    INSTRUCTION_LIMIT = 3
    TIME_LIMIT = 4
    INTERRUPTED = 5
    FAULTED = 6  # the harts that were left had their time to finish
    DIVERGED = 7
    PAUSED = 8  # for the host, or because one team of several has finished
    FUTILE = 9  # a hang in which harts still run; the host has proved that they do so for ever


class Team(Struct):
    """The shires of one launch."""

    shires: int
    retired: int
    max_instructions: int
    retired_at_fault: int
    steps_at_fault: int
    has_lapses: int


class Router(Struct):
    links: Annotated[Words, NODES]
    pending: Annotated[StructArray[ByteBuffer], NODES]
    log: Annotated[ByteBuffer, INLINE]
    script: Annotated[ByteBuffer, INLINE]  # the log to follow, in a replay
    tally: Annotated[ByteBuffer, INLINE]  # a Step for each POST in the log
    times: Annotated[Words, NODES]  # of the shires, in a free run; see `pace`
    # Everything from here on is zeroed for a launch. First, masks of nodes.
    shires: int
    ready: int
    eager: int
    watching: int
    finished: int
    running: int
    unposted: int  # stepped, but their outboxes wait for their place in the order
    chosen: int  # for this round, and not yet started
    last_round: int
    held: int  # unposted until the other shires have caught up
    addressees: int  # they have messages of their own
    asking: int  # they wait for a home
    polling: int  # their last step took no time
    napping: int  # ready, but left alone for now
    woken: int  # running, with news
    spare: int  # could be started too
    favourites: int  # the thread that asks for a step had these last
    due: Annotated[Words, NODES]  # the time of each held outbox
    arrivals: Annotated[Words, NODES]  # and its place among all `held_count` so far
    held_count: int
    graces: Annotated[Words, NODES]
    posted_time: int
    posted_step_start: int  # the time at which the last posted step began
    observer: Link
    stop: int
    requested_stop: int
    is_aborted: int
    retired: int
    steps: int
    pause_at_retired: int
    pause_at_step: int
    teams: Annotated[StructArray[Team], MOST_TEAMS]
    team_count: int
    subject: int  # the team that `stop` is about
    requested_subject: int
    budget: int
    cursor: int
    is_seeded: int
    is_timed: int
    rounds: int
    dice: Annotated[Dice, INLINE]
    round_budget: int  # see `rounds`
    delayed_until: Annotated[Words, NODES]
    first_delay: int  # the round from which shires may be delayed again
    computed: int  # the instructions that a shire could have run since all last waited
    spell: int  # and how many of them may be uneven
    nap_clock: int  # see `naps`
    naps: Annotated[Words, NODES]  # the length of each shire's next one
    wakes_at: Annotated[Words, NODES]
    hold: int  # see `stragglers`
    quiet_rounds: int
    is_counted: int
    nanoseconds: int  # spent between steps
    untaken: int  # started, but no thread has them yet
    mean_shortfall_ns: int  # by how many nanoseconds recent steps were too short to share out
    is_replay: int
    compared_bits: int  # of each digest


@inlined
def link_of(router: Router, node: int) -> Link:
    return Link(router.links[node])


@routine
def open_links(router: Router, nodes: int, resumed: int) -> None:
    """For a new leg. The shires that go on after a pause stay as far apart as they were."""
    earliest = 1 << 62
    for node in range(NODES):
        router.pending[node].used = 0
        earliest = min(earliest, router.times[node]) if resumed >> node & 1 else earliest
        if nodes >> node & 1:
            clear_link(link_of(router, node))
            link_of(router, node).status = Status.IDLE
    for node in range(NODES):
        router.times[node] = router.times[node] - earliest if resumed >> node & 1 else 0
    router.shires = router.ready = nodes & ~(1 << SERVICE)


@routine
def team_of(router: Router, node: int) -> Team:
    """The service counts with the first."""
    for index in range(1, router.team_count):
        if router.teams[index].shires >> node & 1:
            return router.teams[index]
    return router.teams[0]


@routine
def _log(router: Router, event: int, node: int, value: int) -> None:
    push(router.log, event | node << 8)
    push(router.log, value)


@routine
def start(router: Router, node: int, budget: int, span: int, hold: int) -> int:
    link = link_of(router, node)
    link.budget, link.span, link.hold = budget, span, hold
    move(link.inbox, router.pending[node])
    router.running |= 1 << node
    router.ready &= ~(1 << node)
    router.eager &= ~(1 << node)
    router.watching &= ~(1 << node)
    router.addressees &= ~(1 << node)
    router.steps += 1
    _log(router, LogEvent.START, node | hold << NODE_BITS, budget | span << BUDGET_BITS)
    return node


@routine
def _broadcast(router: Router, messages: ByteBuffer) -> None:
    listeners = router.shires & ~router.finished
    while listeners:
        append(router.pending[lowest_bit(listeners)], messages.data.pointer, messages.used)
        listeners &= listeners - 1
    router.ready |= router.watching
    messages.used = 0


@routine
def post(router: Router, node: int) -> None:
    """Order a whole outbox at once: its broadcasts first, so that no reply overtakes a notice."""
    link, own_bit = link_of(router, node), 1 << node
    _log(router, LogEvent.POST, node, link.digest)
    if router.is_counted:
        count_step(router.tally, node, link, router.held & own_bit != 0)
    router.unposted &= ~own_bit
    if link.status == Status.FINISHED:
        router.finished |= own_bit
    elif link.status == Status.WATCHING:
        router.watching |= own_bit
        router.ready |= own_bit if router.pending[node].used else 0
    elif link.status != Status.IDLE:
        router.ready |= own_bit
        router.eager |= own_bit if link.status == Status.EAGER else 0

    if link.addressed >> OBSERVER:
        move(router.observer.inbox, link.outbox[OBSERVER])
        call(router.observer.step, router.observer.pointer)
    if link.addressed >> EVERY_SHIRE & 1:
        _broadcast(router, link.outbox[EVERY_SHIRE])
    addressed = link.addressed & (1 << NODES) - 1
    router.ready |= addressed
    router.addressees |= addressed
    while addressed:
        to = lowest_bit(addressed)
        addressed &= addressed - 1
        move(router.pending[to], link.outbox[to])
    link.addressed = link.outbox_bytes = link.kinds = 0

    team = team_of(router, node)
    router.retired += link.retired
    team.retired += link.retired
    team.has_lapses |= link.has_lapses
    if link.faults and not team.steps_at_fault:
        team.retired_at_fault, team.steps_at_fault = team.retired, router.steps


@routine
def request_stop(router: Router, reason: int, team: int) -> None:
    """Any thread or process may ask, while the run goes on."""
    router.requested_subject = team
    router.requested_stop = reason


@routine
def abort(router: Router, reason: int, team: int) -> None:
    """Go on after a stop, with no more turns for any hart, until no message is in flight.

    Unless it is a pause, the team's shires give up and write their caches back.
    """
    _log(router, LogEvent.ABORT, team, reason)
    shires = 0 if reason == Stop.PAUSED else router.teams[team].shires & ~router.finished
    router.ready |= shires
    while shires:
        compose(router.pending[lowest_bit(shires)], head_of(Kind.ABORT, SERVICE, 0), 0, 0, 0)
        shires &= shires - 1
    router.is_aborted = True
    router.stop = Stop.NONE


@routine
def close_router(router: Router) -> None:
    for node in range(NODES):
        release(router.pending[node])
    release(router.log)
    release(router.script)
    release(router.tally)
