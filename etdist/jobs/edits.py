"""The host's changes to memory, byte for byte, so that they also suit another order of a run."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from memsys.storage.store import Bytes, Store


class Edit(NamedTuple):
    place: int
    nbytes: int
    source: bytes | int | None  # the new bytes, the place to copy them from, or None for zeros

    def apply(self, store: Store) -> None:
        if self.source is None:
            store.clear(self.place, self.nbytes)
        elif isinstance(self.source, int):
            store.write(self.place, store.read(self.source, self.nbytes))
        else:
            store.write(self.place, np.frombuffer(self.source, np.uint8))


class ReportingStore(Store):
    """Tells its listeners of each edit. What kernels change comes in by `adopt`, and is none."""

    def __init__(self, dram_bytes: int, threads: int) -> None:
        super().__init__(dram_bytes, threads)
        self.listeners: tuple[Callable[[int, int, Bytes | None], object], ...] = ()

    def write(self, place: int, data: Bytes) -> None:
        super().write(place, data)
        for listener in self.listeners:
            listener(place, data.size, data)

    def clear(self, place: int, nbytes: int) -> None:
        super().clear(place, nbytes)
        for listener in self.listeners:
            listener(place, nbytes, None)
