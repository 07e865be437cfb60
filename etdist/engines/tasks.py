"""Independent pieces of work, on this machine's cores or as Ray tasks."""

import threading
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from typing import Any, Protocol, TypeVar

from etdist.engines import runtime
from etdist.engines.ray_session import session
from etdist.errors import ClusterError, Error
from etdist.host.cores import usable_cores
from noc.native import address_space
from noc.native.interrupts import uninterrupted

WORKER_BYTES = 2 << 30  # of address space, for a full chip and its data

T = TypeVar("T")
Result = TypeVar("Result", covariant=True)


class Worker(Protocol[Result]):
    """What one core keeps from one item to the next."""

    def work(self, item: Any, checkpoint: Callable[[], None]) -> Result:
        """Call `checkpoint` now and then. It raises once the result is no longer wanted."""

    def close(self) -> None: ...


class _Cancelled(Exception):
    pass


def on_threads(
    new_worker: Callable[[], Worker[T]], items: Iterable[Any], threads: int | None
) -> Generator[T, None, None]:
    """The results, in order. Closing the generator ends the work."""
    own, is_cancelled = threading.local(), threading.Event()

    def checkpoint() -> None:
        if is_cancelled.is_set():
            raise _Cancelled

    def work(item: Any) -> T:
        if not hasattr(own, "worker"):
            own.worker = workers.enter_context(closing(new_worker()))
        result: T = own.worker.work(item, checkpoint)
        return result

    with ExitStack() as workers:
        threads = threads or usable_cores()
        if nbytes := address_space.limit():
            threads = min(threads, max(nbytes // WORKER_BYTES, 1))
        pool = ThreadPoolExecutor(threads, "etdist-task")
        try:
            with uninterrupted():
                results = pool.map(work, items)
            yield from results
        finally:
            is_cancelled.set()
            pool.shutdown(cancel_futures=True)


def on_ray(
    new_worker: Callable[[], Worker[T]], items: Iterable[Any], address: str | None
) -> Generator[T, None, None]:
    """As `on_threads`. `new_worker` travels once to each node, and is called once per process."""
    with session(address) as ray:
        shared, task = ray.put((runtime.load(), new_worker)), ray.remote(num_cpus=1)(_work_in_task)
        pending = [task.remote(shared.hex(), shared, item) for item in items][::-1]
        try:
            while pending:
                result = ray.get(pending[-1])
                pending.pop()
                yield result
        except ray.exceptions.RayError as error:
            if isinstance(cause := getattr(error, "cause", None), Error):
                raise cause from None
            raise ClusterError(f"a Ray task failed: {error}") from error
        finally:
            for reference in pending:
                ray.cancel(reference, force=True)


_latest_worker: dict[str, Worker[Any]] = {}


def _work_in_task(
    key: str, shared: tuple[runtime.Compiled, Callable[[], Worker[T]]], item: Any
) -> Any:
    compiled, new_worker = shared
    runtime.load(compiled)
    if key not in _latest_worker:
        if _latest_worker:
            _latest_worker.popitem()[1].close()
        _latest_worker[key] = new_worker()
    return _latest_worker[key].work(item, lambda: None)
