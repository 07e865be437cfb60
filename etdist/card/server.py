"""Takes the requests of the preload library to the device nodes that they are for."""

import errno
import os
import re
import resource
import select
import socket
from collections.abc import Sequence
from contextlib import closing, suppress
from enum import IntEnum
from pathlib import Path
from struct import Struct, iter_unpack

from etdist.card.connection import Connection
from etdist.card.nodes import Node, refused
from etdist.card.symbols import KernelFiles

HEAD = Struct("4Q")  # the kind of request, the process, a subject and a size
RESULT = Struct("q")
LONGEST_REQUEST = HEAD.size + (1 << 17)
FILES_ROOM = socket.CMSG_SPACE(8)
DRIVER_VERSION = "0.20.0\n"


class Request(IntEnum):
    OPEN = 0
    IOCTL = 1
    MAP = 2
    UNMAP = 3
    KERNEL_FILE = 4


class Server:
    def __init__(self, folder: Path, nodes: Sequence[Node], files: KernelFiles) -> None:
        self._nodes, self._files = {node.name: node for node in nodes}, files
        _lay_out(folder, nodes)
        # Each of the program's DMA buffers takes a descriptor here.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._listener.bind(str(folder / "socket"))
        self._listener.listen()
        self._poller = select.epoll()
        self._poller.register(self._listener, select.EPOLLIN)
        self._connections: dict[int, Connection] = {}
        self._opened: dict[Connection, Node] = {}
        self._room = memoryview(bytearray(LONGEST_REQUEST))

    def serve(self, line: socket.socket) -> None:
        """Until the line closes."""
        self._poller.register(line, select.EPOLLIN)
        with closing(self._listener), closing(self._poller):
            while line.fileno() not in (ready := dict(self._poller.poll())):
                for descriptor, events in ready.items():
                    self._attend(descriptor, events)
            for connection in list(self._connections.values()):
                self._drop(connection)

    def _attend(self, descriptor: int, events: int) -> None:
        if descriptor == self._listener.fileno():
            connection = Connection(self._listener.accept()[0], self._poller)
            self._connections[connection.socket.fileno()] = connection
        elif descriptor not in self._connections:
            return
        elif events & select.EPOLLHUP:
            self._drop(self._connections[descriptor])
        elif events & select.EPOLLIN:
            self._take_request(self._connections[descriptor])
        else:
            self._connections[descriptor].send_backlog()

    def _drop(self, connection: Connection) -> None:
        if node := self._opened.pop(connection, None):
            node.close()
        del self._connections[connection.socket.fileno()]
        connection.close()

    def _take_request(self, connection: Connection) -> None:
        """What the program itself writes to a node brings no pipe, and is ignored."""
        try:
            size, control, _, _ = connection.socket.recvmsg_into([self._room], FILES_ROOM)
        except (BlockingIOError, ConnectionError):
            return
        files = [file for _, _, data in control for (file,) in iter_unpack("i", data)]
        if files and size >= HEAD.size:
            try:
                result, data = self._answer(connection, bytes(self._room[:size]), files[-1])
            except OSError as error:
                result, data = -(error.errno or errno.EIO), b""
            with suppress(BrokenPipeError):
                os.write(files[0], RESULT.pack(result) + data)
        for file in files:
            os.close(file)

    def _answer(self, connection: Connection, request: bytes, file: int) -> tuple[int, bytes]:
        kind, process, subject, size = HEAD.unpack_from(request)
        node = self._opened.get(connection)
        if kind == Request.IOCTL and node:
            return node.ioctl(process, subject, request[HEAD.size :])
        if kind == Request.OPEN and not node:
            self._open(connection, request[HEAD.size :].decode(errors="replace"))
            self._files.processes[process] = None
        elif kind == Request.MAP and node:
            node.map(process, subject, size, file)
        elif kind == Request.UNMAP:
            for each in self._opened.values():
                each.unmap(process, subject, size)
        elif kind == Request.KERNEL_FILE:
            self._files.add_opened(Path(f"/proc/self/fd/{file}"))
        else:
            raise refused(errno.EINVAL)
        return 0, b""

    def _open(self, connection: Connection, name: str) -> None:
        if not (node := self._nodes.get(name)):
            raise refused(errno.ENOENT)
        if node.connection and not node.connection.has_hung_up:
            raise refused(errno.EBUSY)
        if node.connection:
            self._drop(node.connection)
        node.connection, self._opened[connection] = connection, node


def _lay_out(folder: Path, nodes: Sequence[Node]) -> None:
    """Make the program's listing of /dev, without any real card, and each card's part of sysfs."""
    (folder / "dev").mkdir()
    for real in Path("/dev").iterdir():
        if not re.fullmatch(r"et\d+_(ops|mgmt)", real.name):
            (folder / "dev" / real.name).symlink_to(real)
    for node in nodes:
        (folder / "dev" / node.name).symlink_to(os.devnull)
        (node.sysfs / "driver/module").mkdir(parents=True, exist_ok=True)
        (node.sysfs / "driver/module/version").write_text(DRIVER_VERSION)
        (node.sysfs / "devnum").write_text(f"{node.number}\n")
