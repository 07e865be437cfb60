"""The firmware's part of memory: what it puts there before a launch, and reads back after."""

import functools
import re
import struct
from dataclasses import replace

import numpy as np

from etdist.errors import InputError
from etdist.firmware import trace
from memsys.addresses import DRAM_BASE, EXTENT, LINE, PAGE, USER_DRAM, place_of
from memsys.state import HARTS_PER_SHIRE
from memsys.storage.store import Store
from noc.config import Config
from noc.messages import MAX_SHIRES
from shires.firmware import STACK_TOP
from shires.shire import KernelEntry

ENVIRONMENT = 0x9000_7740
ABI_VERSION = (0, 1, 0, 0)
STACK_BYTES = 4160
HOST_MEMORY = 0x80_0580_1000  # also where kernels usually link
ARGUMENTS = USER_DRAM + EXTENT
ARGUMENT_BYTES = 671_744  # the size of the buffer that the vendor's runtime keeps for a launch
WIDEST_GAP = 1 << 20  # after a buffer
TRACE_BYTES = 16 << 10  # for each hart
LEAST_STACK_BYTES = 4096
LEAST_TRACE_BYTES = 384  # with less, the firmware turns tracing off and says nothing


class Layout:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._all_traces = config.shires * HARTS_PER_SHIRE * TRACE_BYTES
        self.traces = DRAM_BASE + config.dram_bytes - self._all_traces
        self.host_memory_end = self.traces - 2 * EXTENT
        self.host_memory = range(HOST_MEMORY, self.host_memory_end)
        # Buffers leave room for kernels below them.
        self.first_buffer = min(0x80_1000_0000, HOST_MEMORY + config.dram_bytes // 32)

    def gap_after(self, buffer_count: int) -> int:
        """A gap keeps an overrun out of the next buffer. It narrows as buffers grow many.

        The extra line staggers buffers over the caches' sets.
        """
        share = self._config.dram_bytes // 512 // max(buffer_count, 64)
        return (min(1 << share.bit_length() >> 1, WIDEST_GAP) & -LINE) + LINE

    def entry(self, pc: int, shire_mask: int, slot: int = 0) -> KernelEntry:
        """Launches that run at once have a slot each."""
        arguments, environment = ARGUMENTS + slot * ARGUMENT_BYTES, ENVIRONMENT + slot * LINE
        return KernelEntry(pc, arguments, environment, shire_mask, STACK_TOP, STACK_BYTES)

    def own_parts(self, shire_mask: int, hart_mask: int = -1) -> trace.Parts:
        """These parts serve a launch that brings no trace buffer."""
        return _own_parts(self.traces, shire_mask, hart_mask)

    def prepare(self, store: Store, entry: KernelEntry, busy: int = 0) -> None:
        """What is left over on idle shires goes too, or it could change this launch's order."""
        for first, end in _stretches(~busy & (1 << MAX_SHIRES) - 1):
            store.clear(place_of(STACK_TOP - end * STACK_BYTES), (end - first) * STACK_BYTES)
        for first, end in _stretches(~busy & (1 << self._config.shires) - 1):
            store.clear(place_of(self.traces + first * TRACE_BYTES), (end - first) * TRACE_BYTES)
        environment = struct.pack("<4HQI", *ABI_VERSION, entry.shire_mask, self._config.mhz)
        store.write(place_of(entry.environment), np.frombuffer(environment, np.uint8))

    def put_arguments(self, store: Store, entry: KernelEntry, arguments: bytes) -> None:
        store.clear(place_of(entry.arguments), ARGUMENT_BYTES)
        store.write(place_of(entry.arguments), np.frombuffer(arguments, np.uint8))

    def begin_trace(self, store: Store, parts: trace.Parts, *masks: int, busy: int = 0) -> None:
        blocks = trace.control_blocks(parts, *masks)
        for first, end in _stretches(~busy & (1 << MAX_SHIRES) - 1):
            place = place_of(trace.CONTROL_BLOCKS) + first * LINE
            store.write(place, blocks[first * LINE : end * LINE])
        if len(parts.harts):
            store.write(place_of(int(parts.bases[0])), trace.buffer_header(parts))

    def trace_parts(self, store: Store, shire_mask: int) -> trace.Parts:
        """Find the trace parts of a launch that is about to begin."""
        memory = range(HOST_MEMORY, self.traces + self._all_traces)
        return trace.Parts.found_in(_control_blocks(store), shire_mask, memory)

    def end_trace(self, store: Store, parts: trace.Parts) -> bool:
        """Complete a trace buffer that the launch brought, and say whether there is one."""
        is_brought = bool((parts.bases < self.traces).any())
        if is_brought:
            for address, size in trace.used_sizes(parts, _control_blocks(store)):
                store.write(place_of(address), size)
        return is_brought


@functools.lru_cache(maxsize=16)
def _own_parts(address: int, shire_mask: int, hart_mask: int) -> trace.Parts:
    harts = trace.harts_of(shire_mask, hart_mask)
    return trace.Parts(harts, address + TRACE_BYTES * harts, np.full(len(harts), TRACE_BYTES))


def share_trace_buffer(harts: trace.Numbers, address: int, nbytes: int) -> trace.Parts:
    _require_room("the trace buffer", nbytes, len(harts), LEAST_TRACE_BYTES)
    if not len(harts):
        raise InputError("tracing has a buffer, but its masks choose no hart of the launch")
    if nbytes % LINE:
        raise InputError(f"the trace buffer has {nbytes:,} bytes; it needs a multiple of {LINE}")
    return trace.Parts.packed(harts, address, nbytes)


def with_stack(entry: KernelEntry, address: int, nbytes: int) -> KernelEntry:
    """Share a block among the harts, as the vendor's runtime and firmware do."""
    mask, shires = entry.shire_mask, entry.shire_mask.bit_count()
    harts = shires * HARTS_PER_SHIRE
    _require_room("the stack", nbytes, harts, LEAST_STACK_BYTES)
    if mask.bit_length() != shires:
        raise InputError(
            f"a launch with a stack needs the shires {(1 << shires) - 1:#x}, not {mask:#x}: the "
            "firmware splits the buffer among the launched harts, but places each part by the "
            "hart's number on the chip, so some stacks would lie below the buffer"
        )
    if address % PAGE or nbytes % (harts * LINE):
        raise InputError(
            f"the stack has {nbytes:,} bytes at {address:#x}; it must start at a multiple of "
            f"{PAGE:,}, and give each of {harts} harts a multiple of {LINE} bytes"
        )
    return replace(entry, stack_top=address + nbytes, stack_bytes=nbytes // harts)


def spanned_harts(shire_mask: int) -> range:
    lowest = (shire_mask & -shire_mask).bit_length() - 1
    return range(lowest * HARTS_PER_SHIRE, shire_mask.bit_length() * HARTS_PER_SHIRE)


def _require_room(what: str, nbytes: int, harts: int, each: int) -> None:
    if nbytes < harts * each:
        raise InputError(
            f"{what} has {nbytes:,} bytes; {harts} harts need {harts * each:,} or more"
        )


def trace_memory(store: Store) -> tuple[trace.Bytes, trace.Reader]:
    """What `trace` needs to read a launch's entries."""
    return _control_blocks(store), lambda address, nbytes: store.read(place_of(address), nbytes)


def _control_blocks(store: Store) -> trace.Bytes:
    return store.read(place_of(trace.CONTROL_BLOCKS), MAX_SHIRES * HARTS_PER_SHIRE * LINE)


@functools.lru_cache(maxsize=64)
def _stretches(shire_mask: int) -> list[tuple[int, int]]:
    """The first hart, and the one after the last, of each row of shires in the mask."""
    rows = re.finditer("1+", f"{shire_mask:b}"[::-1])
    return [(row.start() * HARTS_PER_SHIRE, row.end() * HARTS_PER_SHIRE) for row in rows]
