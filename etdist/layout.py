"""The firmware's part of memory: what it puts there before a launch, and reads back after."""

import struct
from typing import Any

import numpy as np

from configs import Config
from etdist import trace
from memsys.addresses import DRAM_BASE, EXTENT, place_of
from memsys.state import HARTS
from memsys.store import Store
from noc.messages import MAX_SHIRES

ENVIRONMENT = 0x9000_7740
ABI_VERSION = (0, 1, 0, 0)
STACK_TOP = 0x80_0580_0000
STACK_BYTES = 4160
ALL_STACKS = MAX_SHIRES * HARTS * STACK_BYTES
HOST_MEMORY = 0x80_0580_1000  # also where kernels usually link
ARGUMENT_BYTES = 4096
TRACE_BYTES = 16 << 10  # for each hart


class Layout:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._all_traces = config.shires * HARTS * TRACE_BYTES
        self.traces = DRAM_BASE + config.dram_bytes - self._all_traces
        self.arguments = self.traces - EXTENT
        self.host_memory_end = self.arguments - EXTENT
        # Buffers leave room for kernels below them.
        self.first_buffer = min(0x80_1000_0000, HOST_MEMORY + config.dram_bytes // 32)

    def prepare(self, store: Store, arguments: bytes, shire_mask: int) -> None:
        """What the last launch left on the stacks goes too, or it could change this one's order."""
        environment = struct.pack("<4HQI", *ABI_VERSION, shire_mask, self._config.mhz)
        store.clear(place_of(STACK_TOP - ALL_STACKS), ALL_STACKS)
        store.clear(place_of(self.arguments), EXTENT + self._all_traces)
        store.write(place_of(self.arguments), np.frombuffer(arguments, np.uint8))
        store.write(place_of(ENVIRONMENT), np.frombuffer(environment, np.uint8))
        blocks = trace.control_blocks(self.traces, TRACE_BYTES, shire_mask)
        store.write(place_of(trace.CONTROL_BLOCKS), blocks)
        store.write(place_of(self.traces), trace.buffer_header(TRACE_BYTES, shire_mask))

    def prints(self, store: Store, shire_mask: int) -> list[tuple[int, str]]:
        return trace.read_prints(*self._trace_buffer(store, shire_mask))

    def entries(self, store: Store, shire_mask: int) -> dict[int, list[trace.Entry]]:
        return trace.read_entries(*self._trace_buffer(store, shire_mask))

    def _trace_buffer(self, store: Store, shire_mask: int) -> tuple[Any, ...]:
        blocks = store.read(place_of(trace.CONTROL_BLOCKS), MAX_SHIRES * HARTS * 64)
        return (
            blocks,
            self.traces,
            TRACE_BYTES,
            shire_mask,
            lambda address, nbytes: store.read(place_of(address), nbytes),
        )
