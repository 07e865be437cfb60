"""A shire as engines see it."""

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import LINE
from memsys.census import PackedCensus, pack_census, packed_bytes
from memsys.lifecycle import close_memory, open_memory
from memsys.state import FRAMES, HARTS_PER_SHIRE, WAYS, Frame, Wait
from memsys.storage.pool import host_pool
from noc.config import Config
from noc.dice import DiceCount
from noc.messages import close_link
from noc.native.routines import Owner, entry_of
from noc.native.structs import StructArray, pointer_to, reserve, size_of
from shires.bodies import Bodies, keep_stack_records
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
from shires.state import ShireState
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

    roles: bytes  # for each halfword of code; see `memsys.observation.Act`
    lines: NDArray[np.int64] | None = None  # each row starts with a place


class Shire(Owner):
    """Harts and their caches. It has no clock, no socket and no unseeded choice."""

    def __init__(self, config: Config, index: int, bodies: Bodies) -> None:
        self._state, self._bodies = reserve(size_of(ShireState)), bodies
        self._frames = reserve(FRAMES * size_of(Frame))
        bodies.add()
        self._config = config
        self.program: Program | None = None

        self.state = state = ShireState(pointer_to(self._state))
        self.link, self._memory = state.link, state.memory
        self.link.node = index
        state.hart_entry = entry_of(run_hart).pointer
        state.spares = bodies.spares.pointer
        memory, geometry = self._memory, self._memory.geometry
        geometry.dram_bytes, geometry.scp_bytes = config.dram_bytes, config.l2scp_bytes
        geometry.shires = config.shires
        memory.l2_set_mask = config.l2_bytes // (WAYS * LINE) - 1
        memory.frames = StructArray(pointer_to(self._frames))
        open_memory(memory, self.link, host_pool().state)
        memory.find_site = entry_of(find_site).pointer

    def _release(self) -> None:
        close_memory(self._memory)
        close_link(self.link)

    @functools.cached_property
    def timed(self) -> TimedShire:
        return TimedShire(self._config, self.state)

    @property
    def _has_harts(self) -> bool:
        """It has none before its first step, nor after an end that left nothing to look at."""
        return not self.state.is_fresh and self.state.harts.pointer != 0

    def report(self) -> list[HartReport]:
        """The harts that have failed, or have not ended."""
        if self.program:
            self.program.raise_failure()
        if not self._has_harts:
            return []
        harts = [self.state.harts[index] for index in range(HARTS_PER_SHIRE)]
        return [report_on(h) for h in harts if h.port.cause or h.port.waits_for != Wait.ENDED]

    def lapses(self) -> list[LapseReport]:
        return [] if self.state.is_fresh else lapses_in(self._memory)

    def stacks(self) -> list[StackUse]:
        """Of the harts that have stored to theirs."""
        state = self.state
        if self._has_harts:
            keep_stack_records(state)
        users = 0 if state.is_fresh else state.stack_users
        return [stack_use(state, n) for n in range(HARTS_PER_SHIRE) if users >> n & 1]

    def l1_copies(self) -> dict[int, list[LineCopy]]:
        return l1_copies(self.state) if self._has_harts else {}

    def copies_below_l1s(self, line: int) -> list[LineCopy]:
        return [] if self.state.is_fresh else copies_below_l1s(self.state, line)

    def barrier_clash(self) -> tuple[BarrierUse, ...]:
        joins = [] if self.state.is_fresh else [self.state.clash[0], self.state.clash[1]]
        return tuple(barrier_use(self.state, join)._replace(arrived=0) for join in joins if join)

    def take_census(self) -> NDArray[np.uint8]:
        """Return a `PackedCensus`."""
        census = self._memory.census
        packed = np.empty(packed_bytes(census), np.uint8)
        pack_census(census, self.link.node, PackedCensus(pointer_to(packed)))
        return packed

    def totals(self) -> NDArray[np.int64]:
        return self.timed.totals()

    def times(self) -> ShireTimes:
        return self.timed.times()

    def dice_count(self) -> DiceCount:
        return DiceCount.of(self._memory.dice)
