"""Vector clocks over 2048 harts. Each shire's part is a block, shared until it changes."""

from typing import Annotated

from memsys.state import HARTS_PER_SHIRE
from noc.messages import MAX_SHIRES
from noc.native.containers import ByteBuffer, length, push, release
from noc.native.primitives import calloc, copy, fill, free
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, WORD, Counts, Struct, Words, size_of


class Block(Struct):
    times: Annotated[Counts, HARTS_PER_SHIRE]
    users: int
    serial: int  # new with each change
    covers: int  # the serial of a block that is known not to be ahead of it


class Clock(Struct):
    blocks: Annotated[Words, MAX_SHIRES]  # 0 for all zeros


class Blocks(Struct):
    every: Annotated[ByteBuffer, INLINE]
    spare: Annotated[ByteBuffer, INLINE]
    serials: int


BLOCK_BYTES = size_of(Block)
TIMES_BYTES = 4 * HARTS_PER_SHIRE


@routine
def _duplicate(blocks: Blocks, source: Block) -> Block:
    if blocks.spare.used:
        blocks.spare.used -= WORD
        block = Block(blocks.spare.data[length(blocks.spare)])
    else:
        block = Block(calloc(1, BLOCK_BYTES))
        push(blocks.every, block.pointer)
    if source.pointer:
        copy(block.times.pointer, source.times.pointer, TIMES_BYTES)
    else:
        fill(block.times.pointer, 0, TIMES_BYTES)
    block.users = block.covers = 0
    return block


@inlined
def _set(blocks: Blocks, clock: Clock, shire: int, block: Block) -> None:
    old = Block(clock.blocks[shire])
    clock.blocks[shire] = block.pointer
    if block.pointer:
        block.users += 1
    if old.pointer:
        old.users -= 1
        if not old.users:
            push(blocks.spare, old.pointer)


@inlined
def _own(blocks: Blocks, clock: Clock, shire: int) -> Block:
    block = Block(clock.blocks[shire])
    if not block.pointer or block.users > 1:
        _set(blocks, clock, shire, _duplicate(blocks, block))
    block = Block(clock.blocks[shire])
    blocks.serials += 1
    block.serial = blocks.serials
    return block


@inlined
def _join_block(blocks: Blocks, target: Clock, shire: int, theirs: Block) -> None:
    ours, is_ahead, is_behind = Block(target.blocks[shire]), 0, 0
    if ours.pointer and ours.covers == theirs.serial:
        return
    # After a barrier, every hart joins the same pair.
    if ours.pointer and theirs.covers != ours.serial:
        for hart in range(HARTS_PER_SHIRE):
            is_ahead |= ours.times[hart] > theirs.times[hart]
            is_behind |= ours.times[hart] < theirs.times[hart]
        theirs.covers = theirs.covers if is_ahead else ours.serial
    if not is_ahead:
        _set(blocks, target, shire, theirs)
    elif is_behind:
        ours = _own(blocks, target, shire)
        for hart in range(HARTS_PER_SHIRE):
            ours.times[hart] = max(ours.times[hart], theirs.times[hart])
    if is_ahead:
        ours.covers = theirs.serial  # a poll joins the same clock again and again


@routine
def join(blocks: Blocks, target: Clock, source: Clock) -> None:
    for shire in range(MAX_SHIRES):
        if source.blocks[shire] and source.blocks[shire] != target.blocks[shire]:
            _join_block(blocks, target, shire, Block(source.blocks[shire]))


@routine
def hand_over(blocks: Blocks, target: Clock, source: Clock) -> None:
    """Join, and leave `source` at zero."""
    join(blocks, target, source)
    for shire in range(MAX_SHIRES):
        _set(blocks, source, shire, Block(0))


@routine
def set_time(blocks: Blocks, clock: Clock, hart: int, time: int) -> None:
    _own(blocks, clock, hart >> 6).times[hart & HARTS_PER_SHIRE - 1] = time


@inlined
def time_of(clock: Clock, hart: int) -> int:
    block = Block(clock.blocks[hart >> 6])
    return block.times[hart & HARTS_PER_SHIRE - 1] if block.pointer else 0


@routine
def free_blocks(blocks: Blocks) -> None:
    for n in range(length(blocks.every)):
        free(blocks.every.data[n])
    release(blocks.every)
    release(blocks.spare)
