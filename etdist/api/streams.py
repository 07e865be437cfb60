"""Queues of copies and launches, which run in order while the program goes on."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.api.buffers import Buffer, Kernel
from etdist.driver.commands import Command, CommandFailure, Queue
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.peers import give_copies
from etdist.driver.run import Run
from etdist.errors import InputError
from etdist.host.values import as_bytes, check_seconds
from noc.native.interrupts import uninterrupted

T = TypeVar("T")
# A queue outlives its Stream while it has commands, or the program holds one of its events.
_queues: weakref.WeakKeyDictionary[Queue, Dispatcher] = weakref.WeakKeyDictionary()


class Event(Generic[T]):
    """A command in a stream."""

    def __init__(self, command: Command, dispatcher: Dispatcher) -> None:
        self._command, self._dispatcher = command, dispatcher

    def done(self) -> bool:
        return self._dispatcher.queues.poll(self._command)

    def wait(self, timeout: float | None = None) -> T:
        """The command's result, or its error. After a `TimeoutError` it goes on."""
        check_seconds("timeout", timeout or None)
        self._dispatcher.wait(self._command, timeout)
        result: T = self._command.result()
        return result

    def abort(self) -> None:
        """Stop the command, or skip it. It fails with `Aborted`, unless it ends first."""
        self._dispatcher.queues.abort([self._command])


class Stream:
    """After a command fails, the next are skipped until `wait` has raised its error."""

    def __init__(self, device: Any, dispatcher: Dispatcher) -> None:
        self._queue = Queue(is_stream=True)
        self._device, self._dispatcher = device, dispatcher
        self._unseen: Command | None = None  # the last one given since `wait`
        with dispatcher.queues.lock:
            _queues[self._queue] = dispatcher

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            if kind is None:
                self.wait()
        finally:
            report(_close({self._queue: self._dispatcher}), may_raise=False)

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
        if between_cards := self._device._peer_copy(target, source, **part):
            return self._add(Command(None), partial(give_copies, self._dispatcher, [between_cards]))
        return self._add(Command(lambda: self._device.copy(target, source, **part)))

    def launch(self, kernel: Kernel, *arguments: Any, **options: Any) -> Event[Run]:
        """As `Device.launch`, with the kernel's arguments as they are now."""
        return self._add(self._device._command_for(kernel, *arguments, **options))

    def wait_for(self, other: Event[Any]) -> Event[None]:
        """Hold later commands back until another stream's event is done. Its failure is ours."""
        if not isinstance(other, Event):
            raise InputError(f"expected an event, not {type(other).__name__}")
        if other._dispatcher not in (self._dispatcher, *self._dispatcher.cards):
            raise InputError("this event belongs to another Device")
        return self._add(Command(None, after=other._command))

    def wait(self, timeout: float | None = None) -> None:
        """Wait for every command so far, and raise the first error since the last `wait`."""
        check_seconds("timeout", timeout or None)
        if last := self._unseen:  # watchers must hear of the wait even if it is long done
            self._dispatcher.wait(last, timeout)
            self._unseen = None if self._unseen is last else self._unseen
        failure, self._queue.failure = self._queue.failure, None
        if failure:
            raise failure.take()

    def abort(self) -> None:
        """Abort every command so far."""
        self._dispatcher.queues.abort(self._queue.commands)

    def close(self) -> None:
        """Abort what is left, and take no more. Raise a failure that nobody has waited for."""
        report(_close({self._queue: self._dispatcher}), may_raise=True)

    def _add(self, command: Command, give: Callable[[Command], None] | None = None) -> Event[Any]:
        if not self._queue.is_open:
            raise InputError("this stream is closed")
        command.queue = self._queue
        with uninterrupted():
            (give or self._dispatcher.submit)(command)
            self._unseen = command
        return Event(command, self._dispatcher)


def close_streams(*dispatchers: Dispatcher) -> list[CommandFailure]:
    """Gives the failures that the program has not seen."""
    return _close({queue: its for queue, its in _queues.copy().items() if its in dispatchers})


def report(failures: list[CommandFailure], *, may_raise: bool) -> None:
    """Raise the first if that is allowed, and show the others."""
    first = failures[0].take() if may_raise and failures else None
    for failure in failures:
        failure.show()
    if first:
        first.add_note("a stream's command failed so, and nobody waited for it")
        raise first


def _close(queues: dict[Queue, Dispatcher]) -> list[CommandFailure]:
    """All are aborted first, since one may be waiting for another."""
    queues = {queue: its for queue, its in queues.items() if not its.queues.is_inherited}
    for queue, dispatcher in queues.items():
        queue.is_open = False
        dispatcher.queues.abort(queue.commands)
    for queue, dispatcher in queues.items():
        _finish(queue, dispatcher)
    return [queue.failure for queue in queues if queue.failure and queue.failure.is_unseen]


def _finish(queue: Queue, dispatcher: Dispatcher) -> None:
    with dispatcher.queues.lock:
        commands = list(queue.commands)
    for last in commands[-1:]:
        dispatcher.wait(last)


def _close_at_exit() -> None:
    report(_close(dict(_queues)), may_raise=False)


# `atexit` comes too late: Python first joins the threads, and a kernel may never end.
threading._register_atexit(_close_at_exit)  # type: ignore[attr-defined]
