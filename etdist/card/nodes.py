"""A card's two device nodes, which answer and refuse as the Linux driver does."""

import errno
import mmap
import os
import struct
from pathlib import Path

import numpy as np

from etdist.card import management, protocol
from etdist.card.connection import Connection
from etdist.card.firmware import Firmware
from etdist.card.protocol import HEADER, LONGEST_MESSAGE
from memsys.addresses import LINE
from memsys.storage.store import Bytes


def _code(direction: int, number: int, size: int) -> int:
    return direction << 30 | size << 16 | 0xE7 << 8 | number


IN, OUT = 1, 2
DRAM_INFO = _code(OUT, 1, 24)
QUEUE_COUNT = _code(OUT, 3, 2)
MESSAGE_SIZE = _code(OUT, 4, 2)
CONFIGURATION = _code(OUT, 5, 32)
PUSH = _code(IN, 6, 16)
FREE_QUEUES = _code(OUT, 8, 8)
ANSWERED_QUEUES = _code(OUT, 9, 8)
SET_THRESHOLD = _code(IN, 10, 4)
TRACE_SIZE = _code(IN, 11, 1)
STATE = _code(OUT, 13, 4)
NAME = _code(OUT, 14, 0)  # with any size
EXTRACT_TRACE = _code(IN | OUT, 12, 16)
PEERS = _code(OUT, 15, 8)
SIZE_BITS = 0x3FFF << 16

PUSHED = struct.Struct("<QHHB3x")  # pointer, size, queue, flags
PERMIT = struct.Struct("<3QI2H")  # as in preload.c
PERMITTED_PUSHES = 64
IS_DMA, IS_MASTER_RESET, IS_URGENT, IS_CHIP_RESET, IS_PEER_DMA = 1, 2, 4, 8, 16
READY = 1
# A card takes about 50. Tags have 16 bits, so no host can have many more under way.
MOST_QUEUED = 1 << 15
LONGEST_ANSWER = 1024  # that the preload library takes

Answer = tuple[int, bytes]  # what the ioctl returns, and what it stores


def refused(number: int) -> OSError:
    return OSError(number, os.strerror(number))


class Node:
    """What both nodes do."""

    kind: str
    queue_count: int
    traces: tuple[int, ...]  # the numbers of those that it may read

    def __init__(self, firmware: Firmware, folder: Path) -> None:
        self._firmware, self.number = firmware, firmware.number
        self.name = f"et{self.number}_{self.kind}"
        # Programs join the card's name to a path in /sys, which an absolute name replaces.
        self.sysfs = folder / str(self.number)
        self.connection: Connection | None = None

    def close(self) -> None:
        assert self.connection
        self.connection.close()
        self.connection = None

    def map(self, process: int, address: int, nbytes: int, file: int) -> None:
        raise refused(errno.ENODEV)

    def unmap(self, process: int, address: int, nbytes: int) -> None:
        pass

    def ioctl(self, process: int, code: int, data: bytes) -> Answer:
        if code == PUSH:
            _, size, queue, flags = PUSHED.unpack_from(data)
            message = data[PUSHED.size :]
            if queue >= self.queue_count or len(message) < HEADER.size:
                raise refused(errno.EINVAL)
            if not HEADER.size <= HEADER.unpack_from(message)[0] <= min(size, LONGEST_MESSAGE):
                raise refused(errno.EINVAL)
            self._push(process, queue, flags, message)
            return size, self._permit(process, queue)
        if code & ~SIZE_BITS == NAME:
            name = bytes(self.sysfs) + b"\0"
            if len(name) > (code & SIZE_BITS) >> 16:
                raise refused(errno.ENOMEM)
            return len(name), name
        if code == SET_THRESHOLD:
            nbytes, queue = struct.unpack("<2H", data)
            if queue >= self.queue_count or not 0 < nbytes <= LONGEST_MESSAGE:
                raise refused(errno.EINVAL)
            return 0, b""
        if code == TRACE_SIZE and data[0] in self.traces:
            return [*protocol.FIRMWARE_TRACES.values()][data[0]], b""
        return 0, self._read(code)

    def _push(self, process: int, queue: int, flags: int, message: bytes) -> None:
        raise NotImplementedError

    def _permit(self, process: int, queue: int) -> bytes:
        """Which further pushes are sure to be accepted, and so need not wait for an answer."""
        return b""

    def _read(self, code: int) -> bytes:
        assert self.connection
        if code == STATE:
            return struct.pack("<I", READY)
        if code == QUEUE_COUNT:
            return struct.pack("<H", self.queue_count)
        if code == MESSAGE_SIZE:
            return struct.pack("<H", LONGEST_MESSAGE)
        if code == FREE_QUEUES:
            return struct.pack("<Q", (1 << self.queue_count) - 1)
        if code == ANSWERED_QUEUES:
            return struct.pack("<Q", self.connection.unread > 0)
        if code == CONFIGURATION:
            return self._configuration()
        raise refused(errno.EINVAL)

    def _configuration(self) -> bytes:
        config = self._firmware.config
        caches = config.timing["l3_bytes"], config.l2_bytes, config.l2scp_bytes
        kilobytes = [int(each) * config.shires >> 10 for each in caches]
        figures = round(config.timing["dram_gbps"] * 1000), config.mhz, (1 << config.shires) - 1
        is_pcie, banks, spare_shire, architecture = 1, 4, 33, 0
        details = is_pcie, management.WATTS, LINE, banks, spare_shire, architecture, self.number
        return struct.pack("<6I7Bx", *kilobytes, *figures, *details)


