"""The weave, as the memory service holds it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsys.state import MAX_HARTS
from memsys.timing.costs import Costs, costs_of
from memsys.timing.l3 import L3Tags, LineRuns
from memsys.timing.queues import (
    ALL_REPLIES,
    FIRST_BANK,
    FIRST_CONTROLLER,
    FIRST_DRAM_BANK,
    FIRST_HOT_LINE,
    QUEUES,
    SPAN_BYTES,
    SPANS,
)
from memsys.timing.records import WOVEN_CAUSES
from memsys.timing.registers import CALENDAR_BYTES, PARTS
from memsys.timing.strands import Strand
from memsys.timing.weave import KEPT_BYTES, Weave, begin_leg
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

# The first queue of each kind, in their order. The links' work follows from the traffic.
SHARED_PARTS = {
    "a DRAM controller": FIRST_CONTROLLER,
    "a DRAM bank": FIRST_DRAM_BANK,
    "a bank of one home": FIRST_BANK,
    "the atomics on one line": FIRST_HOT_LINE,
    "the replies to all atomics": ALL_REPLIES,
}


class ChipStart(NamedTuple):
    """Of a timed leg."""

    launched: int  # the mask of all shires that run a kernel
    starting: int  # those that start one
    time: int  # at which they do, since the chip was idle
    l3_tags: bytes  # packed; they count only on an idle chip
    l3_changes: LineRuns


class ChipTimes(NamedTuple):
    last_done: NDArray[np.int64]  # by shire
    spent: NDArray[np.int64]  # each hart's lag, by cause
    traffic: NDArray[np.int64]  # lines, by asker, home and direction
    busy: dict[str, int]  # for each kind of shared part, how long the busiest one has worked


class TimedChip:
    def __init__(self, config: Config, link: Link) -> None:
        self._costs, self._link, self.l3 = costs_of(config), link, L3Tags(config)
        self._memory = reserve(size_of(Weave), huge_pages=True)
        self._spans = reserve(SPANS * SPAN_BYTES, huge_pages=True)
        self._channel = reserve(PARTS * CALENDAR_BYTES)
        self._kept = reserve(2 * KEPT_BYTES)
        self.weave = Weave(pointer_to(self._memory))
        self._traffic = _words(self.weave.uncore.traffic.pointer, NODES * NODES * 2)
        self._served = _words(self.weave.uncore.queues.served.pointer, QUEUES)
        self._sent = _words(self.weave.uncore.registers.served.pointer, PARTS)
        self._before: dict[int, list[NDArray[np.int64]]] = {}  # those three, at each shire's launch

    def begin(self, start: ChipStart) -> None:
        weave, uncore = self.weave, self.weave.uncore
        if start.starting == start.launched:
            self._memory[: offset_of(Weave, "strands")] = 0
            self.l3.load(start.l3_tags)
            weave.link, uncore.costs = self._link, Costs(pointer_to(self._costs))
            weave.kept = pointer_to(self._kept)
            weave.last_kept, uncore.l3 = weave.kept + KEPT_BYTES, self.l3.state
            uncore.registers.calendars = StructArray(pointer_to(self._channel))
            uncore.queues.ring = StructArray(pointer_to(self._spans))
        begin_leg(weave, start.launched, start.starting, start.time)
        self.l3.change(start.l3_changes)
        starting = (shire for shire in range(MAX_SHIRES) if start.starting >> shire & 1)
        counts = [each.copy() for each in (self._traffic, self._served, self._sent)]
        self._before |= dict.fromkeys(starting, counts)

    def times(self, shire: int) -> ChipTimes:
        """The traffic and the work are the whole chip's, since that shire began its launch."""
        strands = _words(self.weave.strands.pointer, MAX_HARTS * size_of(Strand) // WORD)
        first = offset_of(Strand, "spent") // WORD
        spent = strands.reshape(MAX_HARTS, -1)[:, first : first + WOVEN_CAUSES]
        counts = self._traffic, self._served, self._sent
        traffic, served, sent = map(np.subtract, counts, self._before[shire])
        works = np.maximum.reduceat(served, list(SHARED_PARTS.values())).tolist()
        busy = dict(zip(SHARED_PARTS, works, strict=True)) | {
            "the channel for registers": int(sent.max())
        }
        last_done = _words(self.weave.last_done.pointer, MAX_SHIRES)
        return ChipTimes(last_done.copy(), spent.copy(), traffic.reshape(NODES, -1, 2), busy)


def _words(pointer: int, count: int) -> NDArray[np.int64]:
    return borrow(pointer, count * WORD).view(np.int64)
