"""Keeps Ctrl-C out of code that it would leave half done."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends, so the block must be short.

    Python's conditions, futures and threads need it, or it can leave their locks held.
    """
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    presses: list[FrameType | None] = []
    signal.signal(signal.SIGINT, lambda _, frame: presses.append(frame))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if presses:
            handler(signal.SIGINT, presses.pop())
