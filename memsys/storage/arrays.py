"""Host arrays for large reads. The host takes longer to map fresh pages than we to fill them."""

import ctypes
import weakref
from collections import deque

import numpy as np
from numpy.typing import NDArray

from noc.native.structs import HUGE_PAGE, reserve

MOST_SPARES = 4


class ArrayPool:
    """An array's memory is used again once the array and all its views are gone."""

    def __init__(self) -> None:
        self._spares = deque[NDArray[np.uint8]](maxlen=MOST_SPARES)

    def empty(self, nbytes: int) -> NDArray[np.uint8]:
        if nbytes < HUGE_PAGE:
            return np.empty(nbytes, np.uint8)
        memory = self._take_spare(nbytes)
        owner = (ctypes.c_uint8 * nbytes).from_buffer(memory.data)
        weakref.finalize(owner, _give_back, weakref.ref(self), memory).atexit = False
        return np.frombuffer(memoryview(owner), np.uint8)

    def _take_spare(self, nbytes: int) -> NDArray[np.uint8]:
        for _ in range(len(self._spares)):
            memory = self._spares.popleft()
            if nbytes <= memory.size < 2 * nbytes:
                return memory
            self._spares.append(memory)
        return reserve(nbytes, huge_pages=True)


def _give_back(pool: "weakref.ref[ArrayPool]", memory: NDArray[np.uint8]) -> None:
    if alive := pool():
        alive._spares.append(memory)
