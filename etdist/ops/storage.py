"""The memory behind an array and its views: a buffer in DRAM, or rows in the scratchpads."""

import math
from typing import Literal, get_args

from etdist.api.buffers import Buffer
from etdist.errors import InputError
from etdist.ops.card import Card
from etdist.ops.dtypes import BLOCK, DType, bytes_of, q8_0
from etdist.ops.layout import Shape, divide_up
from memsys.addresses import LINE, SCP_BASE, SCP_BITS

Memory = Literal["dram", "interleaved", "sharded"]
MOST_BYTES = (1 << 31) - 1  # kernels count in 32 bits


class Storage:
    buffer: Buffer | None = None
    _offset: int | None = None
    spread: tuple[tuple[int, int], ...] = ()
    """If the rows lie in several shires: the counts and the strides in bytes that find them."""

    def __init__(self, card: Card, shape: Shape, dtype: DType, memory: Memory = "dram") -> None:
        self.card, self.shape, self.dtype, self.memory = card, shape, dtype, memory
        self.nbytes = bytes_of(dtype, math.prod(shape))
        if dtype is q8_0 and (not shape or shape[-1] % BLOCK):
            raise InputError(f"the last axis of q8_0 must be a multiple of {BLOCK}, unlike {shape}")
        if self.nbytes > MOST_BYTES:
            raise InputError(f"an array must be under 2 GB, but {shape} is {self.nbytes:,} bytes")
        if memory == "dram":
            self.buffer = card.allocate(self.nbytes)
            self.address = self.buffer.address
        elif memory in get_args(Memory):
            self._deal_rows()
        else:
            raise InputError(f"memory must be one of {get_args(Memory)}, not {memory!r}")

    def _deal_rows(self) -> None:
        rows, shires = max(math.prod(self.shape[:-1]), 1), self.card.device.config.shires
        pitch, each = divide_up(self.nbytes // rows, LINE) * LINE, divide_up(rows, shires)
        self._offset = self.card.allocate_in_scratchpads(each * pitch)
        self.address = SCP_BASE + self._offset
        if rows > 1 and self.nbytes:
            within, across = (each, pitch), (shires, 1 << SCP_BITS)
            self.spread = (within, across) if self.memory == "sharded" else (across, within)

    def __del__(self) -> None:
        if self.buffer is not None:
            self.card.spare_buffers[self.nbytes].append(self.buffer)
        elif self._offset is not None:
            self.card.spare_offsets.append(self._offset)
