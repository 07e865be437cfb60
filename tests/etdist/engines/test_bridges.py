"""The connection between two machines, with both ends in this process."""

import socket
from contextlib import ExitStack, closing

import pytest

from etdist.engines import runtime
from etdist.engines.cluster.bridges import NocBridge, RelayBridge
from etdist.engines.cluster.mail import Mail
from noc import mailboxes
from tests.etdist.engines.faults import PATIENCE_SECONDS, eventually

SHIRES = 0, 5, 31
MASK = sum(1 << shire for shire in SHIRES)


class Ends(ExitStack):
    def __init__(self):
        super().__init__()
        runtime.load()
        self.near, self.far, self.notes = Mail(), Mail(), []
        relay = RelayBridge(self.far, MASK, "127.0.0.1", self.notes.append)
        self.relay = self.enter_context(closing(relay))

    def connect(self):
        return self.enter_context(closing(NocBridge(self.near, self.relay.door)))

    def serve(self, shire):
        assert mailboxes.await_boxes(self.far.board, shire) == 1 << shire
        letter = mailboxes.first_letter(self.far.room, shire)
        self.far.serve_call(letter, lambda _: lambda number: number + shire)


@pytest.fixture
def ends():
    with Ends() as made:
        yield made


def test_the_requests_for_a_machine_go_as_one_batch(ends):
    ends.connect()
    ends.near.call(MASK, "add", 100)
    asked = sum(ends.near.board.mailboxes[shire].nbytes for shire in SHIRES)
    for shire in SHIRES:
        ends.serve(shire)
    assert ends.near.has_answers(PATIENCE_SECONDS)
    assert [ends.near.result(shire) for shire in SHIRES] == [100, 105, 131]
    assert ends.relay._wire.arrived.used == asked


def test_notes_arrive_whole_and_in_order(ends):
    bridge, notes = ends.connect(), ["first", bytes(range(256)) * 100_000, None]
    for note in notes:
        bridge.tell(note)
    eventually(lambda: len(ends.notes) == len(notes), 0.01)
    assert ends.notes == notes


def test_only_a_caller_with_the_key_gets_in(ends):
    door = ends.relay.door
    assert door.address[0] == "127.0.0.1"
    with socket.create_connection(door.address):  # this one never speaks
        with pytest.raises(ConnectionError, match="rejected"):
            NocBridge(Mail(), door._replace(key=b"wrong"))
        ends.connect().tell("heard")
        eventually(lambda: ends.notes == ["heard"], 0.01)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(door.address)


def test_a_broken_connection_closes_both_boards(ends):
    ends.connect()
    ends.relay.close()
    eventually(lambda: ends.near.board.is_closed, 0.01)
    assert ends.far.board.is_closed
