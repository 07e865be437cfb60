"""Memory that the processes of one machine share, and the means to take turns in it.

It lies in files without names, which the kernel frees when their last user ends, in whatever way.
"""

import mmap
import os
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from noc.native.address_space import (
    HEADROOM,
    MAP_FAILED,
    READ_WRITE,
    map_memory,
    require_room,
    unmap,
)
from noc.native.clocks import CALENDAR_CLOCK, SECOND, read_clock
from noc.native.primitives import allocated
from noc.native.routines import Owner, external, inlined, primitive, routine, separate
from noc.native.structs import Struct, Words, borrow, pointer_to, reserve, size_of

GRAIN = 1 << 16
# Each window has this much of a sparse file to grow into.
WINDOW_STRIDE = 1 << 40
MAP_SHARED, MREMAP_MAYMOVE = mmap.MAP_SHARED, 1

_mremap = external("mremap", 4)
_sem_init = external("sem_init", 3)
_sem_post = external("sem_post", 1)
_sem_wait = external("sem_wait", 1)
_sem_trywait = external("sem_trywait", 1)
_sem_timedwait = external("sem_timedwait", 2)


def _atomic(operation: str) -> str:
    return f"""%word = inttoptr i64 %a0 to ptr
    %old = atomicrmw {operation} ptr %word, i64 %a1 seq_cst
    ret i64 %old"""


# These take a pointer and a value, and return the word that was there.
fetch_or = primitive("fetch_or", 2, _atomic("or"))
fetch_and = primitive("fetch_and", 2, _atomic("and"))


class Semaphore(Struct):
    """Unlike a lock, it has no holder that could die with it."""

    state: Annotated[Words, 4]
    deadline: Annotated[Words, 2]  # only one thread waits


@routine
def open_semaphore(semaphore: Semaphore) -> None:
    _sem_init(semaphore.pointer, True, 0)


@inlined
def signal(semaphore: Semaphore) -> None:
    _sem_post(semaphore.pointer)


@inlined
def await_signal(semaphore: Semaphore) -> None:
    _sem_wait(semaphore.pointer)


@inlined
def is_signalled(semaphore: Semaphore) -> bool:
    """Take a signal if there is one, without waiting."""
    return _sem_trywait(semaphore.pointer) & 255 == 0


@routine
def set_deadline(semaphore: Semaphore, nanoseconds: int) -> None:
    until = read_clock(semaphore.deadline, CALENDAR_CLOCK) + nanoseconds
    semaphore.deadline[0], semaphore.deadline[1] = until // SECOND, until % SECOND


@inlined
def is_signalled_in_time(semaphore: Semaphore) -> bool:
    """Ctrl-C ends the wait too."""
    return _sem_timedwait(semaphore.pointer, semaphore.deadline.pointer) & 255 == 0


class Window(Struct):
    """One process's mapping of a part of a file. It moves when it grows."""

    start: int
    nbytes: int


@separate
def _grow(window: Window, nbytes: int) -> None:
    nbytes = nbytes + GRAIN - 1 & -GRAIN
    start = _mremap(window.start, window.nbytes, nbytes, MREMAP_MAYMOVE)
    window.start, window.nbytes = allocated(0 if start == MAP_FAILED else start), nbytes


@inlined
def reach(window: Window, nbytes: int) -> int:
    """Return a pointer to the window's start, after which at least so much is mapped."""
    if nbytes > window.nbytes:
        _grow(window, nbytes)
    return window.start


@routine
def _open_window(window: Window, descriptor: int, offset: int) -> None:
    start = map_memory(0, GRAIN, READ_WRITE, MAP_SHARED, descriptor, offset)
    window.start, window.nbytes = allocated(0 if start == MAP_FAILED else start), GRAIN


@routine
def _close_window(window: Window) -> None:
    unmap(window.start, window.nbytes)


class SharedName(NamedTuple):
    """Tells another process of the machine where to find the file, while its maker has it."""

    path: str
    identity: tuple[int, int]


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino


class SharedMemory(Owner):
    """Some windows on one file. They start as zeros, and cost only what is touched."""

    def __init__(self, count: int, name: SharedName | None = None) -> None:
        """Without a `name`, the file is a new one."""
        self.windows: list[Window] = []
        self._descriptor = -1
        if name:
            self._descriptor = os.open(name.path, os.O_RDWR | os.O_NOCTTY | os.O_NONBLOCK)
        else:
            self._descriptor = os.memfd_create("etdist")
            os.ftruncate(self._descriptor, count * WINDOW_STRIDE)
        path = f"/proc/{os.getpid()}/fd/{self._descriptor}"
        self.name = SharedName(path, _identity(os.fstat(self._descriptor)))
        if name and name.identity != self.name.identity:
            raise FileNotFoundError(f"{name.path} is another file by now")
        self._memory = reserve(count * size_of(Window))
        for index in range(count):
            window = Window(pointer_to(self._memory) + index * size_of(Window))
            _open_window(window, self._descriptor, index * WINDOW_STRIDE)
            self.windows.append(window)

    def array(self, nbytes: int) -> NDArray[np.uint8]:
        """The start of the first window. It lasts until that grows."""
        if (more := nbytes - self.windows[0].nbytes) > 0:
            require_room(more + HEADROOM)
        return borrow(reach(self.windows[0], nbytes), nbytes)

    def _release(self) -> None:
        for window in self.windows:
            _close_window(window)
        if self._descriptor >= 0:
            os.close(self._descriptor)
