"""Zeroed memory for many small structs, which are all freed at once."""

from typing import Annotated

from noc.native.containers import ByteBuffer, length, push, release
from noc.native.primitives import calloc, free
from noc.native.routines import routine
from noc.native.structs import INLINE, Struct

CHUNK = 64 << 10


class Arena(Struct):
    chunks: Annotated[ByteBuffer, INLINE]
    next: int
    room: int


@routine
def take(arena: Arena, nbytes: int) -> int:
    if arena.room < nbytes:
        arena.next, arena.room = calloc(1, CHUNK), CHUNK
        push(arena.chunks, arena.next)
    arena.next += nbytes
    arena.room -= nbytes
    return arena.next - nbytes


@routine
def free_arena(arena: Arena) -> None:
    for n in range(length(arena.chunks)):
        free(arena.chunks.data[n])
    release(arena.chunks)