class OperationsNode(Node):
    kind, queue_count, traces = "ops", protocol.QUEUE_COUNT, (1, 2, 4)

    def __init__(self, firmware: Firmware, folder: Path) -> None:
        super().__init__(firmware, folder)
        self._buffers: dict[tuple[int, int], Bytes] = {}  # by process and address

    def close(self) -> None:
        """The card goes on with its commands."""
        super().close()
        self._buffers = {}

    def map(self, process: int, address: int, nbytes: int, file: int) -> None:
        self.unmap(process, address, nbytes)
        self._buffers[process, address] = np.frombuffer(mmap.mmap(file, nbytes), np.uint8)

    def unmap(self, process: int, address: int, nbytes: int) -> None:
        for (owner, start), buffer in list(self._buffers.items()):
            if owner == process and start < address + nbytes and address < start + len(buffer):
                del self._buffers[owner, start]
                end = address + nbytes + -nbytes % mmap.PAGESIZE
                if start < address:
                    self._buffers[owner, start] = buffer[: address - start]
                if end < start + len(buffer):
                    self._buffers[owner, end] = buffer[end - start :]

    def _read(self, code: int) -> bytes:
        if code == DRAM_INFO:
            dram, limits = self._firmware.dram, (protocol.LARGEST_DMA_NODE, protocol.MOST_DMA_NODES)
            return struct.pack("<2QI2H", dram.start, len(dram), *limits, LINE)
        if code == PEERS:
            return struct.pack("<Q", (1 << len(self._firmware.cards)) - 1 ^ 1 << self.number)
        return super()._read(code)

    def _push(self, process: int, queue: int, flags: int, message: bytes) -> None:
        assert self.connection
        is_copy, is_urgent = flags & (IS_DMA | IS_PEER_DMA), bool(flags & IS_URGENT)
        if flags & (IS_MASTER_RESET | IS_CHIP_RESET) or (is_copy and is_urgent):
            raise refused(errno.EINVAL)
        nodes = protocol.dma_nodes(message) if is_copy else []
        if is_copy and not (
            nodes and all(0 < n.nbytes <= protocol.LARGEST_DMA_NODE for n in nodes)
        ):
            raise refused(errno.EINVAL)
        if flags & IS_PEER_DMA:
            for address, _, nbytes, peer in nodes:
                self._require_peer(peer, address, nbytes)
            nodes = []
        buffers = [self._part(process, address, nbytes) for address, _, nbytes, _ in nodes]
        if not is_urgent and self._firmware.queued(queue) >= MOST_QUEUED:
            raise refused(errno.EAGAIN)
        self._firmware.take(self.connection, queue, message, buffers, is_urgent=is_urgent)

    def _permit(self, process: int, queue: int) -> bytes:
        """The checker and the clock must know what the program had popped when it pushed."""
        if self._firmware.tools.is_watching or self._firmware.queued(queue) > MOST_QUEUED // 8:
            return b""
        own = (
            (start, start + len(buffer))
            for (owner, start), buffer in reversed(self._buffers.items())
            if owner == process
        )
        limits = protocol.LARGEST_DMA_NODE, queue, LONGEST_MESSAGE
        return PERMIT.pack(PERMITTED_PUSHES, *next(own, (0, 0)), *limits)

    def _part(self, process: int, address: int, nbytes: int) -> Bytes:
        for (owner, start), buffer in reversed(self._buffers.items()):
            if owner == process and 0 <= address - start <= len(buffer) - nbytes:
                return buffer[address - start : address - start + nbytes]
        raise refused(errno.EINVAL)

    def _require_peer(self, peer: int, address: int, nbytes: int) -> None:
        if peer == self.number:
            raise refused(errno.EOPNOTSUPP)
        if peer >= len(self._firmware.cards) or not self._firmware.holds(address, nbytes):
            raise refused(errno.EINVAL)


class ManagementNode(Node):
    kind, queue_count, traces = "mgmt", 1, (0, 1, 2, 3, 4)

    def __init__(self, firmware: Firmware, folder: Path, operations: OperationsNode) -> None:
        super().__init__(firmware, folder)
        self._operations = operations

    def ioctl(self, process: int, code: int, data: bytes) -> Answer:
        if code == EXTRACT_TRACE and data[0] in self.traces:
            return 0, protocol.empty_trace([*protocol.FIRMWARE_TRACES][data[0]])[:LONGEST_ANSWER]
        return super().ioctl(process, code, data)

    def _push(self, process: int, queue: int, flags: int, message: bytes) -> None:
        assert self.connection
        if flags & (IS_DMA | IS_URGENT):
            raise refused(errno.EINVAL)
        operations = self._operations.connection
        if flags & (IS_MASTER_RESET | IS_CHIP_RESET) and operations and not operations.has_hung_up:
            raise refused(errno.EPERM)
        self.connection.send(management.respond(self._firmware, message))


def nodes_of(firmware: Firmware, folder: Path) -> tuple[Node, Node]:
    operations = OperationsNode(firmware, folder)
    return operations, ManagementNode(firmware, folder, operations)
