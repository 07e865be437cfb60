"""Everything that decides what a launch does."""

from dataclasses import dataclass

from etdist.elf import Elf
from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE
from memsys.storage.store import Extents, Store
from memsys.timing.chip import ChipStart
from noc.config import Config
from noc.noc import Schedule
from shires.shire import KernelEntry, Watch


@dataclass(frozen=True)
class LoadedElf:
    elf: Elf
    start: int

    @property
    def shift(self) -> int:
        return self.start - self.elf.start

    @property
    def code(self) -> tuple[tuple[int, bytes], ...]:
        return tuple((address + self.shift, data) for address, data in self.elf.code)

    @property
    def instructions(self) -> tuple[tuple[int, int], ...]:
        return tuple((address + self.shift, size) for address, size in self.elf.instructions)

    def locate(self, pc: int) -> str:
        is_inside = self.start <= pc < self.start + self.elf.size
        return self.elf.locate(pc - self.shift) if is_inside else f"{pc:#x}"


@dataclass(frozen=True)
class Leg:
    """A stretch of the chip's work, between two pauses for the host."""

    writes: Extents  # what the host changed before it
    starts: tuple["Job", ...]  # without memory or legs
    log: bytes | None


@dataclass(frozen=True)
class Job:
    config: Config
    kernel: LoadedElf
    entry: KernelEntry
    memory: Extents  # as the launch finds it
    schedule: Schedule
    max_instructions: int | None = None
    is_exact_replay: bool = False  # the memory is what the schedule was recorded on
    buffers: tuple[tuple[int, int], ...] = ()  # address and size, oldest first
    new_buffers: tuple[tuple[int, int], ...] = ()  # those allocated blank since the last launch
    watch: Watch | None = None
    is_counted: bool = False  # for statistics
    # If the launch shared the chip: all legs since it was idle, with `memory` as it was then.
    legs: tuple[Leg, ...] = ()
    number: int = 0  # among the launches that those legs start

    @property
    def shires(self) -> list[int]:
        return [n for n in range(self.config.shires) if self.entry.shire_mask >> n & 1]

    @property
    def timed_start(self) -> ChipStart | None:
        """The L3 starts with what the host and earlier launches have written, as far as it fits."""
        if not self.schedule.is_timed:
            return None
        entry, blank = self.entry, set(self.new_buffers)
        harts = (
            shire * HARTS_PER_SHIRE + index
            for shire in self.shires
            for index in range(HARTS_PER_SHIRE)
        )
        in_l3 = [
            *(buffer for buffer in self.buffers if buffer not in blank),
            *((entry.stack_top - entry.stack_bytes * hart - 4 * LINE, 4 * LINE) for hart in harts),
            (self.kernel.start, self.kernel.elf.size),
            (entry.arguments, 8 * LINE),
        ]
        return ChipStart(entry.shire_mask, in_l3)

    def new_store(self) -> Store:
        """Memory as the launch finds it. Nothing is copied until it is written."""
        store = Store(self.config.dram_bytes)
        store.adopt(self.memory)
        return store
