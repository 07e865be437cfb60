"""A shire as engines see it."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memsys.addresses import LINE
from memsys.lifecycle import close_memory, open_memory, take_image
from memsys.observation import watch_lines
from memsys.state import FRAMES, HARTS_PER_SHIRE, WAYS, Frame, L2Set, Wait
from memsys.storage.home import take_changes
from memsys.storage.pool import host_pool
from memsys.storage.store import Extents
from memsys.timing.costs import CYCLE
from noc.config import Config
from noc.dice import DiceCount
from noc.messages import close_link
from noc.native.containers import LEAF, clear_table, contents, copy_leaves
from noc.native.routines import Owner, entry_of
from noc.native.structs import Bytes, StructArray, Words, pointer_to, reserve, size_of
from noc.noc import Schedule
from shires.inspection import (
    BarrierUse,
    HartReport,
    LapseReport,
    LineCopy,
    StackUse,
    barrier_use,
    copies_in,
    lapses_in,
    report_on,
    stack_use,
)
from shires.scheduler import step
from shires.state import ShireState
from shires.timing.scheduler import timed_step
from shires.timing.shire import LastHart, ShireTimes, TimedShire
from shires.translate.program import Program
from shires.turns import run_hart

# Not a power of two, so that the tops of the stacks do not collide in the host's caches.
HOST_STACK_BYTES = (256 << 10) + 4096 + 576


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
class LegImage:
    """What lies around a shire."""

    zeros: int  # these two point to the image of memory
    table: int
    launched: int  # the mask of all shires that run a kernel
    time: LegTime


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
        self._hot = reserve(tags_start + sets * size_of(L2Set), huge_pages=True)
        self._frames = reserve(FRAMES * size_of(Frame))
        self._stacks = reserve(HARTS_PER_SHIRE * HOST_STACK_BYTES)
        self._config = config
        self._program: Program | None = None
        self._edges: NDArray[np.int64] | None = None

        self.state = state = ShireState(pointer_to(self._hot))
        self.link, self._memory, self._launch = state.link, state.memory, state.launch
        self.link.node = index
        state.hart_entry = entry_of(run_hart).pointer
        for number in range(HARTS_PER_SHIRE):
            top = pointer_to(self._stacks) + (number + 1) * HOST_STACK_BYTES
            state.harts[number].host_stack_top = top
        memory, geometry = self._memory, self._memory.geometry
        geometry.dram_bytes, geometry.scp_bytes = config.dram_bytes, config.l2scp_bytes
        geometry.shires = config.shires
        memory.l2_data, memory.l2_set_mask = state.pointer + size_of(ShireState), sets - 1
        memory.l2_sets = StructArray(state.pointer + tags_start)
        memory.frames = StructArray(pointer_to(self._frames))
        open_memory(memory, self.link, host_pool().state)

    def _release(self) -> None:
        self.take_changes()
        close_memory(self._memory)
        close_link(self.link)

    def begin(
        self, program: Program, entry: KernelEntry, schedule: Schedule, image: LegImage
    ) -> None:
        """The first step does the rest, on whichever core takes it."""
        self.take_changes()
        self._program, self.state.code, self.state.is_fresh = program, program.code, True
        launch, memory = self._launch, self._memory
        launch.entry, launch.first_cycle = (
            entry.pc,
            schedule.first_cycle - image.time.start // CYCLE,
        )
        launch.arguments, launch.environment = entry.arguments, entry.environment
        launch.stack_top, launch.stack_bytes = entry.stack_top, entry.stack_bytes
        launch.zeros, launch.table = image.zeros, Words(image.table)
        memory.launched, memory.is_seeded = image.launched, schedule.seed is not None
        schedule.seed_dice(memory.dice, self.link.node)
        self.link.step = entry_of(timed_step if schedule.is_timed else step).pointer
        self.state.timer = 0
        if schedule.is_timed:
            self._timed.begin(image.time.start)

    def resume(self, image: LegImage) -> None:
        """Go on with the same kernel, after a pause."""
        self._memory.launched = image.launched
        take_image(self._memory, image.zeros, Words(image.table))
        if self.state.timer:
            self._timed.resume(image.time.now)

    @functools.cached_property
    def _timed(self) -> TimedShire:
        return TimedShire(self._config, self.state)

    def bound(self, edges: NDArray[np.int64]) -> None:
        """Follows `begin`. At each edge, memory that the kernel may use starts or ends."""
        if edges is not self._edges:
            self._memory.edges, self._memory.edge_count = Words(pointer_to(edges)), len(edges)
            self._edges = edges

    def observe(self, watch: Watch | None) -> None:
        """Follows `begin`."""
        memory, code = self._memory, self.state.code
        if memory.is_observed:
            clear_table(memory.census)
            clear_table(memory.watched)
        memory.is_observed = watch is not None
        if watch is None:
            return
        self._is_poll = np.zeros(code.nbytes, np.uint8)
        self._is_poll[np.array(watch.polls, np.int64) - code.start] = 1
        memory.is_poll, memory.takes_census = Bytes(pointer_to(self._is_poll)), watch.lines is None
        if watch.lines is not None:
            places = watch.lines[:, 0].copy()
            watch_lines(memory, Words(pointer_to(places)), len(places))

    def report(self) -> list[HartReport]:
        """The harts that have failed, or have not ended."""
        if self._program:
            self._program.raise_failure()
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

    def copies(self, line: int) -> list[LineCopy]:
        return [] if self.state.is_fresh else copies_in(self.state, line)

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

    def last_hart(self) -> LastHart:
        return self._timed.last_hart()

    def times(self) -> ShireTimes:
        return self._timed.times()

    def dice_count(self) -> DiceCount:
        return DiceCount.of(self._memory.dice)

    def take_changes(self) -> Extents:
        return take_changes(self._memory.home)
