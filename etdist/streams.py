"""Queues of copies and launches, which run in order while the program goes on."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from concurrent import futures
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import numpy as np
from numpy.typing import DTypeLike, NDArray

from etdist.errors import Aborted, InputError
from etdist.loader import Buffer, Kernel
from etdist.run import Run
from etdist.values import as_bytes, check_seconds

if TYPE_CHECKING:
    from etdist.device import Device

T = TypeVar("T")
POLL_SECONDS = 0.1
_streams: weakref.WeakSet[Stream] = weakref.WeakSet()


class Event(Generic[T]):
    """A command in a stream."""

    def __init__(self) -> None:
        self._future: futures.Future[T] = futures.Future()
        self._is_aborted = False

    def done(self) -> bool:
        return self._future.done()

    def wait(self, timeout: float | None = None) -> T:
        """The command's result, or its error. After a `TimeoutError` it goes on."""
        check_seconds("timeout", timeout)
        return self._future.result(timeout)

    def abort(self) -> None:
        """Stop the command, or skip it. It fails with `Aborted`, unless it ends first."""
        self._is_aborted = True

    def _check(self) -> None:
        if self._is_aborted:
            raise Aborted("the command was aborted")


class Stream:
    """After a command fails, the next are skipped until `wait` has raised its error."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._worker = futures.ThreadPoolExecutor(1, "etdist-stream")
        self._pending: dict[Event[Any], None] = {}
        self._failure: BaseException | None = None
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
        return self._add(lambda _: self._device.write(buffer, copy, offset=offset))

    def download(
        self, buffer: Buffer, dtype: DTypeLike = np.uint8, **part: Any
    ) -> Event[NDArray[Any]]:
        """As `Device.download`."""
        return self._add(lambda _: self._device.download(buffer, dtype, **part))

    def copy(self, target: Buffer, source: Buffer, **part: Any) -> Event[None]:
        """As `Device.copy`."""
        return self._add(lambda _: self._device.copy(target, source, **part))

    def launch(
        self,
        kernel: Kernel,
        args: Any = b"",
        shires: int | None = None,
        seed: int | None = None,
        *,
        progress: Callable[[int], object] | None = None,
        **options: Any,
    ) -> Event[Run]:
        """As `Device.launch`, with the arguments as they are now."""
        copy = as_bytes("args", args).copy()

        def launch(event: Event[Run]) -> Run:
            def on_progress(retired: int) -> None:
                event._check()
                if progress:
                    progress(retired)

            return self._device.launch(kernel, copy, shires, seed, progress=on_progress, **options)

        return self._add(launch)

    def wait_for(self, other: Event[Any]) -> Event[None]:
        """Hold later commands back until another stream's event is done. Its failure is ours."""
        if not isinstance(other, Event):
            raise InputError(f"expected an event, not {type(other).__name__}")

        def wait(event: Event[None]) -> None:
            while futures.wait([other._future], POLL_SECONDS).not_done:
                event._check()
            other.wait()

        return self._add(wait)

    def wait(self, timeout: float | None = None) -> None:
        """Wait for every command so far, and raise the first error since the last `wait`."""
        check_seconds("timeout", timeout)
        if futures.wait([each._future for each in list(self._pending)], timeout).not_done:
            raise TimeoutError(f"the stream is still busy after {timeout} s")
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def abort(self) -> None:
        """Abort every command so far."""
        for event in reversed(list(self._pending)):
            event.abort()

    def close(self) -> None:
        """Abort what is left, and take no more."""
        self.abort()
        self._worker.shutdown()

    def _add(self, command: Callable[[Event[T]], T]) -> Event[T]:
        event = Event[T]()
        self._pending[event] = None
        try:
            self._worker.submit(self._run, command, event)
        except RuntimeError:
            del self._pending[event]
            raise InputError("this stream is closed") from None
        return event

    def _run(self, command: Callable[[Event[T]], T], event: Event[T]) -> None:
        try:
            event._check()
            if self._failure:
                raise Aborted("an earlier command of the stream failed") from self._failure
            event._future.set_result(command(event))
        except BaseException as error:
            self._failure = self._failure or error
            event._future.set_exception(error)
        del self._pending[event]


def _close_all() -> None:
    for stream in list(_streams):
        stream.close()


# `atexit` comes too late: Python first joins the threads, and a kernel may never end.
threading._register_atexit(_close_all)  # type: ignore[attr-defined]
