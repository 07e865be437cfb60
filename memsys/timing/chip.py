"""The weave, as the memory service holds it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsys.state import MAX_HARTS
from memsys.timing.costs import Costs, costs_of
from memsys.timing.l3 import L3Tags, LineRuns
from memsys.timing.queues import SPAN_BYTES, SPANS
from memsys.timing.records import WOVEN_CAUSES
from memsys.timing.strands import Strand
from memsys.timing.weave import Weave, begin_leg
from noc.config import Config
from noc.mesh import NODES
from noc.messages import MAX_SHIRES, Link
from noc.native.structs import (
    WORD,
    StructArray,
    borrow,
    offset_of,
    pointer_to,
    reserve,
    size_of,
)


class ChipStart(NamedTuple):
    """Of a timed leg."""

    launched: int  # the mask of all shires that run a kernel
    starting: int  # those that start one
    time: int  # at which they do, since the chip was idle
    entering: LineRuns  # the L3, which starts empty on an idle chip


class ChipTimes(NamedTuple):
    last_done: NDArray[np.int64]  # by shire
    spent: NDArray[np.int64]  # each hart's lag, by cause
    traffic: NDArray[np.int64]  # lines, by asker, home and direction


class TimedChip:
    def __init__(self, config: Config, link: Link) -> None:
        self._costs, self._link, self.l3 = costs_of(config), link, L3Tags(config)
        self._memory = reserve(size_of(Weave), huge_pages=True)
        self._spans = reserve(SPANS * SPAN_BYTES, huge_pages=True)
        self.weave = Weave(pointer_to(self._memory))
        self._traffic = _words(self.weave.uncore.traffic.pointer, NODES * NODES * 2)
        self._traffic_before: dict[int, NDArray[np.int64]] = {}  # each shire's launch

    def begin(self, start: ChipStart) -> None:
        weave, uncore = self.weave, self.weave.uncore
        if start.starting == start.launched:
            self._memory[:] = 0
            self.l3.clear()
            weave.link, uncore.costs = self._link, Costs(pointer_to(self._costs))
            uncore.sets, uncore.set_mask = self.l3.sets, self.l3.set_mask
            uncore.queues.ring = StructArray(pointer_to(self._spans))
        begin_leg(weave, start.launched, start.starting, start.time)
        uncore.uses = self.l3.enter(start.entering, uncore.uses)
        starting = (shire for shire in range(MAX_SHIRES) if start.starting >> shire & 1)
        self._traffic_before |= dict.fromkeys(starting, self._traffic.copy())

    def times(self, shire: int) -> ChipTimes:
        """The traffic is the whole chip's, since that shire began its launch."""
        strands = _words(self.weave.strands.pointer, MAX_HARTS * size_of(Strand) // WORD)
        first = offset_of(Strand, "spent") // WORD
        spent = strands.reshape(MAX_HARTS, -1)[:, first : first + WOVEN_CAUSES]
        traffic = (self._traffic - self._traffic_before[shire]).reshape(NODES, -1, 2)
        last_done = _words(self.weave.last_done.pointer, MAX_SHIRES)
        return ChipTimes(last_done.copy(), spent.copy(), traffic)


def _words(pointer: int, count: int) -> NDArray[np.int64]:
    return borrow(pointer, count * WORD).view(np.int64)
