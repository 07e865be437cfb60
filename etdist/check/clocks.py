"""Vector clocks over 2048 harts. A clock has a block for each shire, and both are shared by copies.

After a barrier all harts therefore hold one clock, and most joins only compare two pointers.
"""

from typing import Annotated

from etdist.check.arena import Arena, take
from memsys.state import HARTS_PER_SHIRE
from noc.messages import MAX_SHIRES
from noc.native.primitives import copy, fill
from noc.native.routines import inlined, routine
from noc.native.structs import INLINE, WORD, Counts, Struct, Words, size_of

AHEAD, BEHIND = 1, 2


class Node(Struct):
    """A clock's *root*, with a pointer for each shire, or a *block*, with a time for each hart."""

    parts: Annotated[Words, MAX_SHIRES]  # a null one stands for all zeros
    users: int
    serial: int  # new with each change
    covers: int  # the serial of a node that is known not to be ahead of it


class Clock(Struct):
    root: Node


class Nodes(Struct):
    arena: Annotated[Arena, INLINE]
    spare: Node  # its first part leads to the next
    serials: int


NODE_BYTES, PARTS_BYTES = size_of(Node), MAX_SHIRES * WORD


@inlined
def _times(block: Node) -> Counts:
    return Counts(block.parts.pointer)


@inlined
def _drop(nodes: Nodes, node: Node) -> None:
    if node.pointer:
        node.users -= 1
        if not node.users:
            node.parts[0], nodes.spare = nodes.spare.pointer, node


@routine
def _set_root(nodes: Nodes, clock: Clock, root: Node) -> None:
    old, clock.root = clock.root, root
    if root.pointer:
        root.users += 1
    if old.pointer and old.users == 1:
        for shire in range(MAX_SHIRES):
            _drop(nodes, Node(old.parts[shire]))
    _drop(nodes, old)


@inlined
def _set_block(nodes: Nodes, root: Node, shire: int, block: Node) -> None:
    block.users += 1
    _drop(nodes, Node(root.parts[shire]))
    root.parts[shire] = block.pointer


@routine
def _duplicate(nodes: Nodes, source: Node) -> Node:
    node = nodes.spare
    if node.pointer:
        nodes.spare = Node(node.parts[0])
    else:
        node = Node(take(nodes.arena, NODE_BYTES))
    node.users = node.covers = 0
    if source.pointer:
        copy(node.parts.pointer, source.parts.pointer, PARTS_BYTES)
        node.covers = source.serial
    else:
        fill(node.parts.pointer, 0, PARTS_BYTES)
    return node


@inlined
def _renumber(nodes: Nodes, node: Node) -> Node:
    nodes.serials += 1
    node.serial = nodes.serials
    return node


@routine
def _own_root(nodes: Nodes, clock: Clock) -> Node:
    """Return the clock's root, which may now be changed."""
    if not clock.root.pointer or clock.root.users > 1:
        root = _duplicate(nodes, clock.root)
        for shire in range(MAX_SHIRES):
            if root.parts[shire]:
                Node(root.parts[shire]).users += 1
        _set_root(nodes, clock, root)
    return _renumber(nodes, clock.root)


@inlined
def _own_block(nodes: Nodes, root: Node, shire: int) -> Node:
    block = Node(root.parts[shire])
    if not block.pointer or block.users > 1:
        _set_block(nodes, root, shire, _duplicate(nodes, block))
    return _renumber(nodes, Node(root.parts[shire]))


@inlined
def _known_order(ours: Node, theirs: Node) -> int:
    """Return whether ours may be AHEAD or BEHIND, or -1 if that takes a comparison."""
    if ours.pointer == theirs.pointer:
        return 0
    if not ours.pointer or (theirs.pointer and theirs.covers == ours.serial):
        return BEHIND
    return AHEAD if not theirs.pointer or ours.covers == theirs.serial else -1


@inlined
def _remember_order(ours: Node, theirs: Node, order: int) -> int:
    if not order & AHEAD:
        theirs.covers = ours.serial
    elif not order & BEHIND:
        ours.covers = theirs.serial
    return order


@routine
def _order_of_blocks(ours: Node, theirs: Node) -> int:
    order = _known_order(ours, theirs)
    if order >= 0:
        return order
    is_ahead = is_behind = 0
    for hart in range(HARTS_PER_SHIRE):
        is_ahead |= _times(ours)[hart] > _times(theirs)[hart]
        is_behind |= _times(ours)[hart] < _times(theirs)[hart]
    return _remember_order(ours, theirs, is_ahead * AHEAD | is_behind * BEHIND)


@routine
def _merge(nodes: Nodes, target: Clock, theirs: Node) -> None:
    order = 0
    for shire in range(MAX_SHIRES):
        if target.root.parts[shire] != theirs.parts[shire]:
            order |= _order_of_blocks(Node(target.root.parts[shire]), Node(theirs.parts[shire]))
    if not _remember_order(target.root, theirs, order) & AHEAD:
        _set_root(nodes, target, theirs)
    elif order & BEHIND:
        root = _own_root(nodes, target)
        root.covers = theirs.serial
        for shire in range(MAX_SHIRES):
            other = Node(theirs.parts[shire])
            order = _order_of_blocks(Node(root.parts[shire]), other)
            if order == BEHIND:
                _set_block(nodes, root, shire, other)
            elif order & BEHIND:
                times = _times(_own_block(nodes, root, shire))
                for hart in range(HARTS_PER_SHIRE):
                    times[hart] = max(times[hart], _times(other)[hart])


@inlined
def join(nodes: Nodes, target: Clock, source: Clock) -> None:
    order = _known_order(target.root, source.root)
    if order == BEHIND:
        _set_root(nodes, target, source.root)
    elif order < 0:
        _merge(nodes, target, source.root)


@routine
def hand_over(nodes: Nodes, target: Clock, source: Clock) -> None:
    """Join, and leave `source` at zero."""
    join(nodes, target, source)
    _set_root(nodes, source, Node(0))


@inlined
def time_of(clock: Clock, hart: int) -> int:
    block = Node(clock.root.parts[hart >> 6] if clock.root.pointer else 0)
    return _times(block)[hart & HARTS_PER_SHIRE - 1] if block.pointer else 0


@routine
def advance(nodes: Nodes, clock: Clock, hart: int, time: int) -> None:
    if time_of(clock, hart) < time:
        block = _own_block(nodes, _own_root(nodes, clock), hart >> 6)
        _times(block)[hart & HARTS_PER_SHIRE - 1] = time
