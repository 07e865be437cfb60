"""Buffers and kernels, and where they go in device memory."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from etdist.api.allocator import Allocator
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.firmware.layout import HOST_MEMORY, Layout
from etdist.host.values import MOST_WORD, whole_number
from etdist.jobs.job import Job, LoadedElf
from memsys.addresses import LINE, PAGE, place_of
from memsys.storage.store import Bytes, Store

if TYPE_CHECKING:
    from etdist.driver.dispatcher import Dispatcher


@dataclass(frozen=True, eq=False)
class Block:
    address: int
    nbytes: int
    _loader: Loader = field(repr=False)

    def free(self) -> None:
        self._loader.free(self)

    def is_known_to(self, job: Job) -> bool:
        return job.kernel.start == self.address or (self.address, self.nbytes) in job.buffers

    def overlaps(self, address: int, nbytes: int) -> bool:
        return (
            self.address - LINE < address + nbytes and address - LINE < self.address + self.nbytes
        )


class Buffer(Block):
    """Device memory. Pass its `address` to a kernel."""


@dataclass(frozen=True, eq=False)
class Kernel(Block):
    """A loaded ELF. Its variables keep their values from one launch to the next."""

    loaded: LoadedElf = field(repr=False)


def number_of(buffer: Buffer | int, job: Job) -> int:
    """Where a buffer, or a buffer's number, is in the job's list."""
    if isinstance(buffer, Buffer):
        if (buffer.address, buffer.nbytes) not in job.buffers:
            raise InputError(f"the launch had no such buffer at {buffer.address:#x}")
        return job.buffers.index((buffer.address, buffer.nbytes))
    if not job.buffers:
        raise InputError("the launch had no buffers")
    return whole_number("a buffer's number", buffer, 0, len(job.buffers) - 1)


class Loader:
    """Only the dispatcher's commands may use it, but for `free`."""

    def __init__(self, store: Store, layout: Layout, dispatcher: Dispatcher) -> None:
        self._store, self._layout, self._dispatcher = store, layout, dispatcher
        self._allocator = Allocator(HOST_MEMORY, layout.host_memory_end)
        self.buffers: dict[Buffer, None] = {}
        self.blank_buffers: set[Buffer] = set()  # allocated since the last launch, and not written
        self._kernels: dict[Kernel, None] = {}
        # Kernels that cannot move take turns at their link address. These wait, with their bytes.
        self._parked: dict[Kernel, Bytes] = {}
        self._freed: list[Block] = []  # their memory waits for the launches that may use it
        self.is_open = True

    def allocate(self, nbytes: int) -> Buffer:
        self._reclaim()
        alignment = PAGE if isinstance(nbytes, int) and nbytes >= PAGE else LINE
        address, _ = self._allocate_with_gap(nbytes, alignment)
        buffer = Buffer(address, int(nbytes), self)
        self.buffers[buffer] = None
        self._store.clear(place_of(address), buffer.nbytes + -buffer.nbytes % LINE)
        return buffer

    def load(self, elf: Elf) -> Kernel:
        self._reclaim()
        start = elf.start
        is_placed = self._allocator.reserve(start, elf.size)
        if not is_placed and elf.relocatable:
            skew = start % PAGE
            block, gap = self._allocate_with_gap(skew + elf.size, PAGE)
            self._allocator.free(block)
            start = block + skew
            is_placed = self._allocator.reserve(start, elf.size + gap)
        kernel = Kernel(start, elf.size, self, LoadedElf(elf, start))
        image = np.frombuffer(elf.image(start), np.uint8)
        if is_placed:
            self._place(kernel, image)
        else:
            self._parked[kernel] = image
            if not self._dispatcher.running:  # else it waits for its first launch
                self.make_resident(kernel)
        return kernel

    def rivals(self, kernel: Kernel) -> list[Kernel]:
        """The kernels that must make way before this one can run."""
        if kernel not in self._parked:
            return []
        placed = [*self._kernels, *(each for each in self._freed if isinstance(each, Kernel))]
        return [each for each in placed if each.overlaps(kernel.address, kernel.nbytes)]

    def make_resident(self, kernel: Kernel) -> None:
        self._reclaim()
        if kernel not in self._parked:
            return
        for other in self.rivals(kernel):
            self._parked[other] = self._store.read(place_of(other.address), other.nbytes)
            del self._kernels[other]
            self._release(other)
        if not self._allocator.reserve(kernel.address, kernel.nbytes):
            raise InputError(
                f"{kernel.loaded.elf.name} must lie at {kernel.address:#x}, which is not free "
                f"device memory; link it at {HOST_MEMORY:#x}, or with --emit-relocs"
            )
        self._place(kernel, self._parked.pop(kernel))

    def part_of(self, buffer: Buffer, offset: int, nbytes: int | None) -> tuple[int, int]:
        """The address and size of some of a buffer's bytes; by default, of the rest."""
        self.require(buffer, Buffer)
        offset = whole_number("offset", offset, 0, buffer.nbytes)
        rest = buffer.nbytes - offset
        nbytes = rest if nbytes is None else whole_number("nbytes", nbytes, 0, MOST_WORD)
        if nbytes > rest:
            raise InputError(
                f"{nbytes:,} bytes at offset {offset:,} do not fit a buffer of {buffer.nbytes:,}"
            )
        return buffer.address + offset, nbytes

    def require_open(self) -> None:
        if not self.is_open:
            raise InputError("this Device is closed")

    def require(self, block: object, kind: type[Block]) -> None:
        what = kind.__name__.lower()
        if not isinstance(block, kind):
            raise InputError(f"expected a {what}, not {type(block).__name__}")
        if block._loader is not self:
            raise InputError(f"this {what} belongs to another Device")
        if block not in self.buffers and block not in self._kernels and block not in self._parked:
            raise InputError(f"the {what} at {block.address:#x} has been freed")

    def free(self, block: Block) -> None:
        self._dispatcher.call(lambda: self._free(block) if self.is_open else None)

    def _allocate_with_gap(self, nbytes: int, alignment: int) -> tuple[int, int]:
        """The address, and the gap. The last of the memory is worth more than a wide one."""
        place = partial(self._allocator.allocate, nbytes, alignment, self._layout.first_buffer)
        gap = self._layout.gap_after(len(self.buffers) + len(self._kernels))
        try:
            return place(gap), gap
        except InputError:
            return place(LINE), LINE

    def _free(self, block: Block) -> None:
        self.require(block, type(block))
        if isinstance(block, Buffer):
            del self.buffers[block]
            self.blank_buffers.discard(block)
        elif isinstance(block, Kernel):
            if self._parked.pop(block, None) is not None:
                return
            del self._kernels[block]
        self._freed.append(block)
        self._reclaim()

    def _reclaim(self) -> None:
        for block in list(self._freed):
            if not any(map(block.is_known_to, self._dispatcher.running)):
                self._freed.remove(block)
                self._release(block)

    def _place(self, kernel: Kernel, image: Bytes) -> None:
        self._kernels[kernel] = None
        self._store.write(place_of(kernel.address), image)

    def _release(self, block: Block) -> None:
        self._allocator.free(block.address)
        self._store.clear(place_of(block.address), block.nbytes)
