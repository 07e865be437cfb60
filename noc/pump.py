"""Threads that step the nodes of this process. Which thread takes a step never changes a run.

The thread that waits for the run is number 0, and the rest are its helpers. Waking a thread takes
as long as a short kernel, so each looks out for work a little while before it sleeps.
"""

from typing import Annotated

from noc.messages import NODES, SERVICE
from noc.native.clocks import THREAD_CLOCK, WALL_CLOCK, read_clock
from noc.native.locks import Lock, acquire, relax, sleep, unlock, wake_all, wake_one, yield_core
from noc.native.primitives import call, lowest_bit, next_bit
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, Struct, Words
from noc.router import Router, link_of
from noc.schedules import OVER, WAIT, end_step, next_step

# Shorter steps than this, on average, cost more to share out than to take on one thread.
SHARED_STEP_NS = 3000
# One very long step must not outweigh many short ones.
LONGEST_COUNTED_NS = 16 * SHARED_STEP_NS
# The average follows about so many of the latest steps.
AVERAGED_STEPS = 64
LOOKS_FOR_A_STEP = 4000  # about 100 microseconds
LOOKS_FOR_A_LEG = 4000  # about a millisecond, since each lets other programs run
LONGEST_SLEEP_NS = 100_000_000
NO_DEADLINE = 1 << 62


class Pump(Struct):
    lock: Annotated[Lock, INLINE]
    router: Router
    helpers: int  # a mask of the threads that are there
    favourites: Annotated[Words, NODES + 1]  # each thread's nodes; with none it only waits
    news: int  # grows when a waiting thread might find work
    is_open: int  # while it is not, the router belongs to Python


@inlined
def _has_rounds(router: Router) -> bool:
    return not router.is_replay and router.is_timed | router.is_seeded != 0


@inlined
def _note_step_time(router: Router, nanoseconds: int) -> None:
    shortfall = SHARED_STEP_NS - min(nanoseconds, LONGEST_COUNTED_NS)
    router.mean_shortfall_ns += (shortfall - router.mean_shortfall_ns) // AVERAGED_STEPS


@inlined
def _steps_are_short(router: Router) -> bool:
    """Tell whether recent steps were too short to be worth sharing among threads."""
    return router.mean_shortfall_ns > 0


@routine
def _choose_step(router: Router, favourites: int) -> int:
    """A round's nodes are started at once, so that each can go to the core that had it last."""
    if not favourites or (_steps_are_short(router) and router.running != router.untaken):
        return WAIT
    router.favourites = favourites
    node = next_step(router)
    while node >= 0 and _has_rounds(router):
        router.untaken |= 1 << node
        node = next_step(router)
    if not router.untaken:
        return node
    own = router.untaken & favourites
    node = next_bit(own if own else router.untaken, SERVICE)
    router.untaken &= ~(1 << node)
    return node


@inlined
def _wants_help(router: Router) -> bool:
    spare = router.untaken if _has_rounds(router) else router.spare | router.is_replay
    return spare != 0 and not _steps_are_short(router)


@routine
def _await_news(pump: Pump, nanoseconds: int) -> None:
    news = pump.news
    unlock(pump.lock)
    for _ in range(LOOKS_FOR_A_STEP):
        if pump.news != news:
            break
        relax()
    acquire(pump.lock)
    if pump.news == news:
        sleep(pump.lock, min(nanoseconds, LONGEST_SLEEP_NS))


@routine
def _take_steps(pump: Pump, thread: int, deadline: int) -> None:
    """The lock is held, except during a step or a wait."""
    router, now, last_ended = pump.router, 0, 0
    while pump.is_open and now < deadline:
        node = _choose_step(router, pump.favourites[thread])
        if node == OVER:
            pump.is_open = False
        elif node == WAIT:
            _await_news(pump, deadline - read_clock(pump.lock.clock, WALL_CLOCK))
            now = read_clock(pump.lock.clock, WALL_CLOCK)
        else:
            if _wants_help(router):
                pump.news += 1
                wake_one(pump.lock)
            unlock(pump.lock)
            link = link_of(router, node)
            began = read_clock(link.clock, THREAD_CLOCK) if router.is_counted else 0
            before = read_clock(link.clock, WALL_CLOCK)
            call(link.step, link.pointer)
            now = read_clock(link.clock, WALL_CLOCK)
            link.nanoseconds = read_clock(link.clock, THREAD_CLOCK) - began if began else 0
            acquire(pump.lock)
            router.nanoseconds += began - last_ended if last_ended else 0
            last_ended = began + link.nanoseconds
            _note_step_time(router, now - before)
            end_step(router, node)
    pump.news += 1
    wake_all(pump.lock)


@routine
def open_pump(pump: Pump, threads: int) -> int:
    """Share the nodes among a mask of threads. Return the helpers that must now be started."""
    acquire(pump.lock)
    for thread in range(NODES + 1):
        pump.favourites[thread] = 0
    nodes, thread, used = pump.router.shires | 1 << SERVICE, 0, 0
    while nodes:
        thread = next_bit(threads, thread)
        pump.favourites[thread] |= 1 << lowest_bit(nodes)
        used |= 1 << thread
        nodes, thread = nodes & nodes - 1, thread + 1
    missing = used & ~pump.helpers & ~1
    pump.helpers |= missing
    pump.is_open = True
    pump.news += 1
    unlock(pump.lock)
    return missing


@routine
def drive(pump: Pump, nanoseconds: int) -> bool:
    """Take steps for about that long, and tell whether the run goes on."""
    acquire(pump.lock)
    _take_steps(pump, 0, read_clock(pump.lock.clock, WALL_CLOCK) + nanoseconds)
    is_open = pump.is_open != 0
    unlock(pump.lock)
    return is_open


@routine
def assist(pump: Pump, thread: int) -> None:
    """Take steps in this leg, and in those that follow it closely."""
    acquire(pump.lock)
    while pump.is_open:
        _take_steps(pump, thread, NO_DEADLINE)
        unlock(pump.lock)
        for _ in range(LOOKS_FOR_A_LEG):
            if pump.is_open:
                break
            yield_core()
        acquire(pump.lock)
    pump.helpers &= ~(1 << thread)
    unlock(pump.lock)
