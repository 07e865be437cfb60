"""Runs programs, which give each hart a list of operations, through interpreter.S."""

import io
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
from elftools.elf.elffile import ELFFile

from etdist.toolchain import compile_kernel
from memsys.addresses import place_of

LINE, PAGE, HARTS = 64, 4096, 64
L2, L3 = 1, 2
DRAM_BYTES = 32 * PAGE
OPERATION = struct.Struct("<QiI16x")
GIVE_RESULTS = {"load", "loadl", "loadg", "loaded", "amoaddl", "amoaddg", "amoswapg", "amoorg"}


class Op(NamedTuple):
    name: str
    address: int = 0
    value: int = 0

    def __repr__(self):
        return f"{self.name} {self.address:#x}, {self.value}" if self.address else self.name


def scratchpad(shire):
    return 0x8000_0000 | shire << 23


def signal(hart, counter=0):
    register = 0x1_0034_00C0 | hart // HARTS << 22 | hart % 2 << 4 | counter << 3
    return Op("signal", register, (1 << hart % HARTS // 2 ^ 1 << 31) - (1 << 31))


class Outcome(NamedTuple):
    results: tuple  # of each hart, in the order of its operations
    memory: tuple  # the words of each line that was asked for


class Interpreter:
    def __init__(self, device):
        elf = compile_kernel([Path(__file__).with_suffix(".S")])
        symbols = ELFFile(io.BytesIO(elf)).get_section_by_name(".symtab").iter_symbols()
        labels = {each.name: each["st_value"] for each in symbols if each.name.startswith("op_")}
        self._codes = {name[3:]: address - labels["op_end"] for name, address in labels.items()}
        self.device, self._kernel = device, device.load(elf)
        self.dram = device.alloc(DRAM_BYTES).address

    def run(self, program, lines, seeds, **options):
        """For each seed, the outcome from lines of zeros, and the run."""
        store = self.device._loader.memory.store  # the only way from the host to an L2SCP
        shires = sum({1 << hart // HARTS for hart in program})
        start = self.device.alloc(self._size(program))
        image, results = self._image(program, start.address)
        for seed in seeds:
            store.write(place_of(start.address), image)
            for line in lines:
                store.write(place_of(line), np.zeros(LINE, np.uint8))
            args = struct.pack("<Q", start.address)
            run = self.device.launch(self._kernel, args, shires, seed, timeout=60, **options)
            words = self.device.download(start, np.int32)
            memory = [store.read(place_of(line), LINE).view(np.int32) for line in lines]
            yield Outcome(_tuples(words[each] for each in results), _tuples(memory)), run
        start.free()

    def _size(self, program):
        directory = self.device.config.shires * HARTS * OPERATION.size
        return directory + sum(2 * _list_bytes(ops) for ops in program.values())

    def _image(self, program, address):
        """A first operation for every hart; then each one's list, a spare line and its results."""
        image, results = bytearray(self._size(program)), []
        offset = self._size({})
        for hart, ops in program.items():
            size = _list_bytes(ops)
            self._put(image, hart * OPERATION.size, [Op("begin", address + offset, size)])
            self._put(image, offset, ops)
            first = (offset + size) // 4
            results.append(slice(first, first + sum(op.name in GIVE_RESULTS for op in ops)))
            offset += 2 * size
        return np.frombuffer(image, np.uint8), results

    def _put(self, image, offset, ops):
        for n, op in enumerate(ops):
            fields = op.address, op.value, self._codes[op.name]
            OPERATION.pack_into(image, offset + n * OPERATION.size, *fields)


def _list_bytes(ops):
    return (len(ops) // 2 + 2) * LINE


def _tuples(arrays):
    return tuple(tuple(each.tolist()) for each in arrays)
