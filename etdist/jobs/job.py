"""Everything but memory that decides what a launch does."""

from dataclasses import dataclass, field
from typing import Protocol, runtime_checkable

from etdist.elf import Elf
from etdist.errors import InputError
from etdist.host.values import whole_number
from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE
from memsys.timing.chip import ChipStart
from noc.config import Config
from noc.noc import Schedule
from shires.shire import KernelEntry, Watch

Span = tuple[int, int]  # an address and a size


@runtime_checkable
class Region(Protocol):
    """A part of device memory, such as a Buffer."""

    @property
    def address(self) -> int: ...

    @property
    def nbytes(self) -> int: ...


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


@dataclass(frozen=True, eq=False)
class Job:
    config: Config
    kernel: LoadedElf
    entry: KernelEntry
    schedule: Schedule  # without a log
    max_instructions: int | None = None
    buffers: dict[Span, str] = field(default_factory=dict)  # oldest first, with their names
    new_buffers: frozenset[Span] = frozenset()  # those allocated blank since the last launch
    l3: bytes | None = b""  # what a timed L3 starts with; None for what the last job left there
    watch: Watch | None = None
    is_counted: bool = False  # for statistics

    @property
    def shires(self) -> list[int]:
        return [n for n in range(self.config.shires) if self.entry.shire_mask >> n & 1]

    @property
    def timed_start(self) -> ChipStart | None:
        """The L3 starts with what the host and earlier launches have written, as far as it fits."""
        if not self.schedule.is_timed:
            return None
        entry, blank = self.entry, self.new_buffers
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

    def span_of(self, buffer: Region | int) -> Span:
        """Of one of its buffers. A number counts them, from 0."""
        if isinstance(buffer, Region):
            if (buffer.address, buffer.nbytes) not in self.buffers:
                raise InputError(f"the launch had no such buffer at {buffer.address:#x}")
            return buffer.address, buffer.nbytes
        if not self.buffers:
            raise InputError("the launch had no buffers")
        return list(self.buffers)[
            whole_number("a buffer's number", buffer, 0, len(self.buffers) - 1)
        ]

    def number_of(self, buffer: Region | int) -> int:
        return list(self.buffers).index(self.span_of(buffer))
