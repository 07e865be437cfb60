"""Copies of a store's table in leaves, which snapshots share for as long as they are the same.

A store keeps a pointer for each leaf of its table: to the last copy, 0 for all zeros, or STALE.
"""

from typing import Annotated

from memsys.storage.pool import ExtentPool, add_users
from noc.native.locks import acquire, unlock
from noc.native.primitives import calloc, copy, free
from noc.native.routines import routine
from noc.native.structs import WORD, Struct, Words, size_of

LEAF_BITS = 8
LEAF = 1 << LEAF_BITS
STALE = 1


class Leaf(Struct):
    """It is one user of each of its extents."""

    users: int
    extents: Annotated[Words, LEAF]


LEAF_BYTES = size_of(Leaf)


@routine
def release_leaves(pool: ExtentPool, leaves: Words, count: int) -> None:
    for n in range(count):
        if leaves[n] > STALE:
            acquire(pool.lock)
            leaf, is_last = Leaf(leaves[n]), False
            if leaf.pointer > STALE:  # another thread of a large write may have been first
                leaves[n] = STALE
                leaf.users -= 1
                is_last = leaf.users == 0
            unlock(pool.lock)
            if is_last:
                add_users(pool, leaf.extents, LEAF, -1)
                free(leaf.pointer)


@routine
def outdate_leaf(pool: ExtentPool, leaves: Words, extent_number: int) -> None:
    """Call this before the extent changes."""
    release_leaves(pool, Words(leaves.pointer + (extent_number >> LEAF_BITS) * WORD), 1)
    leaves[extent_number >> LEAF_BITS] = STALE


@routine
def _copy_leaf(pool: ExtentPool, extents: Words) -> int:
    union = 0
    for n in range(LEAF):
        union |= extents[n]
    if not union:
        return 0
    leaf = Leaf(calloc(1, LEAF_BYTES))
    leaf.users = 1
    copy(leaf.extents.pointer, extents.pointer, LEAF * WORD)
    add_users(pool, extents, LEAF, 1)
    return leaf.pointer


@routine
def share_leaves(pool: ExtentPool, table: Words, leaves: Words, count: int, target: Words) -> None:
    """Bring the store's leaves up to date, and give `target` a reference to each."""
    for n in range(count):
        if leaves[n] == STALE:
            leaves[n] = _copy_leaf(pool, Words(table.pointer + n * LEAF * WORD))
    acquire(pool.lock)
    for n in range(count):
        target[n] = leaves[n]
        if leaves[n]:
            Leaf(leaves[n]).users += 1
    unlock(pool.lock)


@routine
def read_leaves(leaves: Words, count: int, target: int) -> None:
    for n in range(count):
        copy(target + n * LEAF * WORD, Leaf(leaves[n]).extents.pointer, LEAF * WORD)
