"""The framing of GDB's remote protocol."""

import re
import select
import socket

LONGEST_PACKET = 1 << 14
INTERRUPT = b"\x03"
_PACKET = re.compile(rb"\$([^#$]*)#..", re.DOTALL)


class Connection:
    """TCP already checks and repeats, so checksums are sent but not compared."""

    def __init__(self, peer: socket.socket) -> None:
        self._peer, self._received = peer, b""
        self.acknowledges = True
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def receive(self) -> str:
        """Raises ConnectionError once the peer has gone."""
        while not (packet := _PACKET.search(self._received)):
            self._read()
        self._received = self._received[packet.end() :]
        if self.acknowledges:
            self._peer.sendall(b"+")
        return packet[1].decode("latin-1")

    def send(self, text: str) -> None:
        data = text.encode()
        self._peer.sendall(b"$%b#%02x" % (data, sum(data) % 256))

    def say(self, text: str) -> None:
        """Show text on GDB's console."""
        for line in text.splitlines():
            self.send("O" + f"{line}\n".encode().hex())

    def is_interrupted(self) -> bool:
        """Whether Ctrl-C was pressed since the last packet."""
        if select.select([self._peer], [], [], 0)[0]:
            self._read()
        return INTERRUPT in self._received

    def _read(self) -> None:
        data = self._peer.recv(LONGEST_PACKET)
        if not data:
            raise ConnectionError("GDB has gone")
        self._received = self._received[-2 * LONGEST_PACKET :] + data
