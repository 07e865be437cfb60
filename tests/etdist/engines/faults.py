"""Does harm to a Device's actors while a launch is under way, however short that is."""

import os
import signal
import time
from contextlib import contextmanager
from pathlib import Path

from etdist.engines.ray_session import import_ray
from noc.mailboxes import ROUTER_BELL

PATIENCE_SECONDS = 600


def eventually(condition, pause=0.2):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(pause)


def pid_of(device, name):
    return import_ray().get(device._engine._pool[name].__ray_call__.remote(lambda _: os.getpid()))


def freeze(pid):
    os.kill(pid, signal.SIGSTOP)
    threads = Path(f"/proc/{pid}/task")
    eventually(lambda: all("T (" in (t / "status").read_text() for t in threads.iterdir()), 0.001)


@contextmanager
def once_begun(device, harm):
    """Call `harm` when the next launch has been handed to the NoC."""
    engine = device._engine

    def advance(seconds):
        del engine.advance
        harm()
        return engine.advance(seconds)

    engine.advance = advance
    yield
    assert "advance" not in vars(engine)


def midway(device, harm):
    """As `once_begun`, after some steps. Meanwhile the run waits for a frozen memory service."""

    def stall():
        service, router = pid_of(device, "the memory service"), device._engine._wiring.router
        eventually(lambda: router.steps, 0.001)
        freeze(service)
        harm()
        os.kill(service, signal.SIGCONT)

    return once_begun(device, stall)


def freeze_in_a_step(device, pid, node):
    """Stop an actor that has taken its mailbox, and not yet handed it back."""
    bells = device._engine._wiring.mail.board.bells

    def holds_it():
        freeze(pid)
        is_owed = (bells[ROUTER_BELL].owed[0] & ~bells[ROUTER_BELL].boxes[0]) >> node & 1
        if is_owed and not bells[node].boxes[0]:
            return True
        os.kill(pid, signal.SIGCONT)
        return False

    eventually(holds_it, 0.0005)
