"""Runs a Device's launches, at once if their shires differ."""

from collections.abc import Callable

from etdist.engines.base import Engine
from etdist.errors import KernelError
from etdist.execution import PROGRESS_SECONDS, OnProgress
from etdist.job import Job
from etdist.launch_options import private_memory
from etdist.loader import Kernel, Loader
from etdist.memory import Memory
from etdist.run import Run
from memsys.store import Store


class Launcher:
    def __init__(
        self, memory: Memory, loader: Loader, engine: Engine, another: Callable[[], Engine] | None
    ) -> None:
        """Without a way to open `another` engine, launches take turns."""
        self._memory, self._loader = memory, loader
        self._idle, self._another = [engine], another
        self._lock = memory.lock
        self.cycle = 0

    def wait_for_room(self, kernel: Kernel, mask: int, progress: OnProgress | None = None) -> None:
        """With the lock, wait until no launch is on these shires, or where this kernel must lie."""
        while True:
            self._loader.require_open()
            self._loader.require(kernel, Kernel)
            rivals = [each.loaded for each in self._loader.rivals(kernel)]
            if not any(
                loan.job.entry.shire_mask & mask or loan.job.kernel in rivals or not self._another
                for loan in self._memory.loans
            ):
                return
            self._lock.wait(PROGRESS_SECONDS)
            if progress:
                progress(0)

    def launch(
        self, prepare: Callable[[], Job], execute: Callable[[Engine, Store, Job], Run]
    ) -> Run:
        """A launch that clashes with another's writes runs again, and so comes after them."""
        while True:
            with self._lock:
                job, started = prepare(), self.cycle
                engine = self._another() if self._another and not self._idle else self._idle.pop()
                loan = self._memory.lend(job, private_memory(job.config))
            run, has_failed = None, True
            try:
                run, has_failed = execute(engine, loan.store, job), False
            except KernelError as error:
                run = error.run
                raise
            finally:
                with self._lock:
                    self._idle.append(engine)
                    self._lock.notify_all()
                    is_kept = self._memory.take_back(loan, despite_clash=has_failed)
                    if run and is_kept:
                        duration = run.cycles if run.timing else run.instructions
                        self.cycle = max(self.cycle, started + duration)
            if is_kept:
                return run

    def close(self) -> None:
        """With the lock."""
        self._lock.wait_for(lambda: not self._memory.loans)
        while self._idle:
            self._idle.pop().close()
