"""Takes a Device's commands to its chip, oldest first.

One thread at a time drives the chip: the caller while its command is the only one, and else a
thread of the dispatcher's. While a launch with a seed runs, commands come in only where the chip
rests, one at each rest, and the chip leaves a rest only for a command or for a program that waits.
So how long the program takes between its calls changes nothing.
"""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from etdist.commands import ALONE, Command, Launch, Queue
from etdist.engines.base import Engine
from etdist.errors import Aborted, Deadlock, InputError
from etdist.flight import Flight
from etdist.job import Job
from etdist.session import PROGRESS_SECONDS, Session
from memsys.store import Store
from noc.router import MOST_TEAMS, Stop

T = TypeVar("T")
# How long a sleeping chip waits for a program that is looking at it, but could still wake it.
PATIENCE_SECONDS = 5.0
SHORTEST_POLL_SECONDS = 0.001


class _Wait(NamedTuple):
    command: Command
    thread: threading.Thread | None  # if it can do nothing else meanwhile


class Dispatcher:
    def __init__(self, engine: Engine, store: Store) -> None:
        self._changed = threading.Condition()  # guards the next four
        self._queues: dict[Queue, None] = {}  # those that have commands
        self._waits: list[_Wait] = []
        self._glance: Command | None = None  # the program has asked whether it is done
        self._driver: threading.Thread | None = None
        self._numbers = itertools.count()
        # The rest is the driver's.
        self._new_session = functools.partial(Session, engine, store)
        self._session = self._new_session()
        self._flights: dict[Launch, Flight] = {}
        self._acting: Command | None = None
        self._is_reporting = self._owes_slice = False
        self._acted_at = self._reported_at = 0.0
        self._watched_since: float | None = None

    @property
    def running(self) -> list[Job]:
        return [flight.job for flight in self._flights.values()]

    def call(self, act: Callable[[], T]) -> T:
        result: T = self.run(Command(act))
        return result

    def run(self, command: Command) -> Any:
        """Wait for a command that is in no stream. Ctrl-C stops it."""
        me = threading.current_thread()
        if self._driver is me and self._acting and not isinstance(self._acting, Launch):
            return command.act()  # as part of another
        self._require_freedom()
        is_nested = self._driver is me
        try:
            try:
                if self._add(command, me):
                    with self._waiting(_Wait(command, me)):
                        while len(self._queues) == 1 and not command.is_done:
                            self._drive()
            finally:
                if self._driver is me and not is_nested:
                    self._hand_over(None)
            self.wait(command)
        except BaseException as error:
            command.interrupt(error)
            if command.queue in self._queues:
                self.wait(command)
            raise
        return command.result()

    def submit(self, command: Command) -> None:
        self._add(command, None)

    def wait(self, command: Command, timeout: float | None = None) -> None:
        if command.is_done:
            return
        self._require_freedom()
        me = threading.current_thread()
        with self._waiting(_Wait(command, None if timeout else me)):
            while self._driver is me and not command.is_done:
                self._turn()
            with self._changed:
                if not self._changed.wait_for(lambda: command.is_done, timeout):
                    why = ": every hart waits" * (self._session.rest == Stop.HUNG)
                    raise TimeoutError(f"the command is not done after {timeout} s{why}")

    def abort(self, commands: Iterable[Command]) -> None:
        with self._changed:
            for command in commands:
                command.interrupt(Aborted("the command was aborted"))
            self._changed.notify_all()

    def glance(self, command: Command) -> bool:
        with self._changed:
            if not command.is_done:
                self._glance = command
                self._changed.notify_all()
            return command.is_done

    def _require_freedom(self) -> None:
        if self._driver is threading.current_thread() and (self._acting or not self._is_reporting):
            raise InputError(f"the Device cannot be used from inside this launch: {ALONE}")

    def _add(self, command: Command, caller: threading.Thread | None) -> bool:
        """Whether the caller is to drive."""
        with self._changed:
            command.number = next(self._numbers)
            command.queue.commands.append(command)
            self._queues[command.queue] = None
            self._changed.notify_all()
            if self._driver:
                return False
            self._hand_over(caller)
            return caller is not None

    def _hand_over(self, driver: threading.Thread | None) -> None:
        with self._changed:
            self._driver = driver
            if not driver and self._queues:
                self._driver = threading.Thread(target=self._serve, name="etdist-dispatcher")
                self._driver.start()

    def _serve(self) -> None:
        while self._queues:
            self._drive()
        self._hand_over(None)

    @contextmanager
    def _waiting(self, wait: _Wait) -> Iterator[None]:
        with self._changed:
            self._waits.append(wait)
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._waits.remove(wait)

    def _drive(self) -> None:
        self._turn()
        if time.monotonic() > self._reported_at + PROGRESS_SECONDS:
            self._is_reporting = True
            for launch, flight in list(self._flights.items()):
                flight.report(launch.progress)
            self._is_reporting, self._reported_at = False, time.monotonic()

    def _turn(self) -> None:
        with self._changed:
            session, command = self._session, self._oldest_ready()
            is_moot = command and (command.interruption or command.queue.failure or command.after)
            for launch, flight in self._flights.items():
                flight.interruption = flight.interruption or launch.interruption
            is_due = self._owes_slice or any(each.reason_to_stop for each in session.flights)
            is_resting = bool(session.rest) and not is_due
            if is_resting and not command and not self._may_leave_rest():
                self._changed.wait(PROGRESS_SECONDS)
                return
        if command and is_moot:
            self._end(command, lambda: _without_the_chip(command))
        elif command and is_resting and not session.is_in_leg:
            self._act(command)
        else:
            self._advance(should_pause=bool(command) and (is_resting or not session.is_seeded))

    def _waiting_heads(self) -> list[Command]:
        heads = (queue.commands[0] for queue in self._queues)
        return sorted((each for each in heads if each not in self._flights), key=lambda c: c.number)

    def _oldest_ready(self) -> Command | None:
        return next((each for each in self._waiting_heads() if not self._obstacle(each)), None)

    def _obstacle(self, command: Command) -> tuple[Command, str] | None:
        """What a command waits for, and why."""
        if command is not command.queue.commands[0]:
            return command.queue.commands[0], ""
        if command.interruption or command.queue.failure:
            return None
        if command.after:
            return None if command.after.is_done else (command.after, "")
        is_full = isinstance(command, Launch) and len(self._flights) == MOST_TEAMS
        for launch, flight in self._flights.items():
            if why := command.clash(flight.job):
                return launch, why
        return (next(iter(self._flights)), f"only {MOST_TEAMS} run at once") if is_full else None

    def _may_leave_rest(self) -> bool:
        """With no command to take. A launch that sleeps leaves only as one that has hung."""
        session, glance, self._glance = self._session, self._glance, None
        wanted = [wait.command for wait in self._waits] + [glance] * bool(glance)
        command = next((each for each in wanted if each and not each.is_done), None)
        if session.rest != Stop.HUNG:
            return bool(command) or not session.is_seeded
        if not command:
            return False
        self._watched_since = self._watched_since or time.monotonic()
        if self._program_may_act() and time.monotonic() < self._watched_since + PATIENCE_SECONDS:
            return False
        while command not in self._flights and (obstacle := self._obstacle(command)):
            command = obstacle[0]
        assert isinstance(command, Launch)
        self._flights[command].is_given_up = True
        return True

    def _program_may_act(self) -> bool:
        stuck = {wait.thread for wait in self._waits if not wait.command.is_done}
        return any(
            each.is_alive() and not (each.daemon or each.name.startswith("etdist") or each in stuck)
            for each in threading.enumerate()
        )

    def _act(self, command: Command) -> None:
        self._acting, result = command, None
        try:
            result = command.act()
            if isinstance(command, Launch) and isinstance(result, Job):
                self._take_off(command, result)
        except BaseException as error:
            if isinstance(error, Deadlock) and (command.queue.stream or len(self._queues) > 1):
                error.add_note(f"no other command could come to its help: {ALONE}")
            command.fail(error)
        finally:
            self._acting = None
        if command not in self._flights:
            self._end(command, lambda: result)
        self._owes_slice, self._acted_at = self._session.is_seeded, time.monotonic()

    def _take_off(self, launch: Launch, job: Job) -> None:
        self._flights[launch] = flight = self._session.add(job)
        flight.timeout, flight.is_waited_for = launch.timeout, not launch.queue.stream
        self._reported_at = time.monotonic()

    def _advance(self, *, should_pause: bool) -> None:
        self._owes_slice, self._watched_since = False, None
        seconds = PROGRESS_SECONDS
        if should_pause or any(launch.queue.stream for launch in self._flights):
            # Commands come in bursts, and each waits for the next look.
            quiet = 0 if should_pause else time.monotonic() - self._acted_at
            seconds = min(max(quiet, SHORTEST_POLL_SECONDS), seconds)
        try:
            ended = self._session.advance(seconds, should_pause=should_pause) or []
        except BaseException as error:
            ended = list(self._flights.values())
            for flight in ended:
                flight.interruption, flight.failure = error, None
        for launch, flight in list(self._flights.items()):
            if flight in ended:
                self._name_those_held_up(launch, flight)
                del self._flights[launch]
                self._end(launch, flight.outcome)
        if not self._flights:
            self._session = self._new_session()

    def _name_those_held_up(self, launch: Launch, flight: Flight) -> None:
        with self._changed:
            for command in self._waiting_heads():
                blocker, why = self._obstacle(command) or (None, "")
                if isinstance(flight.failure, Deadlock) and blocker is launch and why:
                    flight.failure.add_note(f"another launch waits for this one to end: {why}")

    def _end(self, command: Command, outcome: Callable[[], Any]) -> None:
        command.settle(outcome)
        with self._changed:
            if len(command.queue.commands) == 1:
                del self._queues[command.queue]
            command.is_done = True
            command.queue.commands.popleft()
            self._changed.notify_all()


def _without_the_chip(command: Command) -> None:
    if command.interruption:
        raise command.interruption
    if command.queue.failure:
        raise Aborted("an earlier command of the stream failed") from command.queue.failure
    if command.after:
        command.after.result()
