"""Everything but memory that decides what a launch does."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Protocol, runtime_checkable

import numpy as np

from etdist.elf import Elf
from etdist.elf.frames import Frame, Stack
from etdist.errors import InputError
from etdist.host.values import bits_of, whole_number
from etdist.jobs.l3 import FoundL3, runs_at, runs_of, unpack_l3
from etdist.jobs.labels import Label, PointerArgument, pointers_in
from memsys.addresses import LINE
from memsys.ports import PC_MASK
from memsys.state import HARTS_PER_SHIRE
from memsys.timing.l3 import Change
from noc.config import Config
from noc.noc import Schedule
from shires.shire import KernelEntry, Watch

Span = tuple[int, int]  # an address and a size


@runtime_checkable
class MemoryRegion(Protocol):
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

    @cached_property
    def code(self) -> tuple[tuple[int, bytes], ...]:
        return tuple((address + self.shift, data) for address, data in self.elf.code)

    @cached_property
    def instructions(self) -> tuple[tuple[int, int], ...]:
        return tuple((address + self.shift, size) for address, size in self.elf.instructions)

    def locate(self, pc: int) -> str:
        return self.stack_at(pc).location

    def holds(self, site: int) -> bool:
        return 0 <= (site & PC_MASK) - self.start < self.elf.size

    def stack_at(self, site: int, callers: Sequence[int] = ()) -> Stack:
        """A pc will do for the site. `callers` are return addresses, the innermost first."""
        if not self.holds(site):
            innermost: Sequence[Frame] = [Frame("", offset=site % (1 << 64))]
        else:
            innermost = self.elf.frames_at((site & PC_MASK) - self.shift)
        return Stack.of(chain(innermost, *map(self._frames_of_call, filter(self.holds, callers))))

    def _frames_of_call(self, return_address: int) -> Sequence[Frame]:
        frames = self.elf.frames_at(return_address - 1 - self.shift)
        return frames if frames[0].line else [frames[0]._replace(offset=frames[0].offset + 1)]


@dataclass(frozen=True, eq=False)
class Job:
    config: Config
    kernel: LoadedElf
    entry: KernelEntry
    schedule: Schedule  # without a log
    max_instructions: int | None = None
    buffers: dict[Span, Label] = field(default_factory=dict)  # oldest first
    new_buffers: frozenset[Span] = frozenset()  # those allocated blank since the last launch
    l3: bytes | None = b""  # if it is timed, the L3 that it finds, packed
    arguments: bytes = b""  # their start, which gives names to what they point to
    # The places at which being unwritten flips. An old record has none, and so gets no rubbish.
    blanks: bytes | None = None
    watch: Watch | None = None
    is_counted: bool = False  # for statistics

    def __post_init__(self) -> None:
        if self.schedule.l3 != self.l3:
            vars(self)["schedule"] = replace(self.schedule, l3=self.l3)

    @property
    def shires(self) -> list[int]:
        return bits_of(self.entry.shire_mask)

    @property
    def found_l3(self) -> FoundL3:
        """What `l3` says, and then what the firmware touches: stacks, code and arguments."""
        if self.l3:
            tags, runs = unpack_l3(self.l3, self.config)
        else:  # an old record, whose buffers are taken to have just been uploaded
            uploads = (span for span in self.buffers if span not in self.new_buffers)
            tags, runs = b"", runs_of(uploads, Change.ENTER_DIRTY)
        entry = self.entry
        harts = np.add.outer(np.array(self.shires) * HARTS_PER_SHIRE, range(HARTS_PER_SHIRE))
        tops = runs_at(entry.stack_top - entry.stack_bytes * harts.ravel() - 4 * LINE, 4 * LINE)
        touched = runs_of([(self.kernel.start, self.kernel.elf.size), (entry.arguments, 8 * LINE)])
        return FoundL3(tags, np.concatenate([runs, tops, touched]))

    @cached_property
    def pointers(self) -> list[PointerArgument]:
        return list(pointers_in(self.arguments, self.kernel.elf))

    def label_of(self, span: Span) -> Label:
        """What the program left out comes from the argument that points to the buffer."""
        label = self.buffers[span]
        if not (pointer := next((each for each in self.pointers if each.address == span[0]), None)):
            return label
        if label.is_plain:
            label = Label(label.name, pointer.dtype)
        return label._replace(name=label.name or pointer.name)

    def span_of(self, buffer: MemoryRegion | int) -> Span:
        """Find one of its buffers. A number counts them, from 0."""
        if isinstance(buffer, MemoryRegion):
            if (buffer.address, buffer.nbytes) not in self.buffers:
                raise InputError(f"the launch had no such buffer at {buffer.address:#x}")
            return buffer.address, buffer.nbytes
        if not self.buffers:
            raise InputError("the launch had no buffers")
        return list(self.buffers)[
            whole_number("a buffer's number", buffer, 0, len(self.buffers) - 1)
        ]

    def number_of(self, buffer: MemoryRegion | int) -> int:
        return list(self.buffers).index(self.span_of(buffer))
