"""The commands that a Device has yet to finish, and who waits for them. Threads share it."""

import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from etdist.driver.commands import Command, Launch, Queue
from etdist.driver.flight import Flight
from etdist.errors import Aborted, InputError
from noc.native.interrupts import uninterrupted
from noc.router import MOST_TEAMS

Running = Mapping[Launch, Flight]


class Obstacle(NamedTuple):
    command: Command
    why: str = ""  # if it is a launch that is running


class _Wait(NamedTuple):
    command: Command
    thread: threading.Thread | None  # if it has no timeout


class Backlog:
    def __init__(self) -> None:
        self._process = os.getpid()
        self._lock = threading.RLock()  # Ctrl-C can break into the `with` of a Condition
        self._changed = threading.Condition(self._lock)
        self.queues: dict[Queue, None] = {}  # those that have commands
        self._waits: list[_Wait] = []
        self._glance: Command | None = None  # the program has asked whether it is done
        self._numbers = itertools.count()

    @property
    def is_inherited(self) -> bool:
        """Through a fork, which copies none of the threads that do the work."""
        return self._process != os.getpid()

    @property
    def lock(self) -> "threading.RLock":
        """Every use of a Device takes it, so this is where a forked child is refused."""
        if self.is_inherited:
            raise InputError("this Device was opened before a fork; open another in this process")
        return self._lock

    def add(self, command: Command) -> None:
        with self.lock:
            command.number = next(self._numbers)
            command.queue.commands.append(command)
            self.queues[command.queue] = None
            self._changed.notify_all()

    def remove(self, head: Command) -> None:
        head.release()
        with self.lock:
            if self._glance is head:
                self._glance = None
            if len(head.queue.commands) == 1:
                self.queues.pop(head.queue, None)
            head.is_done = True
            head.queue.commands.popleft()
            self._changed.notify_all()

    def abort(self, commands: Iterable[Command]) -> None:
        with self.lock:
            for command in commands:
                command.interrupt(Aborted("the command was aborted"))
            self._changed.notify_all()

    def glance(self, command: Command) -> bool:
        with self.lock:
            if not command.is_done:
                self._glance = command
                self._changed.notify_all()
            return command.is_done

    def await_change(self, seconds: float) -> None:
        """With the lock held."""
        with uninterrupted():
            self._changed.wait(seconds)

    @contextmanager
    def waiting_for(self, command: Command, timeout: float | None = None) -> Iterator[None]:
        wait = _Wait(command, threading.current_thread() if timeout is None else None)
        with self.lock:
            self._waits.append(wait)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self.lock:
                self._waits.remove(wait)

    def take_wanted(self) -> Command | None:
        """One that the program waits for, or has asked about since the last call."""
        with self.lock:
            wanted, self._glance = [*(wait.command for wait in self._waits), self._glance], None
            return next((each for each in wanted if each and not each.is_done), None)

    def may_grow(self) -> bool:
        """Whether any of the program's threads could still give a command."""
        with self.lock:
            stuck = {wait.thread for wait in self._waits if not wait.command.is_done}
        return any(
            each.is_alive() and not (each.daemon or each.name.startswith("etdist") or each in stuck)
            for each in threading.enumerate()
        )

    def heads(self, running: Running) -> list[Command]:
        """Those that have not begun, oldest first."""
        with self.lock:
            heads = [queue.commands[0] for queue in list(self.queues)]
        return sorted((each for each in heads if each not in running), key=lambda c: c.number)

    def oldest_ready(self, running: Running) -> Command | None:
        return next((each for each in self.heads(running) if not obstacle(each, running)), None)


def obstacle(command: Command, running: Running) -> Obstacle | None:
    if command is not command.queue.commands[0]:
        return Obstacle(command.queue.commands[0])
    if command.is_skipped:
        return None
    if command.after:
        return None if command.after.is_done else Obstacle(command.after)
    for launch, flight in running.items():
        if why := command.clash(flight.job):
            return Obstacle(launch, why)
    if isinstance(command, Launch) and len(running) == MOST_TEAMS:
        return Obstacle(next(iter(running)), f"only {MOST_TEAMS} run at once")
    return None
