"""The connection between the NoC and another machine's relay, which carries batches of letters.

The relay listens at Ray's address for its machine, and only until the NoC has come. Each proves to
the other that it has a key, which is new for each connection and travels only through Ray.
"""

import abc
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
from noc import batches, mailboxes
from noc.mailboxes import AT_ONCE, HOST_BELL
from noc.native.containers import contents
from noc.native.routines import Owner
from noc.native.structs import pointer_to, reserve, size_of

CONNECT_SECONDS = 15
# A connection that takes nothing for this long is broken. Ray's own may be well meanwhile.
STALL_SECONDS = 60
# A relay waits this long for its other shires, so that their answers share a batch.
LINGER_NS = 200_000
# A batch starts with a mailbox's number, and any other message with this.
NOTE = b"\xff"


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

    def __init__(self, mail: Mail, shires: int) -> None:
        self._mail, self._memory = mail, reserve(size_of(batches.Batcher))
        self._batcher = batches.Batcher(pointer_to(self._memory))
        self._batcher.room, self._batcher.shires = mail.room, shires
        self._batching, self._sending = threading.Lock(), threading.Lock()
        self._lines: list[socket.socket] = []
        self._threads: list[threading.Thread] = []

    def close(self) -> None:
        self._end()
        while self._threads:
            self._threads.pop().join()
        for line in self._lines:
            line.close()

    def _release(self) -> None:
        batches.close_batcher(self._batcher)

    def _end(self) -> None:
        self._mail.close()
        for line in list(self._lines):
            _hang_up(line)

    def _spawn(self, work: Callable[..., None], *arguments: Any) -> None:
        thread = threading.Thread(target=work, args=arguments, daemon=True)
        thread.start()
        self._threads.append(thread)

    def _carry(self, connection: Connection) -> None:
        self._connection = connection
        for work in self._send_batches, self._take_batches:
            self._spawn(self._until_broken, work)

    def _until_broken(self, work: Callable[[], None]) -> None:
        try:
            with suppress(OSError, EOFError):
                work()
        finally:
            self._end()

    def _send_batches(self) -> None:
        while boxes := self._await_boxes():
            with self._batching:
                batches.gather(self._batcher, boxes)
            with self._sending:
                self._connection.send_bytes(contents(self._batcher.batch).data)

    def _take_batches(self) -> None:
        while True:
            self._take(self._connection.recv_bytes())

    def _scatter(self, batch: bytes) -> int:
        source = pointer_to(np.frombuffer(batch, np.uint8))
        with self._batching:
            return batches.scatter(self._batcher, source, len(batch))

    @abc.abstractmethod
    def _await_boxes(self) -> int: ...

    @abc.abstractmethod
    def _take(self, message: bytes) -> None: ...


class NocBridge(Bridge):
    """It stands in for the far shires, as the server of their mailboxes."""

    def __init__(self, mail: Mail, door: Door) -> None:
        super().__init__(mail, door.shires)
        self._bell = mailboxes.serve_together(mail.board, door.shires)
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
        """The relay takes it before any later batch."""
        with self._sending, suppress(OSError):  # the other thread sees a broken connection too
            self._connection.send_bytes(NOTE + pickle.dumps(note, pickle.HIGHEST_PROTOCOL))

    def _await_boxes(self) -> int:
        return mailboxes.await_boxes(self._mail.board, self._bell)

    def _take(self, message: bytes) -> None:
        mailboxes.answer(self._mail.board, self._scatter(message), AT_ONCE)


class RelayBridge(Bridge):
    """It stands in for the NoC and the driver, as the client of its machine's shires."""

    def __init__(self, mail: Mail, shires: int, host: str, on_note: Callable[[Any], None]) -> None:
        super().__init__(mail, shires)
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

    def _await_boxes(self) -> int:
        return mailboxes.await_company(self._mail.board, LINGER_NS)

    def _take(self, message: bytes) -> None:
        if message.startswith(NOTE):
            self._on_note(pickle.loads(memoryview(message)[len(NOTE) :]))
        else:
            mailboxes.ask(self._mail.board, self._scatter(message), HOST_BELL)
