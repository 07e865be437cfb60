"""An array as the operators see it: a view of some storage, which kernels can read and write."""

import math
import struct
from collections.abc import Sequence
from enum import IntEnum
from functools import cache, lru_cache
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from etdist.errors import InputError
from etdist.ops.card import KERNELS, Card
from etdist.ops.dtypes import BLOCK, DType, bytes_of, float16, float32, int32, q8_0
from etdist.ops.layout import Layout, Shape, dense, divide_up, runs
from etdist.ops.storage import Memory, Storage

MOST_AXES = 6
TYPE_CODES = {float32: 0, int32: 0, float16: 1, q8_0: 2}  # as in kernels/array.h
BITS16 = 3
HARTS_PER_SHIRE = 64
SPAN = 256  # the elements of a row that a hart takes at a time
QUANTIZED_RUN = 32

Operation = IntEnum(
    "Operation",
    "COPY FROM_INT TO_INT NEGATIVE ABS FLOOR CEIL ROUND SQRT EXP LOG SIN COS TANH SIGMOID SILU "
    "GELU GELU_TANH ADD SUBTRACT MULTIPLY DIVIDE POW MAXIMUM MINIMUM",
    start=0,
)
"""As in kernels/elementwise.c."""


class Strided:
    """Operators give results of their operand's own class, so they need not know `Array`."""

    __slots__ = "layout", "storage"

    def __init__(self, storage: Storage, layout: Layout | None = None) -> None:
        self.storage, self.layout = storage, layout or dense(storage.shape)

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def ndim(self) -> int:
        return len(self.layout.shape)

    @property
    def size(self) -> int:
        return self.layout.size

    @property
    def dtype(self) -> DType:
        return self.storage.dtype

    @property
    def card(self) -> Card:
        return self.storage.card

    @property
    def address(self) -> int:
        return self.storage.address + bytes_of(self.dtype, self.layout.offset)

    @property
    def has_whole_blocks(self) -> bool:
        """Whether each row is made of blocks of its storage. Only Q8_0 has any to split."""
        if self.dtype is not q8_0:
            return True
        shape, strides, offset = self.layout
        starts = [stride for _, stride in runs(shape[:-1], strides[:-1])]
        return strides[-1:] == (1,) and math.gcd(shape[-1], offset, *starts) % BLOCK == 0

    @property
    def is_addressable(self) -> bool:
        """Whether a kernel can find its rows. In the scratchpads, it finds only leading ones."""
        if not self.storage.spread:
            return self.has_whole_blocks
        has_same_rows = self.shape[-1:] == self.storage.shape[-1:]
        return has_same_rows and self.layout.is_dense and not self.layout.offset

    @property
    def is_flat(self) -> bool:
        """Whether it is one run of bytes."""
        return self.layout.is_dense and not self.storage.spread and self.has_whole_blocks

    def new(self, shape: Shape, dtype: DType, memory: Memory = "dram") -> Self:
        """An array on the same card, with any contents."""
        return type(self)(Storage(self.card, shape, dtype, memory))

    def view(self, layout: Layout) -> Self:
        return type(self)(self.storage, layout)

    def sliced(self, key: Any) -> Self:
        return self.view(self.layout.indexed(key))

    def broadcast(self, shape: Shape) -> Self:
        return self if shape == self.shape else self.view(self.layout.broadcast(shape))

    def with_last(self, *axes: int) -> Self:
        """A view with these axes moved to the end."""
        others = [axis for axis in range(self.ndim) if axis not in axes]
        return self.view(self.layout.permuted([*others, *axes]))

    def reshaped(self, shape: Shape) -> Self:
        layout = self.layout.reshaped(shape)
        return self.view(layout) if layout else self.copied().reshaped(shape)

    def copied(self, dtype: DType | None = None, memory: Memory = "dram") -> Self:
        """A dense copy."""
        if dtype is None and not self.has_whole_blocks:
            raise InputError("this view cuts across blocks of q8_0; convert it with astype first")
        result = self.new(self.shape, self.dtype if dtype is None else dtype, memory)
        result.assign(self)
        return result

    def addressable(self) -> Self:
        """Itself, or else the same view of a copy in DRAM, in fp32 if it cuts across blocks."""
        if self.is_addressable:
            return self
        whole = type(self)(self.storage)
        return whole.copied(None if self.has_whole_blocks else float32).view(self.layout)

    def with_dense_rows(self, dtype: DType | None = None) -> Self:
        """Itself, or else a copy, so that the elements of each row lie side by side."""
        found = self.addressable()
        is_right = found.layout.strides[-1] == 1 and (dtype is None or dtype is found.dtype)
        return found if is_right else found.copied(dtype)

    def assign(self, source: "Strided | float") -> None:
        """Overwrite the elements with a number, or with an array's, converted and broadcast."""
        if isinstance(source, Strided):
            if source.storage is self.storage:
                source = source.copied(None if source.has_whole_blocks else float32)
            source = source.broadcast(self.shape)
        if not self.size:
            return
        if not self.has_whole_blocks:
            raise InputError(f"q8_0 can be written only in whole blocks of {BLOCK} along its rows")
        if not self.is_addressable:
            staged = self.addressable()
            staged.assign(source)
            Strided(self.storage).assign(Strided(staged.storage))
        elif self.dtype is q8_0:
            self._assign_blocks(source)
        else:
            was_int = isinstance(source, Strided) and source.dtype is int32
            if isinstance(source, Strided) and was_int != (self.dtype is int32):
                apply(Operation.FROM_INT if was_int else Operation.TO_INT, self, source)
            else:
                apply(Operation.COPY, self, source)

    def _assign_blocks(self, source: "Strided | float") -> None:
        if isinstance(source, Strided) and source.dtype is q8_0 and source.has_whole_blocks:
            apply(Operation.COPY, self, source)
            return
        if not (isinstance(source, Strided) and source.is_flat and source.dtype is not int32):
            given, source = source, self.new(self.shape, float32)
            source.assign(given)
        # The kernel counts on blocks that start on a cache line.
        blocks = self if self.is_flat and not self.layout.offset else self.new(self.shape, q8_0)
        count, row = self.size // BLOCK, dense((self.size,))
        operands = [each.view(row._replace(offset=each.layout.offset)) for each in (blocks, source)]
        run("quantize", divide_up(count, QUANTIZED_RUN), operands, "I", count)
        if blocks is not self:
            self.assign(blocks)


