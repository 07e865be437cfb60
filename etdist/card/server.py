"""Takes the requests of the preload library to the device nodes that they are for."""

import errno
import os
import re
import resource
import select
import socket
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from enum import IntEnum
from functools import partial
from pathlib import Path
from struct import Struct

from etdist.card.connection import Connection
from etdist.card.nodes import Node, refused
from etdist.card.symbols import KernelFiles

HEAD = Struct("4Q16s")  # the kind of request, a subject, a size, the process and a node's name
RESULT, NUMBER = Struct("q"), Struct("i")
LONGEST_REQUEST = HEAD.size + (1 << 17)
FILES_ROOM = socket.CMSG_SPACE(2 * NUMBER.size)
MOST_REQUESTS = 1024  # more than a socket holds
DRIVER_VERSION = "0.20.0\n"


class Request(IntEnum):
    IOCTL = 0
    MAP = 1
    UNMAP = 2
    KERNEL_FILE = 3


class Server:
    """Requests have a socket of their own. On a node's, they would wake a program's epoll."""

    def __init__(self, folder: Path, nodes: Sequence[Node], files: KernelFiles) -> None:
        self._nodes, self._files = {node.name.encode(): node for node in nodes}, files
        _lay_out(folder, nodes)
        # Each of the program's DMA buffers takes a descriptor here.
        most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
        self._sockets, self._poller = ExitStack(), select.epoll()
        self._handlers: dict[int, Callable[[], object]] = {}
        self._room = memoryview(bytearray(LONGEST_REQUEST))
        self._requests = self._bind(folder / "requests", socket.SOCK_DGRAM, self._take_requests)
        for node in nodes:
            self._bind(
                folder / node.name, socket.SOCK_SEQPACKET, partial(self._open, node)
            ).listen()

    def serve(self, line: socket.socket) -> None:
        """Until the line closes."""
        self._poller.register(line, select.EPOLLIN)
        with self._poller, self._sockets:
            while line.fileno() not in (ready := dict(self._poller.poll())):
                for descriptor in ready:
                    if handler := self._handlers.get(descriptor):
                        handler()
            self._take_requests(self._requests)
            for node in self._nodes.values():
                self._close(node)

    def _bind(
        self, path: Path, kind: int, handler: Callable[[socket.socket], object]
    ) -> socket.socket:
        bound = self._sockets.enter_context(socket.socket(socket.AF_UNIX, kind))
        bound.bind(str(path))
        self._poller.register(bound, select.EPOLLIN)
        self._handlers[bound.fileno()] = partial(handler, bound)
        return bound

    def _open(self, node: Node, listener: socket.socket) -> None:
        accepted = listener.accept()[0]
        self._attend(node)
        with suppress(ConnectionError):
            accepted.send(NUMBER.pack(errno.EBUSY if node.connection else 0))
        if node.connection:
            accepted.close()
            return
        node.connection = Connection(accepted, self._poller)
        self._handlers[accepted.fileno()] = partial(self._attend, node)

    def _attend(self, node: Node) -> None:
        if node.connection and node.connection.has_hung_up:
            self._take_requests(self._requests)  # its last pushes may not have waited
            self._close(node)
        elif node.connection:
            node.connection.send_backlog()

    def _close(self, node: Node) -> None:
        if node.connection:
            del self._handlers[node.connection.socket.fileno()]
            node.close()

    def _take_requests(self, requests: socket.socket) -> None:
        """All that wait, but not so many that responses are held up."""
        with suppress(BlockingIOError):
            for _ in range(MOST_REQUESTS):
                self._take_request(requests)

    def _take_request(self, requests: socket.socket) -> None:
        size, control, _, _ = requests.recvmsg_into([self._room], FILES_ROOM, socket.MSG_DONTWAIT)
        files = [file for _, _, data in control for (file,) in NUMBER.iter_unpack(data)]
        if files and size >= HEAD.size:
            try:
                result, data = self._answer(bytes(self._room[:size]), files[-1])
            except OSError as error:
                result, data = -(error.errno or errno.EIO), b""
            with suppress(BrokenPipeError):
                os.write(files[0], RESULT.pack(result) + data)
        for file in files:
            os.close(file)

    def _answer(self, request: bytes, file: int) -> tuple[int, bytes]:
        kind, subject, size, process, name = HEAD.unpack_from(request)
        node = self._nodes.get(name.rstrip(b"\0"))
        if kind == Request.IOCTL and node and node.connection:
            self._files.processes[process] = None
            return node.ioctl(process, subject, request[HEAD.size :])
        if kind == Request.MAP and node:
            node.map(process, subject, size, file)
        elif kind == Request.UNMAP:
            for each in self._nodes.values():
                each.unmap(process, subject, size)
        elif kind == Request.KERNEL_FILE:
            self._files.add_opened(Path(f"/proc/self/fd/{file}"))
        else:
            raise refused(errno.ENODEV)
        return 0, b""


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
