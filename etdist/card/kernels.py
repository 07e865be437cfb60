"""Finds the kernel at a launch's entry. A card sees only bytes that the host has copied."""

from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from etdist.card.symbols import KernelFiles
from etdist.driver.memory import DeviceMemory
from etdist.elf.instructions import sure_instructions
from etdist.jobs.job import LoadedElf
from memsys.addresses import place_of

T = TypeVar("T")
MOST_KERNELS, MOST_WRITES = 256, 1 << 14
REACH = 1 << 20  # how far from its entry a kernel with no file may have code


class _Known(NamedTuple):
    kernel: LoadedElf
    start: int  # of its instructions
    end: int
    content: NDArray[np.uint8]
    is_instruction: NDArray[np.bool_]


class Kernels:
    def __init__(self, memory: DeviceMemory, dram: range, files: KernelFiles) -> None:
        self._memory, self.dram, self._files = memory, dram, files
        self._known: dict[int, _Known] = {}  # by entry
        self._writes: dict[int, int] = {}  # the end of each, by its start, oldest first

    def note_write(self, start: int, nbytes: int) -> None:
        end = start + nbytes
        self._writes.pop(start, None)
        _add(self._writes, start, end, MOST_WRITES)
        for entry in [e for e, each in self._known.items() if each[1] < end and start < each[2]]:
            del self._known[entry]

    def at(self, entry: int) -> LoadedElf:
        """A kernel is recognised once, and again if the host or another kernel changes it."""
        known = self._known.get(entry)
        if known:
            now = self._read(known.start, known.end - known.start)
            if now.tobytes() == known.content.data:
                return known.kernel
            if not (now != known.content)[known.is_instruction].any():
                return known.kernel
        kernel = self._from_file(entry) or self._from_memory(entry)
        start, end = kernel.code[0][0], kernel.code[-1][0] + len(kernel.code[-1][1])
        is_instruction = np.zeros(end - start, np.bool_)
        for address, nbytes in kernel.instructions:
            is_instruction[max(address - start, 0) :][:nbytes] = True
        known = _Known(kernel, start, end, self._read(start, end - start), is_instruction)
        _add(self._known, entry, known, MOST_KERNELS)
        return kernel

    def _from_file(self, entry: int) -> LoadedElf | None:
        for elfs in self._files.in_turn():
            kernels = [LoadedElf(elf, entry - elf.entry + elf.start) for elf in elfs]
            if matches := [each for each in kernels if self._has_code_of(each)]:
                return min(matches, key=self._unlikeness)
        return None

    def _has_code_of(self, kernel: LoadedElf) -> bool:
        if not self.dram.start <= kernel.start <= self.dram.stop - kernel.elf.size:
            return False
        return all(self._read(at, len(code)).tobytes() == code for at, code in kernel.code)

    def _unlikeness(self, kernel: LoadedElf) -> tuple[int, int]:
        """Builds with the same code may differ in their data, or in their debug information."""
        nbytes = min(kernel.elf.size, REACH)
        image = np.frombuffer(kernel.elf.image(kernel.start), np.uint8, nbytes)
        unlike = np.count_nonzero(self._read(kernel.start, nbytes) != image)
        return int(unlike), -len(kernel.elf.data)

    def _from_memory(self, entry: int) -> LoadedElf:
        """Its code is the copy that brought its entry, and all that the entry is seen to reach."""
        low, high = max(entry - REACH, self.dram.start), min(entry + REACH, self.dram.stop)
        window = self._read(low, high - low).tobytes()
        edges = [entry, entry + 4]
        for address, nbytes in sure_instructions([(low, window)], entry, []):
            edges += address, address + nbytes
        writes = reversed(self._writes.items())
        edges += next((write for write in writes if write[0] <= entry < write[1]), ())
        start, end = max(min(edges), low) & -2, min(max(edges), high)
        return self._memory.code_at(start, end - start, entry)

    def _read(self, address: int, nbytes: int) -> NDArray[np.uint8]:
        return self._memory.store.read(place_of(address), nbytes)


def _add(table: dict[int, T], key: int, value: T, most: int) -> None:
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]
