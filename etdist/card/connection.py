"""The server's end of an open device node, down which the card's responses go."""

import fcntl
import select
import socket
import struct
import termios
import threading
from collections import deque
from contextlib import suppress
from functools import cache


class Connection:
    """Any thread may send. A response that the socket has no room for waits here."""

    def __init__(self, accepted: socket.socket, poller: select.epoll) -> None:
        self.socket, self._poller = accepted, poller
        accepted.setblocking(False)
        poller.register(accepted, select.EPOLLHUP)
        self._backlog = deque[bytes]()
        self._lock = threading.RLock()
        self._awaits_room = False

    def send(self, response: bytes) -> None:
        with self._lock:
            if self.socket.fileno() >= 0:
                self._backlog.append(response)
                self.send_backlog()

    def send_backlog(self) -> None:
        with self._lock:
            with suppress(BlockingIOError, ConnectionError):
                while self._backlog:
                    self.socket.send(self._backlog[0])
                    self._backlog.popleft()
            if self._awaits_room != bool(self._backlog):
                self._awaits_room = bool(self._backlog)
                self._poller.modify(self.socket, select.EPOLLOUT * self._awaits_room)

    @property
    def unread(self) -> int:
        """How many responses the program has yet to pop."""
        with self._lock:
            if self.socket.fileno() < 0:
                return 0
            return len(self._backlog) + -(-_bytes_held(self.socket) // _bytes_for_one())

    @property
    def has_hung_up(self) -> bool:
        watch = select.poll()
        watch.register(self.socket, select.POLLHUP)
        return bool(watch.poll(0))

    def close(self) -> None:
        with self._lock:
            self._poller.unregister(self.socket)
            self.socket.close()


def _bytes_held(sender: socket.socket) -> int:
    return int(struct.unpack("i", fcntl.ioctl(sender, termios.TIOCOUTQ, bytes(4)))[0])


@cache
def _bytes_for_one() -> int:
    """The kernel holds the same amount for every message as short as a response."""
    sender, receiver = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with sender, receiver:
        sender.send(bytes(64))
        return _bytes_held(sender)
