"""Decides where buffers and kernels go in device memory, and checks each use of them."""

import math
from functools import partial
from typing import Any

import numpy as np

from etdist.api.allocator import Allocator
from etdist.api.buffers import Buffer, Kernel, MemoryBlock
from etdist.driver.dispatcher import Dispatcher
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.firmware.layout import HOST_MEMORY
from etdist.host.values import MOST_WORD, as_dtype, whole_number
from etdist.jobs.job import Job, LoadedElf
from etdist.jobs.labels import Label
from memsys.addresses import LINE, PAGE, place_of
from memsys.storage.pool import host_pool
from memsys.storage.store import Bytes


class Loader:
    """`free` and `download` each run a command. The other methods are for use inside one."""

    def __init__(self, dispatcher: Dispatcher) -> None:
        self.dispatcher, self.memory = dispatcher, dispatcher.memory
        self._store, self._layout = self.memory.store, self.memory.layout
        self._allocator = Allocator(HOST_MEMORY, self._layout.host_memory_end)
        self._buffers: set[Buffer] = set()
        self._kernels: dict[Kernel, None] = {}
        # Kernels that cannot move take turns at their link address. These wait, with their bytes.
        self._parked: dict[Kernel, Bytes] = {}
        self._freed: list[MemoryBlock] = []  # their memory waits for the launches that may use it
        self.is_open = True

    def free(self, block: MemoryBlock) -> None:
        self.dispatcher.call(lambda: self.release(block) if self.is_open else None)

    def download(self, buffer: Buffer) -> Bytes:
        return self.dispatcher.call(lambda: self.read(buffer))

    def allocate(
        self, shape: tuple[int, ...], dtype: np.dtype[Any] | None = None, name: str = ""
    ) -> Buffer:
        """A buffer of zeros."""
        self._reclaim()
        nbytes = math.prod(shape) * (dtype.itemsize if dtype is not None else 1)
        address, _ = self._allocate_with_gap(nbytes, PAGE if nbytes >= PAGE else LINE)
        buffer = Buffer(address, nbytes, self, dtype, shape, name)
        self._buffers.add(buffer)
        self.memory.buffers[buffer.span] = Label(name, dtype, shape)
        self.memory.blank_buffers.add(buffer.span)
        self.memory.note_blank([buffer.span])
        self._store.clear(place_of(address), nbytes + -nbytes % LINE)
        return buffer

    def upload(self, data: Bytes, like: Any = None, name: str = "") -> Buffer:
        """The buffer takes the shape and dtype of `like`, if that is an array or a NumPy scalar."""
        if isinstance(like, np.ndarray | np.generic):
            buffer = self.allocate(like.shape, as_dtype(like.dtype), name)
        else:
            buffer = self.allocate(data.shape, name=name)
        try:
            self.write(buffer, data)
        except MemoryError:
            self.release(buffer)
            host_pool().trim()
            raise
        return buffer

    def write(self, buffer: Buffer, data: Bytes, offset: int = 0) -> None:
        self.memory.write(self._part_of(buffer, offset, data.size)[0], data)
        self.memory.blank_buffers.discard(buffer.span)

    def read(self, buffer: Buffer, offset: int = 0, nbytes: int | None = None) -> Bytes:
        """Some of a buffer's bytes; by default, the rest."""
        return self.memory.read(*self._part_of(buffer, offset, nbytes))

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
            self.memory.note_blank((at + start - elf.start, size) for at, size in elf.unloaded)
        else:
            self._parked[kernel] = image
            if not self.dispatcher.running:  # else it waits for its first launch
                self.make_resident(kernel)
        return kernel

    def address_clash(self, kernel: Kernel, running: Job) -> str | None:
        """Why the kernel cannot be made resident while that job runs, if it cannot."""
        is_rival = any(each.loaded is running.kernel for each in self._rivals(kernel))
        return "both kernels need one address; link them with --emit-relocs" if is_rival else None

    def make_resident(self, kernel: Kernel) -> None:
        self._reclaim()
        if kernel not in self._parked:
            return
        for other in self._rivals(kernel):
            self._parked[other] = self._store.read(place_of(other.address), other.nbytes)
            del self._kernels[other]
            self._give_back(other)
        if not self._allocator.reserve(kernel.address, kernel.nbytes):
            raise InputError(
                f"{kernel.loaded.elf.name} must lie at {kernel.address:#x}, which is not free "
                f"device memory; link it at {HOST_MEMORY:#x}, or with --emit-relocs"
            )
        self._place(kernel, self._parked.pop(kernel))

    def require_open(self) -> None:
        if not self.is_open:
            raise InputError("this Device is closed")

    def require_own(self, block: MemoryBlock) -> None:
        if block.owner is not self:
            raise InputError(f"this {type(block).__name__.lower()} belongs to another Device")

    def require(self, block: object, kind: type[MemoryBlock]) -> None:
        self.require_open()
        what = kind.__name__.lower()
        if not isinstance(block, kind):
            raise InputError(f"expected a {what}, not {type(block).__name__}")
        self.require_own(block)
        if block not in self._buffers and block not in self._kernels and block not in self._parked:
            name = f" {block.name!r}" if isinstance(block, Buffer) and block.name else ""
            raise InputError(f"the {what}{name} at {block.address:#x} has been freed")

    def release(self, block: MemoryBlock) -> None:
        self.require(block, type(block))
        if isinstance(block, Buffer):
            self._buffers.remove(block)
            del self.memory.buffers[block.span]
            self.memory.blank_buffers.discard(block.span)
        elif isinstance(block, Kernel):
            if self._parked.pop(block, None) is not None:
                return
            del self._kernels[block]
        self._freed.append(block)
        self._reclaim()

    def _part_of(self, buffer: Buffer, offset: int, nbytes: int | None) -> tuple[int, int]:
        self.require(buffer, Buffer)
        offset = whole_number("offset", offset, 0, buffer.nbytes)
        rest = buffer.nbytes - offset
        nbytes = rest if nbytes is None else whole_number("nbytes", nbytes, 0, MOST_WORD)
        if nbytes > rest:
            raise InputError(
                f"{nbytes:,} bytes at offset {offset:,} do not fit a buffer of {buffer.nbytes:,}"
            )
        return buffer.address + offset, nbytes

    def _rivals(self, kernel: Kernel) -> list[Kernel]:
        """The kernels that must make way before this one can run."""
        if kernel not in self._parked:
            return []
        placed = [*self._kernels, *(each for each in self._freed if isinstance(each, Kernel))]
        start, end = kernel.address - LINE, kernel.address + kernel.nbytes + LINE
        return [each for each in placed if start - each.nbytes < each.address < end]

    def _allocate_with_gap(self, nbytes: int, alignment: int) -> tuple[int, int]:
        """The address, and the gap after it. If memory is short, the gap is a single line."""
        place = partial(self._allocator.allocate, nbytes, alignment, self._layout.first_buffer)
        gap = self._layout.gap_after(len(self._buffers) + len(self._kernels))
        try:
            return place(gap), gap
        except InputError:
            return place(LINE), LINE

    def _reclaim(self) -> None:
        self.require_open()
        jobs = [launch.job for launch in self.dispatcher.running]
        for block in list(self._freed):
            if not any(
                job.kernel.start == block.address or block.span in job.buffers for job in jobs
            ):
                self._freed.remove(block)
                self._give_back(block)

    def _place(self, kernel: Kernel, image: Bytes) -> None:
        self._kernels[kernel] = None
        self.memory.write(kernel.address, image)

    def _give_back(self, block: MemoryBlock) -> None:
        self._allocator.free(block.address)
        self.memory.note_written(block.span)
        self._store.clear(place_of(block.address), block.nbytes)
