"""Keeps Ctrl-C out of code that it would leave half done."""

import _signal  # `signal` wraps each call in lookups that would show in a short launch
import threading
from contextlib import ContextDecorator
from types import FrameType
from typing import Self


class uninterrupted(ContextDecorator):
    """Ctrl-C takes effect when the block ends, so the block must be short.

    Python's conditions, futures and threads need it, or it can leave their locks held.
    """

    def _recreate_cm(self) -> Self:
        return type(self)()

    def __enter__(self) -> None:
        self._presses: list[FrameType | None] = []
        self._handler = _signal.getsignal(_signal.SIGINT)
        if threading.current_thread() is threading.main_thread() and callable(self._handler):
            presses = self._presses
            _signal.signal(_signal.SIGINT, lambda _, frame: presses.append(frame))
        else:
            self._handler = None

    def __exit__(self, *_: object) -> None:
        if self._handler:
            _signal.signal(_signal.SIGINT, self._handler)
            if self._presses:
                self._handler(_signal.SIGINT, self._presses.pop())
