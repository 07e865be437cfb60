"""The shires of one process. They start together, since Python for each outlasts a short kernel."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memsys.cache.l2 import detach_from_image
from memsys.census import clear_census
from memsys.lifecycle import take_image
from memsys.observation import watch_lines
from memsys.storage.home import Home, drop_changes, take_changes
from memsys.storage.store import Extents
from memsys.timing.costs import CYCLE
from noc.config import Config
from noc.dice import ALWAYS, seed_dice
from noc.messages import MAX_SHIRES
from noc.native.containers import clear_table, move
from noc.native.primitives import copy, lowest_bit
from noc.native.routines import entry_of, routine
from noc.native.structs import Bytes, Words, pointer_to, size_of
from noc.noc import Schedule
from shires.bodies import Bodies, give_up_body, take_body
from shires.scheduler import step
from shires.shire import KernelEntry, LegTime, Shire, Watch
from shires.state import LaunchState, ShireState
from shires.timing.scheduler import timed_step
from shires.translate.program import Program

LAUNCH_BYTES = size_of(LaunchState)
_, EVERY_ROLL = ALWAYS


class LegImage(NamedTuple):
    """What lies around a shire."""

    zeros: int  # these two point to the image of memory
    table: int
    launched: int  # the mask of all shires that run a kernel
    time: LegTime


@routine
def _begin(shire: ShireState, launch: LaunchState) -> None:
    """The first step does the rest, on whichever core takes it."""
    memory = shire.memory
    copy(shire.launch.pointer, launch.pointer, LAUNCH_BYTES)
    shire.code, shire.link.step, shire.is_fresh, shire.timer = launch.code, launch.step, True, 0
    drop_changes(memory.home)
    give_up_body(shire)
    if launch.code.probes:
        take_body(shire)  # the debugger looks at harts that have not begun
    memory.is_seeded = launch.is_seeded
    seed_dice(memory.dice, launch.seed, memory.index, 0, EVERY_ROLL * launch.is_seeded)
    if memory.is_observed:
        clear_census(memory.census)
        clear_table(memory.watched)
    memory.is_observed, memory.takes_census = launch.is_observed, launch.takes_census
    memory.roles = launch.roles
    watch_lines(memory, launch.watched, launch.watched_count)


@routine
def enter_leg(
    states: Words,
    mask: int,
    launch: LaunchState,
    zeros: int,
    table: Words,
    launched: int,
    edges: Words,
    edge_count: int,
) -> None:
    """Without a `launch`, the shires go on with their kernel."""
    while mask:
        shire = ShireState(states[lowest_bit(mask)])
        mask &= mask - 1
        memory = shire.memory
        memory.home.image.zeros, memory.home.image.table = zeros, table
        memory.launched, memory.edges, memory.edge_count = launched, edges, edge_count
        if launch.pointer:
            _begin(shire, launch)
        else:
            take_image(memory)


@routine
def gather_changes(states: Words, mask: int) -> Home:
    """Move what the shires have written into the first one's list, and return that home."""
    first = ShireState(states[lowest_bit(mask)]).memory.home
    while mask:
        shire = ShireState(states[lowest_bit(mask)])
        home, mask = shire.memory.home, mask & mask - 1
        if not shire.is_finished and not shire.is_fresh:
            detach_from_image(shire.memory)
        if home.pointer != first.pointer and home.copied.used:
            move(first.copied, home.copied)
    return first


def plain_launch(entry: KernelEntry, schedule: Schedule, time: LegTime) -> LaunchState:
    """It points to nothing yet, so it means the same in every process."""
    return LaunchState.of(
        code=0,
        step=0,
        seed=schedule.seed or 0,
        is_seeded=schedule.seed is not None,
        is_observed=False,
        takes_census=False,
        roles=0,
        watched=0,
        watched_count=0,
        entry=entry.pc,
        arguments=entry.arguments,
        environment=entry.environment,
        stack_top=entry.stack_top,
        stack_bytes=entry.stack_bytes,
        first_cycle=schedule.first_cycle - time.start // CYCLE,
    )


class ShireGroup:
    def __init__(self, config: Config) -> None:
        self._config, self._shires = config, dict[int, Shire]()
        self._bodies = Bodies(config.l2_bytes)
        self._pointers = np.zeros(MAX_SHIRES, np.int64)
        self.states = Words(pointer_to(self._pointers))
        self.mask = 0  # of those that exist
        # By the bit of a job's first shire, the arrays that its shires point into.
        self._watches: dict[int, Any] = {}
        self._edges: dict[int, NDArray[np.int64]] = {}

    def __getitem__(self, index: int) -> Shire:
        return self._shires[index]

    def within(self, mask: int) -> Iterator[Shire]:
        return (shire for index, shire in self._shires.items() if mask >> index & 1)

    def add(self, index: int) -> Shire:
        shire = Shire(self._config, index, self._bodies)
        self._pointers[index] = shire.state.pointer
        self._shires = dict(sorted({**self._shires, index: shire}.items()))
        self.mask |= 1 << index
        return shire

    def begin(
        self,
        program: Program,
        entry: KernelEntry,
        schedule: Schedule,
        watch: Watch | None,
        image: LegImage,
        edges: NDArray[np.int64],
    ) -> None:
        """At each of the `edges`, memory that the kernel may use starts or ends."""
        mask, roles = entry.shire_mask & self.mask, None
        launch = plain_launch(entry, schedule, image.time)
        launch.code = program.code
        launch.step = entry_of(timed_step if schedule.is_timed else step).pointer
        if watch:
            roles = np.frombuffer(watch.roles, np.uint8)
            launch.is_observed, launch.takes_census = True, watch.lines is None
            launch.roles = Bytes(pointer_to(roles))
            if watch.lines is not None:
                places = watch.lines[:, 0].copy()
                launch.watched, launch.watched_count = Words(pointer_to(places)), len(places)
        self._enter_leg(mask, launch, image, edges)
        self._watches[mask & -mask] = roles
        for shire in self.within(mask):
            shire.program = program
            if schedule.windows:
                schedule.seed_dice(shire.state.memory.dice, shire.link.node)
            if schedule.is_timed:
                take_body(shire.state)
                shire.timed.begin(image.time.start)

    def resume(self, mask: int, image: LegImage, edges: NDArray[np.int64]) -> None:
        """Go on with the same kernel, after a pause."""
        self._enter_leg(mask & self.mask, LaunchState(0), image, edges)
        for shire in self.within(mask):
            if shire.state.timer:
                shire.timed.resume(image.time.now)

    def take_changes(self, mask: int) -> Extents:
        """Hand over what was written to their L2SCPs in this leg. Then its image may change."""
        return take_changes(gather_changes(self.states, mask & self.mask))

    def _enter_leg(
        self, mask: int, launch: LaunchState, image: LegImage, edges: NDArray[np.int64]
    ) -> None:
        self._edges[mask & -mask] = edges
        around = image.zeros, Words(image.table), image.launched, Words(pointer_to(edges))
        enter_leg(self.states, mask, launch, *around, len(edges))