A = TypeVar("A", bound=Strided)


class Rows(NamedTuple):
    """The `array` of kernels/array.h, less its pointer."""

    type: int
    step: int
    axes: Shape  # a count and a stride for each


@lru_cache(maxsize=1024)
def rows_of(
    shape: Shape, strides: Shape, dtype: DType, spread: tuple[tuple[int, int], ...] = ()
) -> Rows:
    axes = spread or [(n, bytes_of(dtype, step)) for n, step in runs(shape[:-1], strides[:-1])]
    if len(axes) > MOST_AXES:
        raise InputError(f"a view may have {MOST_AXES + 1} axes that cannot merge, unlike {shape}")
    numbers = [number for axis in axes for number in axis]
    if numbers:
        numbers[-2] = 0
    step = strides[-1] if shape and shape[-1] > 1 else 1
    return Rows(TYPE_CODES[dtype], step, (*numbers, *[0] * (2 * MOST_AXES - len(numbers))))


_ARRAY = struct.Struct(f"<QIi{'Ii' * MOST_AXES}")
_ABSENT = bytes(_ARRAY.size)
_source_of = cache(lambda kernel: KERNELS / f"{kernel}.c")


def run(
    kernel: str,
    items: int,
    operands: Sequence[Strided | None],
    fields: str,
    *values: float,
    per_shire: int = HARTS_PER_SHIRE,
    as_bits: bool = False,
) -> None:
    """Queue a kernel whose arguments are arrays, a result first, and then `fields` of `struct`.

    It gets only as many shires as its items need. With `as_bits`, it sees 16-bit numbers.
    """
    if not items:
        return
    card = common_card(kernel, [each for each in operands if each is not None])
    # Any copies that this makes must live until the launch is queued.
    found = [None if each is None else each.addressable() for each in operands]
    packed = []
    for each in found:
        if each is None:
            packed.append(_ABSENT)
            continue
        code, step, axes = rows_of(*each.layout[:2], each.dtype, each.storage.spread)
        packed.append(_ARRAY.pack(each.address, BITS16 if as_bits else code, step, *axes))
    arguments = b"".join(packed) + struct.pack(f"<{fields}", *values)
    card.launch(_source_of(kernel), arguments, card.shires(divide_up(items, per_shire)))


def apply(operation: int, out: Strided, *inputs: Strided | float) -> None:
    """Fill `out`, element by element, from arrays of its shape and at most one number."""
    arrays = [each.addressable() if isinstance(each, Strided) else None for each in inputs]
    operands = [out, *arrays, None][:3]
    present = [each for each in operands if each is not None]
    if all(each.is_flat for each in present):
        operands = [None if each is None else each.reshaped((out.size,)) for each in operands]
        out = out.reshaped((out.size,))
    rows, columns = math.prod(out.shape[:-1]), out.shape[-1] if out.ndim else 1

    # A conversion would flush fp16's subnormal numbers, and round Q8_0 again.
    as_bits = len(present) == 2 and operation == Operation.COPY and present[1].dtype is out.dtype
    as_bits = as_bits and out.dtype in (float16, q8_0)
    columns = bytes_of(out.dtype, columns) // 2 if as_bits else columns
    number = next((each for each in inputs if not isinstance(each, Strided)), 0)
    values = rows, columns, SPAN, operation, _bits_of(number, out.dtype)
    run("elementwise", rows * divide_up(columns, SPAN), operands, "5I", *values, as_bits=as_bits)


def require_arrays(operator: str, *operands: object) -> None:
    for each in operands:
        if not isinstance(each, Strided):
            raise InputError(
                f"{operator} takes arrays on a card, not {type(each).__name__}; "
                "ops.asarray(x, device) makes one"
            )


def common_card(operator: str, arrays: Sequence[Strided]) -> Card:
    if any(each.card is not arrays[0].card for each in arrays):
        raise InputError(f"{operator}: the arrays are on different cards; move one with to_device")
    return arrays[0].card


def _bits_of(number: float, dtype: DType) -> int:
    if dtype is not int32:
        return int(np.float32(number).view(np.uint32))
    if not -(1 << 31) <= number < 1 << 31:
        raise InputError(f"{number} does not fit in int32")
    return int(number) & 0xFFFF_FFFF
