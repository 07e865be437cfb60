"""The messages between a host and a card's firmware. Everything is little-endian."""

from enum import IntEnum
from struct import Struct
from typing import NamedTuple

from etdist.firmware import trace

API_VERSION = (2, 6, 0)
FIRMWARE_VERSION = (0, 25, 0)
QUEUE_COUNT = 2
LONGEST_MESSAGE = 1056
MOST_DMA_NODES, LARGEST_DMA_NODE = 8, 128 << 20
LONGEST_PAYLOAD = 128
MASTER_SHIRE = 1 << 32
# The firmware's own trace buffers, in the order of their numbers, and the size of each.
FIRMWARE_TRACES = {
    "service": 8 << 10,
    "master": 1 << 20,
    "compute": 2080 << 12,
    "service statistics": 1 << 20,
    "master statistics": 1 << 20,
}

HEADER = Struct("<4H")  # size, tag, id, flags
DMA_NODE = Struct("<Q8xQIH2x")
LAUNCH = Struct("<4Q")  # entry, arguments, exception buffer, shires
LAUNCH_TRACE = Struct("<QI4x2Q2I")  # buffer, size, shires, harts, events, filters
LAUNCH_STACK = Struct("<2I")  # offset and size, in pages
STATUS = Struct("<I4x")
VERSION = Struct("<I3HB5x")  # status, version, firmware type
TIMED_STATUS = Struct("<3QI4x")  # start, duration, wait, status
LAUNCH_ERROR = Struct("<3Q")  # exception buffer, trace buffer, failed shires
STAMPED_STATUS = Struct("<QI4x")
EXCEPTION_RECORD = Struct("<39Q8x")  # type, cycle, hart, pc, status, value, cause, error, x1 to x31


class Id(IntEnum):
    """A response has its command's id, plus one."""

    API_VERSION = 513
    FIRMWARE_VERSION = 515
    ECHO = 517
    ABORT = 519
    LAUNCH = 521
    KERNEL_ABORT = 523
    READ = 525
    WRITE = 527
    TRACE_CONFIG = 529
    TRACE_CONTROL = 531
    RESET = 533
    FIRMWARE_ERROR = 535
    PEER_READ = 537
    PEER_WRITE = 539


class Flag:
    """Of a command's header. They are plain numbers, since each command tests several."""

    BARRIER = 1
    TRACE = 2
    MASTER_TRACE = 4
    COMPUTE_TRACE = 8
    FLUSH_L3 = 16
    ARGUMENTS = 32
    STACK = 64


class LaunchStatus(IntEnum):
    COMPLETED = 0
    ERROR = 1
    EXCEPTION = 2
    SHIRES_NOT_READY = 3
    ABORTED = 4
    BAD_ADDRESS = 5
    HANG = 6
    BAD_PAYLOAD_SIZE = 7
    BAD_MASK = 12
    BAD_STACK = 14


class DmaStatus(IntEnum):
    COMPLETE = 0
    ERROR = 1
    ABORTED = 3
    BAD_ADDRESS = 6
    BAD_SIZE = 7


class RecordType(IntEnum):
    HANG = 0
    EXCEPTION = 1
    SYSTEM_ABORT = 2
    SELF_ABORT = 3
    ERROR_RESULT = 4
    BUS_ERROR = 6


class Refusal(Exception):
    """The firmware does not start a command. The host gets the status, and the user the reason."""

    def __init__(self, status: int, reason: str) -> None:
        super().__init__(reason)
        self.status = status


def response(tag: int, command_id: int, body: bytes) -> bytes:
    """Unlike a command's size, a response's leaves out the header."""
    return HEADER.pack(len(body), tag, command_id + 1, 0) + body


class DmaNode(NamedTuple):
    elsewhere: int  # the address in the host, or on the peer
    address: int
    nbytes: int
    peer: int


def dma_nodes(message: bytes) -> list[DmaNode]:
    body = message[HEADER.size :]
    return list(map(DmaNode._make, DMA_NODE.iter_unpack(body[: len(body) & -DMA_NODE.size])))


def empty_trace(name: str) -> bytes:
    """etdist runs no firmware, so each of its traces is a header and no entry."""
    kind = {"master": 0, "compute": 1, "service": 2, "service statistics": 4}.get(name, 5)
    return trace.header(kind, FIRMWARE_TRACES[name], 1).ljust(FIRMWARE_TRACES[name], b"\0")
