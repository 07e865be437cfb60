"""A shire as engines see it."""

from dataclasses import dataclass
from typing import NamedTuple

from configs import Config
from memsys.access import Cause
from memsys.addresses import LINE
from memsys.home import take_changes
from memsys.lifecycle import close_memory, open_memory
from memsys.pool import host_pool
from memsys.state import FRAMES, HARTS, TICKS, WAYS, Frame, L2Set, Wait
from memsys.store import Extents
from noc.dice import DiceCount
from noc.messages import close_link
from noc.native.routines import entry_of
from noc.native.structs import Array, Words, pointer_to, reserve, size_of
from noc.noc import Schedule
from shires.scheduler import step
from shires.state import ShireState
from shires.translate.program import Program
from shires.turns import run_hart

# Not a power of two, so that the tops of the stacks do not collide in the host's caches.
HOST_STACK_BYTES = (256 << 10) + 4096 + 576


@dataclass(frozen=True)
class Entry:
    """What the firmware hands a kernel."""

    pc: int
    arguments: int
    environment: int
    shire_mask: int
    stack_top: int
    stack_bytes: int


class HartReport(NamedTuple):
    hart: int
    pc: int
    retired: int
    waits_for: Wait
    subject: int
    cause: Cause
    culprit: int


class Shire:
    """Harts and their caches. It has no clock, no socket and no unseeded choice."""

    def __init__(self, config: Config, index: int) -> None:
        sets = config.l2_bytes // (WAYS * LINE)
        tags_start = size_of(ShireState) + config.l2_bytes
        self._hot = reserve(tags_start + sets * size_of(L2Set), huge_pages=True)
        self._frames = reserve(FRAMES * size_of(Frame))
        self._stacks = reserve(HARTS * HOST_STACK_BYTES)
        self._program: Program | None = None

        self.state = state = ShireState(pointer_to(self._hot))
        self.link, self._memory, self._launch = state.link, state.memory, state.launch
        self.link.node, self.link.step = index, entry_of(step).pointer
        state.hart_entry = entry_of(run_hart).pointer
        for number in range(HARTS):
            top = pointer_to(self._stacks) + (number + 1) * HOST_STACK_BYTES
            state.harts[number].stack_top = top
        memory, geometry = self._memory, self._memory.geometry
        geometry.dram_bytes, geometry.scp_bytes = config.dram_bytes, config.l2scp_bytes
        geometry.shires = config.shires
        memory.l2_data, memory.l2_set_mask = state.pointer + size_of(ShireState), sets - 1
        memory.l2_sets = Array(state.pointer + tags_start)
        memory.frames = Array(pointer_to(self._frames))
        open_memory(memory, self.link, host_pool().state)

    def __del__(self) -> None:
        self.take_changes()
        close_memory(self._memory)
        close_link(self.link)

    def begin(
        self, program: Program, entry: Entry, schedule: Schedule, zeros: int, table: int
    ) -> None:
        """The first step does the rest, on whichever core takes it."""
        self.take_changes()
        self._program, self.state.code, self.state.is_fresh = program, program.code, True
        launch, memory = self._launch, self._memory
        launch.entry, launch.first_cycle = entry.pc, schedule.first_cycle
        launch.arguments, launch.environment = entry.arguments, entry.environment
        launch.stack_top, launch.stack_bytes = entry.stack_top, entry.stack_bytes
        launch.zeros, launch.table = zeros, Words(table)
        memory.launched, memory.is_seeded = entry.shire_mask, schedule.seed is not None
        schedule.seed_dice(memory.dice, self.link.node)

    def report(self) -> list[HartReport]:
        """The harts that have failed, or have not ended."""
        if self._program:
            self._program.raise_failure()
        if self.state.is_fresh:
            return []
        harts = [self.state.harts[index] for index in range(HARTS)]
        return [
            HartReport(
                hart.id,
                port.pc,
                port.clock // TICKS,
                Wait(port.waits_for),
                port.subject,
                Cause(port.cause),
                port.culprit,
            )
            for hart in harts
            if (port := hart.port).cause or port.waits_for != Wait.ENDED
        ]

    def dice_count(self) -> DiceCount:
        return DiceCount.of(self._memory.dice)

    def take_changes(self) -> Extents:
        return take_changes(self._memory.home)
