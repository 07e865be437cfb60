"""What a program asks of its Device, and the queues in which that waits."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from etdist.errors import Aborted, KernelError
from etdist.job import Job
from etdist.run import Run

ALONE = "a launch with check, timing, stats or replay has the chip to itself"


@dataclass(eq=False)
class Queue:
    """Its commands run one after another. After one fails, the rest are skipped."""

    stream: object = None  # which stays alive with it, so that it can be closed
    commands: deque[Command] = field(default_factory=deque)
    failure: BaseException | None = None


@dataclass(eq=False)
class Command:
    act: Callable[[], Any] = lambda: None  # while the chip stands still
    # Why it must wait for a launch that is running, if it must.
    clash: Callable[[Job], str | None] = lambda _: None
    after: Command | None = None  # all that it does is wait for this one
    queue: Queue = field(default_factory=Queue)
    number: int = 0  # in the order in which the program asked
    interruption: BaseException | None = None
    is_done: bool = False
    _result: Any = None
    _error: BaseException | None = None

    @property
    def is_skipped(self) -> bool:
        """Of one that has not begun."""
        return bool(self.interruption or self.queue.failure)

    def end_without_chip(self) -> None:
        """The outcome of one that is skipped, or only waits for another."""
        if self.interruption:
            raise self.interruption
        if self.queue.failure:
            raise Aborted("an earlier command of the stream failed") from self.queue.failure
        if self.after:
            self.after.result()

    def interrupt(self, error: BaseException) -> None:
        self.interruption = self.interruption or error

    def fail(self, error: BaseException) -> None:
        self._error = error
        self.queue.failure = self.queue.failure or error

    def settle(self, outcome: Callable[[], Any]) -> None:
        try:
            self._result = outcome()
        except BaseException as error:
            self.fail(error)
        self.act = lambda: None  # it may hold a large copy

    def result(self) -> Any:
        if self._error:
            raise self._error
        return self._result


@dataclass(eq=False)
class Launch(Command):
    """`act` gives the job or, if the launch runs alone, the run."""

    timeout: float | None = None
    progress: Callable[[int], object] | None = None
    on_run: Callable[[Run], object] = lambda _: None  # even if it failed

    def report(self, retired: int) -> None:
        if self.interruption:
            raise self.interruption
        if self.progress:
            self.progress(retired)

    def settle(self, outcome: Callable[[], Any]) -> None:
        super().settle(outcome)
        if run := self._error.run if isinstance(self._error, KernelError) else self._result:
            self.on_run(run)
