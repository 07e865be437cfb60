"""A shire as engines see it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import LINE
from memsys.lifecycle import close_memory, open_memory
from memsys.state import FRAMES, HARTS_PER_SHIRE, L1_SLOTS, WAYS, Frame, Wait
from memsys.storage.pool import host_pool
from noc.config import Config
from noc.dice import DiceCount
from noc.messages import close_link
from noc.native.containers import LEAF, clear_table, contents, copy_leaves
from noc.native.routines import Owner, entry_of
from noc.native.structs import WORD, StructArray, pointer_to, reserve, size_of
from shires.calls import find_site
from shires.inspection import (
    BarrierUse,
    HartReport,
    LapseReport,
    LineCopy,
    StackUse,
    barrier_use,
    copies_below_l1s,
    l1_copies,
    lapses_in,
    report_on,
    stack_use,
)
from shires.state import HOST_STACK_BYTES, ShireState
from shires.timing.shire import ShireTimes, TimedShire
from shires.translate.program import Program
from shires.turns import run_hart


@dataclass(frozen=True)
class KernelEntry:
    """What the firmware hands a kernel."""

    pc: int
    arguments: int
    environment: int
    shire_mask: int
    stack_top: int
    stack_bytes: int


@dataclass(frozen=True)
class LegTime:
    """In a timed run, the instants since the chip was idle."""

    now: int = 0
    start: int = 0  # of the kernels that this leg starts


@dataclass(frozen=True)
class Watch:
    """What an observer wants: a census if there are no `lines`, else all that happens to them."""

    polls: Sequence[int]  # the pcs of the loads with which the kernel waits
    lines: NDArray[np.int64] | None = None  # each row starts with a place


class Shire(Owner):
    """Harts and their caches. It has no clock, no socket and no unseeded choice."""

    def __init__(self, config: Config, index: int) -> None:
        sets = config.l2_bytes // (WAYS * LINE)
        tags_start = size_of(ShireState) + config.l2_bytes
        self._hot = reserve(tags_start + sets * WAYS * WORD, huge_pages=True)
        self._frames = reserve(FRAMES * size_of(Frame))
        self._stacks = reserve(HARTS_PER_SHIRE * HOST_STACK_BYTES)
        self._config = config
        self.program: Program | None = None

        self.state = state = ShireState(pointer_to(self._hot))
        self.link, self._memory = state.link, state.memory
        self.link.node = index
        state.hart_entry = entry_of(run_hart).pointer
        state.host_stacks = pointer_to(self._stacks)
        for number in range(HARTS_PER_SHIRE):
            state.harts[number].port.own_l1.set_mask = L1_SLOTS // WAYS - 1  # so all get emptied
        memory, geometry = self._memory, self._memory.geometry
        geometry.dram_bytes, geometry.scp_bytes = config.dram_bytes, config.l2scp_bytes
        geometry.shires = config.shires
        memory.l2_data, memory.l2_set_mask = state.pointer + size_of(ShireState), sets - 1
        memory.l2_sets = state.pointer + tags_start
        memory.frames = StructArray(pointer_to(self._frames))
        open_memory(memory, self.link, host_pool().state)
        memory.find_site = entry_of(find_site).pointer

    def _release(self) -> None:
        close_memory(self._memory)
        close_link(self.link)

    @functools.cached_property
    def timed(self) -> TimedShire:
        return TimedShire(self._config, self.state)

    def report(self) -> list[HartReport]:
        """The harts that have failed, or have not ended."""
        if self.program:
            self.program.raise_failure()
        if self.state.is_fresh:
            return []
        harts = [self.state.harts[index] for index in range(HARTS_PER_SHIRE)]
        return [report_on(h) for h in harts if h.port.cause or h.port.waits_for != Wait.ENDED]

    def lapses(self) -> list[LapseReport]:
        return [] if self.state.is_fresh else lapses_in(self._memory)

    def stacks(self) -> list[StackUse]:
        """Of the harts that have stored to theirs."""
        harts = [] if self.state.is_fresh else [self.state.harts[n] for n in range(HARTS_PER_SHIRE)]
        return [stack_use(hart) for hart in harts if hart.stack.line_count]

    def l1_copies(self) -> dict[int, list[LineCopy]]:
        return {} if self.state.is_fresh else l1_copies(self.state)

    def copies_below_l1s(self, line: int) -> list[LineCopy]:
        return [] if self.state.is_fresh else copies_below_l1s(self.state, line)

    def barrier_clash(self) -> tuple[BarrierUse, ...]:
        joins = [] if self.state.is_fresh else [self.state.clash[0], self.state.clash[1]]
        return tuple(barrier_use(self.state, join)._replace(arrived=0) for join in joins if join)

    def take_census(self) -> tuple[NDArray[np.int64], NDArray[np.uint32]]:
        """The numbers of the leaves in use, and their entries."""
        census = self._memory.census
        numbers = contents(census.present).view(np.int64).copy()
        entries = np.empty((len(numbers), LEAF), np.uint32)
        copy_leaves(census, pointer_to(entries))
        clear_table(census)
        return numbers, entries

    def totals(self) -> NDArray[np.int64]:
        return self.timed.totals()

    def times(self) -> ShireTimes:
        return self.timed.times()

    def dice_count(self) -> DiceCount:
        return DiceCount.of(self._memory.dice)
