"""A shire's body is its harts and its L2. It needs one only from a kernel's start to its end.

So the shires of a process hand bodies on. Those of a short launch end one after another, and all
work in the same few, which stay in the host's cache.
"""

from typing import Annotated

from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, L1_SLOTS, MOST_L2_SETS, WAYS
from noc.native.locks import Lock, acquire, open_lock, unlock
from noc.native.primitives import copy
from noc.native.routines import routine
from noc.native.structs import (
    INLINE,
    WORD,
    Bytes,
    Struct,
    StructArray,
    pointer_to,
    reserve,
    size_of,
)
from shires.state import HOST_STACK_BYTES, MINIONS_PER_SHIRE, HartState, Minion, ShireState, Stack

STACK_RECORD_BYTES = size_of(Stack)


class Body(Struct):
    """The L2's slots follow it, and then its sets."""

    harts: Annotated[StructArray[HartState], HARTS_PER_SHIRE]
    minions: Annotated[StructArray[Minion], MINIONS_PER_SHIRE]
    is_set_used: Annotated[Bytes, MOST_L2_SETS]
    host_stacks: int
    next_spare: "Body"


class Spares(Struct):
    lock: Annotated[Lock, INLINE]
    first: Body


BODY_BYTES = size_of(Body)


@routine
def _add_spare(spares: Spares, body: Body) -> None:
    acquire(spares.lock)
    body.next_spare, spares.first = spares.first, body
    unlock(spares.lock)


@routine
def take_body(shire: ShireState) -> None:
    if shire.harts.pointer:
        return
    spares, memory = Spares(shire.spares), shire.memory
    acquire(spares.lock)
    body = spares.first
    spares.first = body.next_spare
    unlock(spares.lock)
    shire.harts, shire.minions, shire.host_stacks = body.harts, body.minions, body.host_stacks
    memory.body, memory.is_set_used = body.pointer, body.is_set_used
    memory.l2_data = body.pointer + BODY_BYTES
    memory.l2_sets = memory.l2_data + (memory.l2_set_mask + 1) * WAYS * LINE


@routine
def give_up_body(shire: ShireState) -> None:
    if shire.harts.pointer:
        shire.memory.storing_harts = 0
        shire.harts = Body(0).harts
        _add_spare(Spares(shire.spares), Body(shire.memory.body))


@routine
def keep_stack_records(shire: ShireState) -> None:
    """The host needs them if a stack of any shire has overflowed."""
    shire.stack_users = 0
    for index in range(HARTS_PER_SHIRE):
        hart = shire.harts[index]
        if hart.stack.line_count:
            shire.stack_users |= 1 << index
            hart.stack.clock = hart.port.clock
            copy(shire.stacks[index].pointer, hart.stack.pointer, STACK_RECORD_BYTES)


class Bodies:
    """There is one for each shire, so none ever waits."""

    def __init__(self, l2_bytes: int) -> None:
        self._nbytes = BODY_BYTES + l2_bytes + l2_bytes // LINE * WORD
        self._memory = [reserve(size_of(Spares))]
        self.spares = Spares(pointer_to(self._memory[0]))
        open_lock(self.spares.lock)

    def add(self) -> None:
        hot = reserve(self._nbytes, huge_pages=True)
        stacks = reserve(HARTS_PER_SHIRE * HOST_STACK_BYTES)
        self._memory += hot, stacks
        body = Body(pointer_to(hot))
        body.host_stacks = pointer_to(stacks)
        for number in range(HARTS_PER_SHIRE):
            body.harts[number].port.own_l1.set_mask = L1_SLOTS // WAYS - 1  # so all get emptied
        _add_spare(self.spares, body)
