"""Writes that are on their way to their home, in a paused run."""

from collections.abc import Iterator

import numpy as np

from etdist.debug.probed import ProbedEngine
from memsys.addresses import LINE
from memsys.storage.home import apply_to_copy
from memsys.transport.requests import home_of
from noc.messages import Kind, Message, after, first_in, is_in, kind_of
from noc.native.containers import ByteBuffer
from noc.native.structs import pointer_to


def land_on(data: bytearray, engine: ProbedEngine, shire: int, line: int) -> None:
    """Apply the writes that would reach the line's home ahead of a fetch by this shire."""
    memory = engine.shire(shire).memory
    home, delayed = home_of(memory, line), memory.delayed_writes
    for buffer in engine.ordered_for(home), memory.link.outbox[home], delayed:
        for message in _messages(buffer):
            if message.subject & -LINE == line:
                kind = Kind.WRITE if buffer is delayed else kind_of(message)
                apply_to_copy(pointer_to(np.frombuffer(data, np.uint8)), kind, message)


def _messages(buffer: ByteBuffer) -> Iterator[Message]:
    message = first_in(buffer)
    while is_in(buffer, message):
        yield message
        message = after(message)
