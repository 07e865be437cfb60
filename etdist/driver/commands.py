"""What a program asks of its Device, and the queues in which that waits."""

from __future__ import annotations

import copy
import logging
import os
import traceback
import weakref
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from etdist.check.race import Race
from etdist.driver.memory import Transfer
from etdist.driver.run import Run
from etdist.errors import Aborted, Error
from etdist.jobs.job import Job


class CommandFailure:
    """A command's error. A stream's is shown if it is dropped before the program has seen it."""

    def __init__(
        self, error: BaseException, *, is_unseen: bool, cause: CommandFailure | None
    ) -> None:
        self.error, self._cause = error, cause
        # A traceback holds the program's variables, and would keep a dropped Device alive.
        self._is_ours = type(error).__module__ == Error.__module__
        if self._is_ours:
            error.__traceback__ = None
        text = "".join(traceback.format_exception_only(error)) if is_unseen else ""
        self.show = weakref.finalize(self, _show, text.rstrip(), os.getpid())
        if not is_unseen:
            self.show.detach()

    @property
    def is_unseen(self) -> bool:
        return self.show.alive

    def take(self) -> BaseException:
        """The error, to raise in the program."""
        self.show.detach()
        if self._cause:
            self._cause.take()
        if not self._is_ours:
            return self.error
        error = copy.copy(self.error)
        error.__cause__ = self.error.__cause__
        return error


def _show(text: str, process: int) -> None:
    if process == os.getpid():
        logging.getLogger("etdist").error("etdist: nobody waited for a failed stream: %s", text)


@dataclass(eq=False)
class Queue:
    """Its commands run one after another. After one fails, the rest are skipped."""

    is_stream: bool = False
    # A card's queue only starts its commands in order, skips none, and is always waited for.
    is_cards: bool = False
    is_open: bool = True
    commands: deque[Command] = field(default_factory=deque)
    failure: CommandFailure | None = None


@dataclass(eq=False)
class Command:
    act: Callable[[], Any] | None = lambda: None  # while the chip stands still
    on_end: Callable[[], object] = lambda: None  # comes last, whatever the outcome
    on_done: Callable[[], object] = lambda: None  # once its result is there
    # Why it must wait for a launch that is running, if it must.
    clash: Callable[[Job], str | None] = lambda _: None
    after: Command | None = None  # it waits for this one, of any card, and shares its failure
    queue: Queue = field(default_factory=Queue)
    origin: Queue | None = None  # where the program gave it, if it waits elsewhere
    is_barrier: bool = True  # it waits for the end of all that come before it in its queue
    owner: object = None  # stays alive until the command is done
    number: int = 0  # in the order in which the program asked
    card: int = 0
    modelled: tuple[float, float, float] | None = None  # by a clock: when given, begun and ended
    transfers: list[Transfer] = field(default_factory=list)  # the copies that it made
    interruption: BaseException | None = None
    is_done: bool = False
    _result: Any = None
    _failure: CommandFailure | None = None

    @property
    def is_skipped(self) -> bool:
        """Whether it will end without acting, if it has not begun."""
        return bool(self.interruption or self.queue.failure)

    @property
    def needs_chip(self) -> bool:
        return bool(self.act) and not (self.is_skipped or (self.after and self.after._failure))

    def end_without_chip(self) -> None:
        """The outcome of one that is skipped, or only waits for another."""
        if self.interruption:
            raise self.interruption
        if self.queue.failure:
            raise Aborted("an earlier command of the stream failed") from self.queue.failure.error
        if self.after:
            self._failure = self.after._failure
            self.queue.failure = None if self.queue.is_cards else self._failure

    def interrupt(self, error: BaseException) -> None:
        self.interruption = self.interruption or error
        if isinstance(self.after, PeerStep):
            self.after.interrupt(error)

    def fail(self, error: BaseException) -> None:
        is_unseen = (self.origin or self.queue).is_stream and not isinstance(error, Aborted)
        cause = None if self.interruption else self.queue.failure
        self._failure = CommandFailure(error, is_unseen=is_unseen, cause=cause)
        if not self.queue.is_cards:
            self.queue.failure = self.queue.failure or self._failure

    def settle(self, outcome: Callable[[], Any], watchers: Iterable[Watcher]) -> None:
        try:
            with ExitStack() as afterwards:
                for watcher in reversed(list(watchers)):
                    afterwards.callback(watcher.ended, self)
                afterwards.callback(self.on_end)
                self._result = outcome()
        except BaseException as error:
            self.fail(error)

    def release(self) -> None:
        """Once it is done, it keeps neither its Device nor a large copy alive."""
        self.act = self.on_end = self.on_done = lambda: None
        self.clash, self.after, self.owner = lambda _: None, None, None

    def result(self) -> Any:
        if self._failure:
            raise self._failure.take()
        return self._result


@dataclass(eq=False, kw_only=True)
class PeerStep(Command):
    """One card's half of a copy between cards. It has a queue of its own."""

    source: int | None = None  # the card that the bytes come from, if this half writes them


class Watcher:
    """Hears of each command's life. A thread that gives or waits for one holds the queues' lock."""

    def given(self, command: Command) -> None:
        """The program has given it."""

    def ended(self, command: Command) -> None:
        """It has acted, or run. The chip stands still, and the program has not heard of it yet."""

    def found(self, run: Run, races: list[Race]) -> None:
        """The checker has more findings about a run, which may have ended some commands ago."""

    def seen(self, command: Command) -> None:
        """The program has learnt that it is done, perhaps not for the first time."""
