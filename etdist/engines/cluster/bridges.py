"""The connection between the NoC and another machine's relay, which carries batches of letters.

The relay listens at Ray's address for its machine, and only until the NoC has come. Each proves to
the other that it has a key, which is new for each connection and travels only through Ray.
"""

import os
import pickle
import secrets
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, answer_challenge, deliver_challenge
from typing import Any, NamedTuple

import numpy as np

from etdist.engines.cluster.mail import Mail
from noc import mailboxes, wires
from noc.mailboxes import HOST_BELL
from noc.native.containers import contents
from noc.native.routines import Owner
from noc.native.structs import pointer_to, reserve, size_of

CONNECT_SECONDS = 15
# A connection that takes nothing for this long is broken. Ray's own may be well meanwhile.
STALL_SECONDS = 60


class Door(NamedTuple):
    """Where a relay listens, and which shires are behind it."""

    address: tuple[str, int]
    key: bytes
    shires: int


def _connection_on(line: socket.socket) -> Connection:
    line.settimeout(None)
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, STALL_SECONDS * 1000)
    line.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, STALL_SECONDS)
    line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, True)
    return Connection(os.dup(line.fileno()))


def _hang_up(line: socket.socket) -> None:
    """This wakes the threads that wait on it, which closing it would not."""
    with suppress(OSError):
        line.shutdown(socket.SHUT_RDWR)


class Bridge(Owner):
    """One end. A thread sends what comes to its bell, and another delivers what arrives.

    If either fails, it closes the machine's board, which is how the driver hears of it.
    """

    def __init__(self, mail: Mail, shires: int, bell: int) -> None:
        self._mail, self._memory = mail, reserve(size_of(wires.Wire))
        self._wire = wires.Wire(pointer_to(self._memory))
        self._wire.bell = bell
        self._wire.batcher.room, self._wire.batcher.shires = mail.room, shires
        wires.open_wire(self._wire)
        self._lines: list[socket.socket] = []
        self._threads: list[threading.Thread] = []

    def close(self) -> None:
        self._end()
        while self._threads:
            self._threads.pop().join()
        for line in self._lines:
            line.close()

    def _release(self) -> None:
        wires.close_wire(self._wire)

    def _end(self) -> None:
        self._mail.close()
        for line in list(self._lines):
            _hang_up(line)

    def _spawn(self, work: Callable[..., None], *arguments: Any) -> None:
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _carry(self, connection: Connection) -> None:
        self._connection, self._wire.descriptor = connection, connection.fileno()
        for work in self._send, self._receive:
            self._spawn(self._until_broken, work)

    def _until_broken(self, work: Callable[[], None]) -> None:
        try:
            work()
        finally:
            self._end()

    def _send(self) -> None:
        wires.send_batches(self._wire)

    def _receive(self) -> None:
        wires.await_note(self._wire)  # only a relay gets any


class NocBridge(Bridge):
    """It stands in for the far shires, as the server of their mailboxes."""

    def __init__(self, mail: Mail, door: Door) -> None:
        super().__init__(mail, door.shires, mailboxes.serve_together(mail.board, door.shires))
        try:
            self._lines.append(socket.create_connection(door.address, CONNECT_SECONDS))
            connection = _connection_on(self._lines[0])
            answer_challenge(connection, door.key)
            deliver_challenge(connection, door.key)
        except (OSError, EOFError, AuthenticationError) as error:
            host, port = door.address
            raise ConnectionError(f"cannot reach port {port} of {host}: {error}") from error
        self._carry(connection)

    def tell(self, note: Any) -> None:
        """The relay takes it before any later batch. The other threads see a broken connection."""
        data = np.frombuffer(pickle.dumps(note, pickle.HIGHEST_PROTOCOL), np.uint8)
        wires.send_frame(self._wire, pointer_to(data), len(data), True)


class RelayBridge(Bridge):
    """It stands in for the NoC and the driver, as the client of its machine's shires."""

    def __init__(self, mail: Mail, shires: int, host: str, on_note: Callable[[Any], None]) -> None:
        super().__init__(mail, shires, HOST_BELL)
        self._on_note = on_note
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, 0), family=family)
        self._lines.append(listener)
        self.door = Door(listener.getsockname()[:2], secrets.token_bytes(), shires)
        self._spawn(self._listen, listener)

    def _listen(self, listener: socket.socket) -> None:
        """Each caller gets a thread, so that a silent one cannot keep the NoC out."""
        with suppress(OSError):
            while True:
                line, _ = listener.accept()
                threading.Thread(target=self._admit, args=(listener, line), daemon=True).start()

    def _admit(self, listener: socket.socket, line: socket.socket) -> None:
        try:
            connection = _connection_on(line)
            deliver_challenge(connection, self.door.key)
            _hang_up(listener)
            self._lines.append(line)
            answer_challenge(connection, self.door.key)
        except (OSError, EOFError, AuthenticationError):
            _hang_up(line)
            line.close()
        else:
            self._carry(connection)

    def _receive(self) -> None:
        while wires.await_note(self._wire):
            self._on_note(pickle.loads(contents(self._wire.arrived).data))
