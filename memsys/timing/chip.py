"""The weave, as the memory service holds it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import DRAM_BASE, LINE, place_of
from memsys.state import MAX_HARTS, WAYS
from memsys.timing.costs import Costs, costs_of
from memsys.timing.floors import open_floors
from memsys.timing.queues import SPAN_BYTES, SPANS
from memsys.timing.records import CAUSES, HOMES
from memsys.timing.strands import Strand
from memsys.timing.tags import TagSet
from memsys.timing.uncore import preload
from memsys.timing.weave import Weave
from noc.config import Config
from noc.mesh import NODES
from noc.messages import Link
from noc.native.structs import (
    WORD,
    StructArray,
    Words,
    borrow,
    offset_of,
    pointer_to,
    reserve,
    size_of,
)


class ChipStart(NamedTuple):
    shire_mask: int
    in_l3: Sequence[tuple[int, int]]  # addresses and sizes, oldest first


class ChipTimes(NamedTuple):
    last_done: int
    spent: NDArray[np.int64]  # each hart's lag, by cause
    traffic: NDArray[np.int64]  # lines, by asker, home and direction


class TimedChip:
    def __init__(self, config: Config, link: Link) -> None:
        self._sets = HOMES * (config.timing["l3_bytes"] // (WAYS * LINE))
        self._costs, self._link = costs_of(config), link
        self._memory = reserve(size_of(Weave) + self._sets * size_of(TagSet), huge_pages=True)
        self._spans = reserve(SPANS * SPAN_BYTES, huge_pages=True)
        self.weave = Weave(pointer_to(self._memory))

    def begin(self, start: ChipStart) -> None:
        self._memory[:] = 0
        weave, uncore = self.weave, self.weave.uncore
        weave.link, uncore.costs = self._link, Costs(pointer_to(self._costs))
        uncore.sets, uncore.set_mask = StructArray(weave.pointer + size_of(Weave)), self._sets - 1
        uncore.queues.ring = StructArray(pointer_to(self._spans))
        open_floors(weave.floors, start.shire_mask)
        ranges = np.array(start.in_l3, np.int64)
        ranges[:, 0] += place_of(DRAM_BASE) - DRAM_BASE
        preload(uncore, Words(pointer_to(ranges)), len(ranges))

    def times(self) -> ChipTimes:
        strands = _words(self.weave.strands.pointer, MAX_HARTS * size_of(Strand) // WORD)
        spent = strands.reshape(MAX_HARTS, -1)[:, offset_of(Strand, "spent") // WORD :][:, :CAUSES]
        traffic = _words(self.weave.uncore.traffic.pointer, NODES * NODES * 2)
        return ChipTimes(self.weave.last_done, spent.copy(), traffic.reshape(NODES, -1, 2).copy())


def _words(pointer: int, count: int) -> NDArray[np.int64]:
    return borrow(pointer, count * WORD).view(np.int64)
