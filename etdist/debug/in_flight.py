"""Writes that are on their way to their home, in a paused run."""

from collections.abc import Iterator

from etdist.debug.probed import ProbedEngine
from memsys.addresses import LINE
from memsys.atomics import combine
from memsys.transport.requests import home_of
from noc.messages import Kind, Message, after, first_in, is_in, kind_of, payload_of, tag_of
from noc.native.containers import ByteBuffer
from noc.native.structs import Words, borrow


def land_on(data: bytearray, engine: ProbedEngine, shire: int, line: int) -> None:
    """Those that a fetch by this shire would come behind: the NoC's, and then its own."""
    memory = engine.shire(shire).memory
    home, held = home_of(memory, line), memory.held
    for buffer in engine.ordered_for(home), memory.link.outbox[home], held:
        for message in _messages(buffer):
            if message.subject & -LINE == line:
                kind = Kind.WRITE if buffer is held else kind_of(message)
                _land(data, kind, message, line)


def _messages(buffer: ByteBuffer) -> Iterator[Message]:
    message = first_in(buffer)
    while is_in(buffer, message):
        yield message
        message = after(message)


def _land(data: bytearray, kind: int, message: Message, line: int) -> None:
    if kind == Kind.WRITE:
        for offset, byte in enumerate(borrow(payload_of(message), LINE).tolist()):
            if message.detail >> offset & 1:
                data[offset] = byte
    elif kind == Kind.ATOMIC:
        operation, size = tag_of(message) >> 12 & 15, tag_of(message) >> 16 & 15
        word = slice(message.subject - line, message.subject - line + size)
        old = int.from_bytes(data[word], "little", signed=True)
        new = combine(operation, old, message.detail, Words(payload_of(message))[0])
        data[word] = (new % (1 << 8 * size)).to_bytes(size, "little")
