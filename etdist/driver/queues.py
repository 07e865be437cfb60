"""The commands that a Device has yet to finish, and who waits for them. Threads share it."""

import itertools
import os
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from etdist.driver.commands import Command, Queue, Watcher
from etdist.driver.launch import ALONE, Launch
from etdist.driver.order import ProgramOrder
from etdist.errors import Aborted, InputError
from noc.native.interrupts import uninterrupted
from noc.router import MOST_TEAMS

Running = Sequence[Launch]


class Obstacle(NamedTuple):
    command: Command
    why: str = ""  # if it is a launch that is running


class _Wait(NamedTuple):
    command: Command
    thread: threading.Thread | None  # if it has no timeout


class Host:
    """The program's side, which the cards of a machine share."""

    def __init__(self) -> None:
        self.lock = threading.RLock()  # Ctrl-C can break into the `with` of a Condition
        self.changed = threading.Condition(self.lock)
        self.waits: list[_Wait] = []
        # For each card, a command that the program has asked about since that card last looked.
        self.polled: list[Command | None] = []
        self.numbers, self.order = itertools.count(), ProgramOrder()


class CommandQueues:
    def __init__(self, host: Host) -> None:
        self._process, self.host, self.card = os.getpid(), host, len(host.polled)
        host.polled.append(None)
        self._lock, self._changed, self._waits = host.lock, host.changed, host.waits
        self.active: dict[Queue, None] = {}  # those that have commands
        self.watchers: list[Watcher] = []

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
            command.number, command.card = next(self.host.numbers), self.card
            command.queue.commands.append(command)
            self.active[command.queue] = None
            for watcher in self.watchers:
                watcher.given(command)
            self._changed.notify_all()

    def remove(self, command: Command) -> None:
        on_done = command.on_done
        command.release()
        with self.lock:
            if command in (polled := self.host.polled):
                polled[:] = [None if each is command else each for each in polled]
            if len(command.queue.commands) == 1:
                self.active.pop(command.queue, None)
            command.is_done = True
            command.queue.commands.remove(command)
            self._changed.notify_all()
        on_done()

    def abort(self, commands: Iterable[Command]) -> None:
        with self.lock:
            for command in commands:
                command.interrupt(Aborted("the command was aborted"))
            self._changed.notify_all()

    def poll(self, command: Command) -> bool:
        """Whether it is done. The program wants it, or has now seen that."""
        with self.lock:
            for watcher in self.watchers if command.is_done else ():
                watcher.seen(command)
            if not command.is_done:
                self.host.polled[:] = [command] * len(self.host.polled)
                self._changed.notify_all()
            return command.is_done

    def await_change(self, seconds: float) -> None:
        """The caller holds the lock."""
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

    def take_wanted(self) -> list[Command]:
        """The commands that the program waits for, or has asked about since the last call."""
        with self.lock:
            wanted = [*(wait.command for wait in self._waits), self.host.polled[self.card]]
            self.host.polled[self.card] = None
            wanted += (queue.commands[0] for queue in self.active if queue.is_cards)
            return [each for each in wanted if each and not each.is_done]

    def may_get_more(self) -> bool:
        """Whether any of the program's threads could still give a command."""
        with self.lock:
            stuck = {wait.thread for wait in self._waits if not wait.command.is_done}
        return any(
            each.is_alive() and not (each.daemon or each.name.startswith("etdist") or each in stuck)
            for each in threading.enumerate()
        )

    def heads(self, running: Running) -> list[Command]:
        """The first command of each queue that has not begun, oldest first."""
        with self.lock:
            heads = [
                next((each for each in queue.commands if each not in running), None)
                for queue in list(self.active)
            ]
        return sorted(filter(None, heads), key=lambda each: each.number)

    def oldest_ready(self, running: Running) -> Command | None:
        return next((each for each in self.heads(running) if not obstacle(each, running)), None)


def obstacle(command: Command, running: Running) -> Obstacle | None:
    """What keeps a command from starting now. These are all the rules of admission."""
    if command.is_barrier and command is not command.queue.commands[0]:
        return Obstacle(command.queue.commands[0])
    if command.after and not command.after.is_done and not command.is_skipped:
        return Obstacle(command.after)
    if not command.needs_chip:
        return None
    for launch in running:
        why = ALONE if launch.options.is_alone else command.clash(launch.job)
        if why := (isinstance(command, Launch) and command.why_not_beside(launch)) or why:
            return Obstacle(launch, why)
    if isinstance(command, Launch) and len(running) == MOST_TEAMS:
        return Obstacle(running[0], f"only {MOST_TEAMS} run at once")
    return None
