"""Threads that step the nodes of this process. Which thread takes a step never changes a run."""

from noc.messages import SERVICE
from noc.native.locks import acquire, sleep, unlock, wake_one, yield_core
from noc.native.primitives import call, next_bit
from noc.native.routines import inlined, routine
from noc.router import Router, link_of
from noc.schedules import OVER, WAIT, end_step, next_step
from noc.tally import THREAD_CLOCK, WALL_CLOCK, read_clock

# Shorter steps than this, on average, cost more to share out than to take on one thread.
SHARED_STEP_NS = 3000
# One very long step must not outweigh many short ones.
LONGEST_COUNTED_NS = 16 * SHARED_STEP_NS
# The average follows about so many of the latest steps.
AVERAGED_STEPS = 64
# The next round usually starts sooner than a sleeping thread would wake.
YIELDS = 400


@inlined
def _has_rounds(router: Router) -> bool:
    return not router.is_replay and router.is_timed | router.is_seeded != 0


@inlined
def _moving_average(average: int, sample: int) -> int:
    return average + (sample - average) // AVERAGED_STEPS


@inlined
def _note_step_time(router: Router, nanoseconds: int) -> None:
    shortfall = SHARED_STEP_NS - min(nanoseconds, LONGEST_COUNTED_NS)
    router.mean_shortfall_ns = _moving_average(router.mean_shortfall_ns, shortfall)


@inlined
def _steps_are_short(router: Router) -> bool:
    """Tell whether recent steps were too short to be worth sharing among threads."""
    return router.mean_shortfall_ns > 0


@routine
def _take_step(router: Router, favourites: int) -> int:
    """A round's nodes are started at once, so that each can go to the core that had it last."""
    node = next_step(router)
    while node >= 0 and _has_rounds(router):
        router.untaken |= 1 << node
        node = next_step(router)
    if not router.untaken or (_steps_are_short(router) and router.running != router.untaken):
        return node
    own = router.untaken & favourites
    node = next_bit(own if own else router.untaken, SERVICE)
    router.untaken &= ~(1 << node)
    return node


@inlined
def _wants_help(router: Router) -> bool:
    if _has_rounds(router):
        return router.untaken != 0 and not _steps_are_short(router)
    return router.spare | router.is_replay != 0


@routine
def _await_steps(router: Router) -> None:
    steps = router.steps
    if _has_rounds(router) and not _steps_are_short(router):
        unlock(router.lock)
        for _ in range(YIELDS):
            if router.steps == steps and not router.stop:
                yield_core()
        acquire(router.lock)
    if router.steps == steps and not router.stop:
        sleep(router.lock)


@routine
def pump(router: Router, favourites: int) -> None:
    """Take steps until the router stops. Many threads may, each with a mask of nodes it prefers."""
    acquire(router.lock)
    node, last_ended = _take_step(router, favourites), 0
    while node != OVER:
        if node == WAIT:
            _await_steps(router)
        else:
            if _wants_help(router):
                wake_one(router.lock)
            unlock(router.lock)
            link = link_of(router, node)
            began = read_clock(link, THREAD_CLOCK) if router.is_counted else 0
            took = -read_clock(link, WALL_CLOCK)
            call(link.step, link.pointer)
            took += read_clock(link, WALL_CLOCK)
            link.nanoseconds = read_clock(link, THREAD_CLOCK) - began if began else 0
            acquire(router.lock)
            router.nanoseconds += began - last_ended if last_ended else 0
            last_ended = began + link.nanoseconds
            _note_step_time(router, took)
            end_step(router, node)
        node = _take_step(router, favourites)
    wake_one(router.lock)
    unlock(router.lock)
