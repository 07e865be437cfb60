"""Queues of copies and launches, which run in order while the program goes on."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.commands import Command, Launch, Queue
from etdist.dispatcher import Dispatcher
from etdist.errors import InputError
from etdist.loader import Buffer, Kernel
from etdist.request import Request
from etdist.run import Run
from etdist.values import as_bytes, check_seconds

if TYPE_CHECKING:
    from etdist.device import Device

T = TypeVar("T")
_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


class Event(Generic[T]):
    """A command in a stream."""

    def __init__(self, command: Command, dispatcher: Dispatcher) -> None:
        self._command, self._dispatcher = command, dispatcher

    def done(self) -> bool:
        return self._dispatcher.backlog.glance(self._command)

    def wait(self, timeout: float | None = None) -> T:
        """The command's result, or its error. After a `TimeoutError` it goes on."""
        check_seconds("timeout", timeout or None)
        self._dispatcher.wait(self._command, timeout)
        result: T = self._command.result()
        return result

    def abort(self) -> None:
        """Stop the command, or skip it. It fails with `Aborted`, unless it ends first."""
        self._dispatcher.backlog.abort([self._command])


class Stream:
    """After a command fails, the next are skipped until `wait` has raised its error."""

    def __init__(
        self, device: Device, dispatcher: Dispatcher, command_for: Callable[[Request], Launch]
    ) -> None:
        self._queue = Queue(stream=self)
        self._device, self._dispatcher, self._command_for = device, dispatcher, command_for
        self._is_open = True
        _streams.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.wait()
        finally:
            self.close()

    def write(self, buffer: Buffer, data: Any, *, offset: int = 0) -> Event[None]:
        """As `Device.write`, of the data as it is now."""
        copy = as_bytes("data to write", data).copy()
        return self._add(Command(lambda: self._device.write(buffer, copy, offset=offset)))

    def download(
        self, buffer: Buffer, dtype: DTypeLike = np.uint8, **part: Any
    ) -> Event[NDArray[Any]]:
        """As `Device.download`."""
        return self._add(Command(lambda: self._device.download(buffer, dtype, **part)))

    def copy(self, target: Buffer, source: Buffer, **part: Any) -> Event[None]:
        """As `Device.copy`."""
        return self._add(Command(lambda: self._device.copy(target, source, **part)))

    def launch(self, kernel: Kernel, *arguments: Any, **options: Any) -> Event[Run]:
        """As `Device.launch`, with the kernel's arguments as they are now."""
        request = Request(self._device.config, kernel, *arguments, **options)
        return self._add(self._command_for(request))

    def wait_for(self, other: Event[Any]) -> Event[None]:
        """Hold later commands back until another stream's event is done. Its failure is ours."""
        if not isinstance(other, Event):
            raise InputError(f"expected an event, not {type(other).__name__}")
        if other._dispatcher is not self._dispatcher:
            raise InputError("this event belongs to another Device")
        return self._add(Command(after=other._command))

    def wait(self, timeout: float | None = None) -> None:
        """Wait for every command so far, and raise the first error since the last `wait`."""
        check_seconds("timeout", timeout or None)
        self._finish(timeout)
        failure, self._queue.failure = self._queue.failure, None
        if failure:
            raise failure

    def abort(self) -> None:
        """Abort every command so far."""
        self._dispatcher.backlog.abort(self._queue.commands)

    def close(self) -> None:
        """Abort what is left, and take no more."""
        close_streams([self])

    def _finish(self, timeout: float | None = None) -> None:
        for last in list(self._queue.commands)[-1:]:
            self._dispatcher.wait(last, timeout)

    def _add(self, command: Command) -> Event[Any]:
        if not self._is_open:
            raise InputError("this stream is closed")
        command.queue = self._queue
        self._dispatcher.submit(command)
        return Event(command, self._dispatcher)


def close_streams(streams: Iterable[Stream]) -> None:
    """All are aborted first, since one may be waiting for another."""
    for stream in (listed := list(streams)):
        stream._is_open = False
        stream.abort()
    for stream in listed:
        stream._finish()


# `atexit` comes too late: Python first joins the threads, and a kernel may never end.
threading._register_atexit(close_streams, _streams)  # type: ignore[attr-defined]
