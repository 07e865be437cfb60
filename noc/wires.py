"""Carries batches over a connected socket, in two loops that run without Python.

A frame is a word, with its size above a bit that marks a *note* for Python, and then its bytes.
"""

import errno
import socket
from typing import Annotated

from noc.batches import Batcher, close_batcher, gather, scatter
from noc.mailboxes import AT_ONCE, HOST_BELL, answer, ask, await_boxes, await_company
from noc.native.containers import ByteBuffer, extend, release
from noc.native.locks import Lock, acquire, open_lock, unlock
from noc.native.primitives import bits
from noc.native.routines import external, inlined, routine
from noc.native.structs import INLINE, WORD, Counts, Struct, Words

# A relay waits this long for its other shires, so that their answers share a batch.
LINGER_NS = 200_000
NO_SIGNAL, MORE = int(socket.MSG_NOSIGNAL), int(socket.MSG_MORE)
INTERRUPTED = errno.EINTR

_send = external("send", 4)
_receive = external("recv", 4)
_errno_location = external("__errno_location", 0)


class Wire(Struct):
    descriptor: int
    bell: int  # a relay's is the host's
    head_out: Annotated[Words, 1]
    head_in: Annotated[Words, 1]
    arrived: Annotated[ByteBuffer, INLINE]
    batching: Annotated[Lock, INLINE]
    sending: Annotated[Lock, INLINE]
    batcher: Annotated[Batcher, INLINE]


@routine
def open_wire(wire: Wire) -> None:
    open_lock(wire.batching)
    open_lock(wire.sending)


@routine
def close_wire(wire: Wire) -> None:
    release(wire.arrived)
    close_batcher(wire.batcher)


@routine
def _transfer(wire: Wire, start: int, nbytes: int, send_flags: int) -> bool:
    """Send these bytes, or with no flags receive them. Return whether the connection holds."""
    while nbytes:
        if send_flags:
            done = _send(wire.descriptor, start, nbytes, send_flags)
        else:
            done = _receive(wire.descriptor, start, nbytes, 0)
        if done > 0:
            start, nbytes = start + done, nbytes - done
        elif not done or Counts(_errno_location())[0] != INTERRUPTED:
            return False
    return True


@routine
def send_frame(wire: Wire, start: int, nbytes: int, is_note: bool) -> bool:
    acquire(wire.sending)
    wire.head_out[0] = nbytes << 1 | is_note
    holds = _transfer(wire, wire.head_out.pointer, WORD, NO_SIGNAL | MORE)
    holds = holds and _transfer(wire, start, nbytes, NO_SIGNAL)
    unlock(wire.sending)
    return holds


@inlined
def _next_boxes(wire: Wire) -> int:
    board = wire.batcher.room.board
    if wire.bell == HOST_BELL:
        return await_company(board, LINGER_NS)
    return await_boxes(board, wire.bell)


@routine
def send_batches(wire: Wire) -> None:
    """Go on until the board is closed or the connection breaks."""
    batch, boxes = wire.batcher.batch, _next_boxes(wire)
    while boxes:
        acquire(wire.batching)
        gather(wire.batcher, boxes)
        unlock(wire.batching)
        boxes = _next_boxes(wire) if send_frame(wire, batch.data.pointer, batch.used, False) else 0


@routine
def await_note(wire: Wire) -> bool:
    """Deliver batches until a note is in `arrived`. Return False if the connection breaks."""
    board, arrived = wire.batcher.room.board, wire.arrived
    while _transfer(wire, wire.head_in.pointer, WORD, 0):
        nbytes, arrived.used = bits(wire.head_in[0], 1, 62), 0
        if not _transfer(wire, extend(arrived, nbytes), nbytes, 0):
            break
        if wire.head_in[0] & 1:
            return True
        acquire(wire.batching)
        boxes = scatter(wire.batcher, arrived.data.pointer, nbytes)
        unlock(wire.batching)
        if wire.bell == HOST_BELL:
            ask(board, boxes, HOST_BELL)
        else:
            answer(board, boxes, AT_ONCE)
    return False
