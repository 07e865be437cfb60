"""A mutex with a condition, for routines that run on several threads without the GIL."""

import platform
from typing import Annotated

from noc.native.clocks import CALENDAR_CLOCK, SECOND, read_clock
from noc.native.routines import external, primitive, routine
from noc.native.structs import Struct, Words

_mutex_init = external("pthread_mutex_init", 2)
_mutex_lock = external("pthread_mutex_lock", 1)
_mutex_trylock = external("pthread_mutex_trylock", 1)
_mutex_unlock = external("pthread_mutex_unlock", 1)
_cond_init = external("pthread_cond_init", 2)
_cond_timedwait = external("pthread_cond_timedwait", 3)
_cond_signal = external("pthread_cond_signal", 1)
_cond_broadcast = external("pthread_cond_broadcast", 1)
yield_core = external("sched_yield", 0)
# `relax` goes in a loop that waits for another thread's store.
_PAUSE = "pause" if platform.machine() == "x86_64" else "isb"
relax = primitive("relax", 0, f'call void asm sideeffect "{_PAUSE}", "~{{memory}}"()\nret i64 0')

TRIES = 200  # a lock is seldom held for as long as it takes to sleep


class Lock(Struct):
    mutex: Annotated[Words, 16]
    condition: Annotated[Words, 16]
    clock: Annotated[Words, 2]  # room for its holder to tell the time


@routine
def open_lock(lock: Lock) -> None:
    _mutex_init(lock.mutex.pointer, 0)
    _cond_init(lock.condition.pointer, 0)


@routine
def acquire(lock: Lock) -> None:
    for _ in range(TRIES):
        if not _mutex_trylock(lock.mutex.pointer) & 255:
            return
        relax()
    _mutex_lock(lock.mutex.pointer)


@routine
def unlock(lock: Lock) -> None:
    _mutex_unlock(lock.mutex.pointer)


@routine
def sleep(lock: Lock, nanoseconds: int) -> None:
    """Let go of the lock until this thread is woken, or for that long."""
    until = read_clock(lock.clock, CALENDAR_CLOCK) + nanoseconds
    lock.clock[0], lock.clock[1] = until // SECOND, until % SECOND
    _cond_timedwait(lock.condition.pointer, lock.mutex.pointer, lock.clock.pointer)


@routine
def wake_one(lock: Lock) -> None:
    _cond_signal(lock.condition.pointer)


@routine
def wake_all(lock: Lock) -> None:
    _cond_broadcast(lock.condition.pointer)
