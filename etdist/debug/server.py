"""Serves one GDB, on loopback."""

import shlex
import socket
import tempfile
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from etdist.debug.packets import Connection
from etdist.debug.player import Player
from etdist.debug.stub import Stub
from etdist.driver.replay import Source, recording_of
from etdist.driver.run import Run
from etdist.errors import InputError
from etdist.host.values import whole_number
from etdist.jobs.recording import Recording

LOOPBACK = "127.0.0.1"
READ_ONLY = "set may-write-memory off"  # or a refused write reads like a bad address


def serve(
    source: Source | Recording, port: int = 0, tell: Callable[[str], object] = print
) -> Run | None:
    """Wait for GDB, and `tell` the command that starts it. Port 0 is any that is free.

    Returns the run, or raises its error, unless GDB leaves before the end without detaching.
    """
    recording = source if isinstance(source, Recording) else recording_of(source)
    try:
        listener = socket.create_server((LOOPBACK, whole_number("port", port, 0, 65535)))
    except OSError as error:
        raise InputError(f"cannot listen on port {port}: {error.strerror}") from None
    with listener, closing(Player(recording)) as player, tempfile.TemporaryDirectory() as folder:
        (symbols := Path(folder, "kernel.elf")).write_bytes(recording.job.kernel.elf.data)
        target = f"target remote {LOOPBACK}:{listener.getsockname()[1]}"
        tell(shlex.join(["gdb-multiarch", str(symbols), "-ex", READ_ONLY, "-ex", target]))
        peer, _ = listener.accept()
        listener.close()
        goes_on = False
        with peer, suppress(ConnectionError):
            goes_on = Stub(player, Connection(peer)).serve()
        if not goes_on:
            return None
        run, failure = player.play_out()
    if failure:
        raise failure
    return run
