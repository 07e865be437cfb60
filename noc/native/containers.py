"""A growing buffer and a sparse table. All zeros is an empty one of each."""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from noc.native.primitives import calloc, copy, free, realloc
from noc.native.routines import external, inlined, routine, separate
from noc.native.structs import INLINE, WORD, Struct, Words, borrow, pointer_to

LEAF_BITS = 9
LEAF = 1 << LEAF_BITS

_memmove = external("memmove", 3)


class ByteBuffer(Struct):
    data: Words
    used: int  # in bytes
    capacity: int


@separate
def _grow(buffer: ByteBuffer, nbytes: int) -> None:
    buffer.capacity = 2 * nbytes
    buffer.data = Words(realloc(buffer.data.pointer, buffer.capacity))


@inlined
def extend(buffer: ByteBuffer, nbytes: int) -> int:
    """Add room at the end, and return a pointer to it that lasts until the next addition."""
    used = buffer.used
    if used + nbytes > buffer.capacity:
        _grow(buffer, used + nbytes)
    buffer.used = used + nbytes
    return buffer.data.pointer + used


@routine
def push(buffer: ByteBuffer, word: int) -> None:
    Words(extend(buffer, WORD))[0] = word


@inlined
def length(buffer: ByteBuffer) -> int:
    """Return the number of words in the buffer."""
    return buffer.used >> 3


@routine
def append(buffer: ByteBuffer, source: int, nbytes: int) -> None:
    copy(extend(buffer, nbytes), source, nbytes)


@routine
def move(target: ByteBuffer, source: ByteBuffer) -> None:
    """Add all of `source` to `target` and empty it. An empty target needs no copy."""
    if target.used:
        append(target, source.data.pointer, source.used)
    else:
        target.data, source.data = source.data, target.data
        target.capacity, source.capacity = source.capacity, target.capacity
        target.used = source.used
    source.used = 0


@routine
def drop_front(buffer: ByteBuffer, nbytes: int) -> None:
    buffer.used -= nbytes
    _memmove(buffer.data.pointer, buffer.data.pointer + nbytes, buffer.used)


@routine
def release(buffer: ByteBuffer) -> None:
    free(buffer.data.pointer)
    buffer.data = Words(0)
    buffer.used = buffer.capacity = 0


def contents(buffer: ByteBuffer) -> NDArray[np.uint8]:
    """Return the bytes without copying them. They last until the buffer changes."""
    return borrow(buffer.data.pointer, buffer.used)


def assign(buffer: ByteBuffer, data: bytes) -> None:
    buffer.used = 0
    append(buffer, pointer_to(np.frombuffer(data, np.uint8)), len(data))


class Table(Struct):
    """A sparse array. Entries start as zeros, and take memory once `enter` reaches their leaf."""

    leaves: Words
    entry_bytes: int
    present: Annotated[ByteBuffer, INLINE]


@routine
def open_table(table: Table, entries: int, entry_bytes: int) -> None:
    table.leaves = Words(calloc((entries >> LEAF_BITS) + 1, WORD))
    table.entry_bytes = entry_bytes


@inlined
def find(table: Table, index: int) -> int:
    """Return a pointer to the entry, or 0 if it is sure to be all zeros."""
    leaf = table.leaves[index >> LEAF_BITS]
    return leaf + (index & LEAF - 1) * table.entry_bytes if leaf else 0


@separate
def _add_leaf(table: Table, index: int) -> int:
    table.leaves[index >> LEAF_BITS] = calloc(LEAF, table.entry_bytes)
    push(table.present, index >> LEAF_BITS)
    return find(table, index)


@inlined
def enter(table: Table, index: int) -> int:
    """Return a pointer to the entry, which is given memory if it had none."""
    entry = find(table, index)
    return entry if entry else _add_leaf(table, index)


@routine
def copy_leaves(table: Table, target: int) -> None:
    """Copy the leaves that exist to `target`, in the order in which `present` lists them."""
    nbytes = LEAF * table.entry_bytes
    for n in range(length(table.present)):
        copy(target + n * nbytes, table.leaves[table.present.data[n]], nbytes)


@routine
def clear_table(table: Table) -> None:
    for n in range(length(table.present)):
        leaf = table.present.data[n]
        free(table.leaves[leaf])
        table.leaves[leaf] = 0
    table.present.used = 0


@routine
def close_table(table: Table) -> None:
    clear_table(table)
    release(table.present)
    free(table.leaves.pointer)
