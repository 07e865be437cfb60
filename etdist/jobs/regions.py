"""What each part of memory is for, during one job."""

import bisect
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.firmware import layout, trace
from etdist.firmware.layout import spanned_harts
from etdist.jobs.job import Job, Span
from etdist.jobs.labels import PointerArgument, number_at
from memsys.addresses import (
    DRAM_BASE,
    LINE,
    SCP_BASE,
    SCP_BITS,
    Geometry,
    address_of,
    locate,
    place_of,
)
from memsys.state import HARTS_PER_SHIRE
from noc.config import Config
from noc.messages import MAX_SHIRES
from noc.native.structs import pointer_to
from shires.firmware import STACK_TOP

END = 1 << 62


class StackArea(NamedTuple):
    start: int
    end: int
    top: int  # of hart 0's stack, even if the area has none for it
    each: int

    @classmethod
    def of(cls, job: Job) -> "StackArea":
        top, each = job.entry.stack_top, job.entry.stack_bytes
        # One of the usual stacks more, for the last hart to run into.
        usual = range(MAX_SHIRES * HARTS_PER_SHIRE + 1)
        harts = usual if top == STACK_TOP else spanned_harts(job.entry.shire_mask)
        return cls(top - each * harts.stop, top - each * harts.start, top, each)

    def holds(self, address: int) -> bool:
        return self.start <= address < self.end


def _flips(spans: Iterable[Span]) -> NDArray[np.int64]:
    """Where the union of the spans starts and ends, as places. Starts are rounded down to lines."""
    flips: list[int] = []
    for address, nbytes in sorted(spans):
        start, end = place_of(address) & -LINE, place_of(address) + nbytes
        if flips and start <= flips[-1]:
            flips[-1] = max(flips[-1], end)
        else:
            flips += [start, end]
    return np.array([*flips, END], np.int64)


def _scratchpad(config: Config, shire: int) -> Span:
    return SCP_BASE + (shire << SCP_BITS), config.l2scp_bytes


@functools.lru_cache(maxsize=8)
def _firmware_spans(config: Config) -> frozenset[Span]:
    traces = layout.Layout(config).traces
    return frozenset(
        [
            *(_scratchpad(config, shire) for shire in range(MAX_SHIRES + 1)),
            (trace.CONTROL_BLOCKS, MAX_SHIRES * HARTS_PER_SHIRE * LINE),
            (traces, DRAM_BASE + config.dram_bytes - traces),
        ]
    )


def edges_of(jobs: Sequence[Job]) -> NDArray[np.int64]:
    """The flips of the memory that these jobs may use. Do not change the array."""
    spans = _firmware_spans(jobs[0].config)
    for job in jobs:
        start, size, stacks = job.kernel.start, job.kernel.elf.size, StackArea.of(job)
        kernel, arguments = (start, size + -(start + size) % LINE), job.entry.arguments
        own = kernel, (stacks.start, stacks.end - stacks.start), (arguments, layout.ARGUMENT_BYTES)
        spans = spans.union(job.buffers, own)
    return _remembered_flips(spans)


# A program launches the same few kernels on the same buffers again and again.
_remembered_flips = functools.lru_cache(maxsize=32)(_flips)


def scratchpads_of(config: Config) -> list[Span]:
    return [_scratchpad(config, shire) for shire in range(MAX_SHIRES)]


class Regions:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._buffers, self.stacks = sorted(job.buffers), StackArea.of(job)

    def place_for(self, hart: int, address: int) -> int:
        """Negative if the address is not memory."""
        config = self._job.config
        geometry = np.array([config.dram_bytes, config.l2scp_bytes, config.shires], np.int64)
        return locate(Geometry(pointer_to(geometry)), hart // HARTS_PER_SHIRE, address % (1 << 63))

    def is_buffer(self, address: int) -> bool:
        before = self._buffers[: bisect.bisect(self._buffers, (address, END))][-1:]
        return any(address < start + nbytes for start, nbytes in before)

    def is_private(self, address: int) -> bool:
        """Whether it is on a stack or in the arguments, where no flag is likely to be."""
        is_argument = 0 <= address - self._job.entry.arguments < layout.ARGUMENT_BYTES
        return is_argument or self.stacks.holds(address)

    def describe(self, place: int) -> str:
        """A name for the byte, or for what it is nearest to."""
        address, kernel = address_of(place), self._job.kernel
        if address < DRAM_BASE:
            return f"offset {place & (1 << SCP_BITS) - 1:#x} of shire {place >> SCP_BITS}'s L2SCP"
        if self.stacks.holds(address):
            return f"the stack of hart {(self.stacks.top - 1 - address) // self.stacks.each}"
        if 0 <= address - self._job.entry.arguments < layout.ARGUMENT_BYTES:
            return f"args+{address - self._job.entry.arguments}"
        if kernel.start <= address < kernel.start + kernel.elf.size:
            name, offset = kernel.elf.symbol_at(address - kernel.shift) or (
                kernel.elf.name,
                address - kernel.start,
            )
            return f"{name}+{offset}" if offset else name
        span = self._buffer_near(address)
        return self._describe_near(span, address) if span else "memory in no buffer"

    def number_type(self, place: int) -> np.dtype[Any] | None:
        """That of the number which starts at this byte, if it is in a buffer of a known type."""
        if not (span := self._buffer_near(address := address_of(place))):
            return None
        pointer = self._pointer_into(span, address)
        start, dtype = (
            (pointer.address, pointer.dtype)
            if pointer
            else (span[0], self._job.label_of(span).dtype)
        )
        number = number_at(dtype, address - start)
        return number.dtype if number and not number.skew else None

    def _pointer_into(self, span: Span, address: int) -> PointerArgument | None:
        """The nearest below the address, if the program has put several arrays into one buffer."""
        inner = (e for e in self._job.pointers if span[0] < e.address <= address < sum(span))
        return max(inner, key=lambda each: each.address, default=None)

    def _buffer_near(self, address: int) -> Span | None:
        after = bisect.bisect(self._buffers, (address, END))
        distances = [
            (max(start - address, address - start - nbytes + 1), start, nbytes)
            for start, nbytes in self._buffers[max(after - 1, 0) : after + 1]
        ]
        distance, start, nbytes = min(distances, default=(END, 0, 0))
        return (start, nbytes) if distance <= layout.WIDEST_GAP else None

    def _describe_near(self, span: Span, address: int) -> str:
        (start, nbytes), job = span, self._job
        name, offset, label = job.label_of(span).name, address - start, job.buffers[span]
        buffer = f"the {nbytes}-byte buffer " + (repr(name) if name else f"at {start:#_x}")
        text = f"byte {offset} of {buffer}"
        # A card's own program gets all its memory as one buffer.
        is_whole = nbytes == len(layout.Layout(job.config).host_memory)
        if pointer := self._pointer_into(span, address):
            nearby = f"byte {address - pointer.address} from the pointer {pointer.name!r}"
            return f"{nearby}, {text}" if label.name else nearby
        if is_whole:
            return "DRAM"
        if name and not label.is_plain and 0 <= offset < nbytes:
            return f"{name}{label.element(offset)}, {text}"
        return text
