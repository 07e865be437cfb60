"""A host's side of a card, for programs that run under `etdist exec`. It uses nothing of etdist."""

import ctypes
import fcntl
import itertools
import mmap
import os
import select
from pathlib import Path
from struct import calcsize, pack, unpack, unpack_from

ADD, WAIT, TRAP, FAIL, GIVE_UP, PRINT, SHOW_STACK, RACE, RUN_FOR_EVER = range(9)
VERSION, FIRMWARE, ECHO, ABORT, LAUNCH, KERNEL_ABORT, READ, WRITE = range(513, 529, 2)
TRACE_CONFIG, TRACE_CONTROL, RESET, FIRMWARE_ERROR, PEER_READ, PEER_WRITE = range(529, 541, 2)
BARRIER, TRACE, MASTER_TRACE, COMPUTE_TRACE, FLUSH_L3, ARGUMENTS, STACK = (1 << n for n in range(7))
IS_DMA, IS_MASTER_RESET, IS_URGENT, IS_CHIP_RESET, IS_PEER_DMA = (1 << n for n in range(5))
IN, OUT = 1, 2

BASE = 0x80_0580_1000
WORDS, STRUCTS, EXCEPTIONS, SPARE = (BASE + (n << 20) for n in (1, 2, 3, 4))
KERNEL = os.environ["KERNEL"]


def address_of(buffer):
    return ctypes.addressof(ctypes.c_char.from_buffer(buffer))


def image_of(elf):
    """The segments, as they lie from their link address, and the entry's offset."""
    entry, table = unpack_from("<2Q", elf, 24)
    image = bytearray()
    for number in range(unpack_from("<H", elf, 56)[0]):
        kind, _, offset, address, _, size, _ = unpack_from("<2I5Q", elf, table + 56 * number)
        if kind == 1:
            image = image.ljust(address - BASE, b"\0") + elf[offset : offset + size]
    return image, entry - BASE


class Node:
    def __init__(self, name):
        self.file = os.open(f"/dev/{name}", os.O_RDWR | os.O_NONBLOCK)
        self.tags, self.responses, self.order = itertools.count(1), {}, []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        os.close(self.file)

    def ioctl(self, direction, number, argument):
        code = direction << 30 | len(argument) << 16 | 0xE7 << 8 | number
        return fcntl.ioctl(self.file, code, argument)

    def get(self, number, layout):
        self.ioctl(OUT, number, answer := bytearray(calcsize(layout)))
        return unpack(layout, answer)

    def push_bytes(self, message, queue=0, how=0):
        message = bytearray(message)
        pushed = pack("<QHHB3x", address_of(message), len(message), queue, how)
        assert self.ioctl(IN, 6, bytearray(pushed)) == len(message)

    def push(self, kind, body=bytes(8), flags=0, queue=0, how=0):
        tag = next(self.tags)
        self.push_bytes(pack("<4H", 8 + len(body), tag, kind, flags) + body, queue, how)
        return tag

    def pop(self, room=1056):
        response = bytearray(room)
        size = self.ioctl(IN | OUT, 7, bytearray(pack("<QHH4x", address_of(response), room, 0)))
        assert size == 8 + unpack_from("<H", response)[0]
        return *unpack_from("<2H", response, 2), bytes(response[8:size])

    def wait(self, tag):
        """Gives the id and the body of that command's response."""
        while tag not in self.responses:
            assert select.select([self.file], [], [], 300)[0], f"no response to {tag}"
            answered, *response = self.pop()
            self.responses[answered] = response
            self.order.append(answered)
        return self.responses.pop(tag)


class Card(Node):
    def __init__(self, number=0):
        super().__init__(f"et{number}_ops")
        self.buffers, self.entry = [], None

    def __exit__(self, *_):
        for buffer in self.buffers:  # each holds the node open
            buffer.close()
        super().__exit__()

    def buffer(self, data):
        """Gives the address of a new DMA buffer that holds the data."""
        self.buffers.append(buffer := mmap.mmap(self.file, len(data)))
        buffer[:] = data
        return address_of(buffer)

    def status(self, tag):
        kind, body = self.wait(tag)
        is_timed = kind - 1 in (LAUNCH, READ, WRITE, PEER_READ, PEER_WRITE)
        return unpack_from("<I", body, 24 if is_timed else 8 * (kind - 1 == ECHO))[0]

    def copy(self, kind, *nodes, how=None, **others):
        """A node is the other side's address, the card's, a size, and perhaps a peer."""
        body = b"".join(pack("<Q8xQIH2x", *(*node, 0)[:4]) for node in nodes)
        usual = IS_DMA if kind in (READ, WRITE) else IS_PEER_DMA
        return self.push(kind, body, how=usual if how is None else how, **others)

    def start_write(self, address, data, **others):
        return self.copy(WRITE, (self.buffer(data), address, len(data)), **others)

    def write(self, address, data):
        assert self.status(self.start_write(address, data)) == 0

    def read(self, address, size, flags=BARRIER):
        node = self.buffer(bytes(size)), address, size
        buffer = self.buffers[-1]
        assert self.status(self.copy(READ, node, flags=flags)) == 0
        return buffer[:]

    def word(self, flags=BARRIER):
        return int.from_bytes(self.read(WORDS, 4, flags), "little")

    def load(self, path=KERNEL, address=BASE):
        image, entry = image_of(Path(path).read_bytes())
        self.write(address, image)
        self.entry = address + entry
        return self

    def launch(self, deed, value=1, *, shires=1, words=WORDS, options=b"", flags=0, **others):
        arguments = STRUCTS + 64 * next(self.tags)
        head = {"entry": self.entry, "arguments": arguments, "exceptions": EXCEPTIONS}
        head = [others.pop(name, usual) for name, usual in head.items()]
        body = pack("<4Q", *head, shires) + options + pack("<3Q", deed, words, value)
        return self.push(LAUNCH, body, flags | ARGUMENTS, **others)

    def run(self, *placed, **named):
        return self.status(self.launch(*placed, **named))
