"""A mutex with a condition, for routines that run on several threads without the GIL."""

from typing import Annotated

from noc.native.routines import external, routine
from noc.native.structs import Struct, Words

_mutex_init = external("pthread_mutex_init", 2)
_mutex_lock = external("pthread_mutex_lock", 1)
_mutex_unlock = external("pthread_mutex_unlock", 1)
_cond_init = external("pthread_cond_init", 2)
_cond_wait = external("pthread_cond_wait", 2)
_cond_signal = external("pthread_cond_signal", 1)
yield_core = external("sched_yield", 0)


class Lock(Struct):
    mutex: Annotated[Words, 16]
    condition: Annotated[Words, 16]


@routine
def open_lock(lock: Lock) -> None:
    _mutex_init(lock.mutex.pointer, 0)
    _cond_init(lock.condition.pointer, 0)


@routine
def acquire(lock: Lock) -> None:
    _mutex_lock(lock.mutex.pointer)


@routine
def unlock(lock: Lock) -> None:
    _mutex_unlock(lock.mutex.pointer)


@routine
def sleep(lock: Lock) -> None:
    _cond_wait(lock.condition.pointer, lock.mutex.pointer)


@routine
def wake_one(lock: Lock) -> None:
    _cond_signal(lock.condition.pointer)
