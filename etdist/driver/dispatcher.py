"""Takes a Device's commands to its chip, oldest first.

One thread at a time drives the chip: the caller while its command is the only one, and else a
thread of the dispatcher's. While a launch with a seed runs, commands come in only where the chip
rests, one at each rest, and the chip leaves a rest only for a command or for a program that waits.
So how long the program takes between its calls changes nothing.
"""

import math
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from etdist.driver.backlog import Backlog, obstacle
from etdist.driver.commands import ALONE, Command, Launch
from etdist.driver.flight import Flight
from etdist.driver.session import PROGRESS_SECONDS, Session
from etdist.engines.base import Engine
from etdist.errors import Deadlock, InputError
from etdist.jobs.job import Job
from memsys.storage.store import Store
from noc.native.interrupts import uninterrupted
from noc.router import Stop

T = TypeVar("T")
# How long a sleeping chip waits for a program that is looking at it, but could still wake it.
PATIENCE_SECONDS = 5.0
SHORTEST_POLL_SECONDS = 0.001


class Dispatcher:
    def __init__(self, engine: Engine, store: Store) -> None:
        self.backlog = Backlog()
        self._driver: threading.Thread | None = None
        # The backlog's lock guards those two. The rest is the driver's.
        self._engine, self._store = engine, store
        self._session = Session(engine, store)
        self._flights: dict[Launch, Flight] = {}
        self._acting: Command | None = None
        self._is_reporting = self._owes_slice = False
        self._acted_at = self._reported_at = 0.0
        self._watched_since: float | None = None

    @property
    def running(self) -> list[Job]:
        return [flight.job for flight in self._flights.values()]

    def call(self, act: Callable[[], T]) -> T:
        """Ctrl-C comes before or after `act`, so that it is never half done."""
        result: T = self.run(Command(uninterrupted()(act)))
        return result

    def run(self, command: Command) -> Any:
        """Wait for a command that is in no stream. Ctrl-C stops it."""
        me, backlog = threading.current_thread(), self.backlog
        is_nested = self._driver is me
        if is_nested and self._acting and not isinstance(self._acting, Launch):
            return command.act()  # as part of another
        self._require_freedom()
        try:
            with backlog.lock:
                backlog.add(command)
                self._driver = self._driver or me
            if self._driver is me and not is_nested:
                with backlog.waiting_for(command):
                    while len(backlog.queues) == 1 and not command.is_done:
                        self._drive()
                self._step_down()
            self.wait(command)
        except BaseException as error:
            command.interrupt(error)
            if self._driver is me and not is_nested:
                self._give_up(error, [command])
            elif command.queue in backlog.queues:
                self.wait(command)
            raise
        return command.result()

    def submit(self, command: Command) -> None:
        with uninterrupted():
            self.backlog.add(command)
            self._find_driver()

    def run_unwatched(self, command: Command) -> None:
        """For a finalizer, which may break into any thread, and so must seldom wait."""
        if self.backlog.is_inherited:
            return
        is_idle = not self._driver and not self.backlog.queues
        if is_idle and threading.current_thread() is threading.main_thread():
            self.run(command)
        else:
            self.submit(command)

    def wait(self, command: Command, timeout: float | None = None) -> None:
        if self.backlog.glance(command):
            return
        self._require_freedom()
        self._find_driver()
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self.backlog.waiting_for(command, timeout):
            while not command.is_done:
                if (left := deadline - time.monotonic()) <= 0:
                    why = ": every hart waits" * (self._session.rest == Stop.HUNG)
                    raise TimeoutError(f"the command is not done after {timeout} s{why}")
                if self._driver is threading.current_thread():  # inside a `progress` function
                    self._turn()
                    continue
                with self.backlog.lock:
                    if not command.is_done:
                        self.backlog.await_change(min(left, PROGRESS_SECONDS))

    def attend(self, alone: Launch, retired: int) -> None:
        """While a launch runs alone, so that giving up another command does not wait for it."""
        while skipped := [c for c in self.backlog.heads({}) if c.is_skipped and c is not alone]:
            self._end(skipped[0], skipped[0].end_without_chip)
        alone.report(retired)

    def _require_freedom(self) -> None:
        if self._driver is threading.current_thread() and (self._acting or not self._is_reporting):
            raise InputError(f"the Device cannot be used from inside this launch: {ALONE}")

    def _find_driver(self) -> None:
        with self.backlog.lock:
            if self.backlog.queues and not self._driver:
                with uninterrupted():
                    threading.Thread(target=self._serve, name="etdist-dispatcher").start()

    def _step_down(self) -> None:
        self._driver = None
        self._find_driver()

    def _serve(self) -> None:
        with self.backlog.lock:
            if self._driver:
                return
            self._driver = threading.current_thread()
        try:
            while self.backlog.queues:
                self._drive()
            self._step_down()
        except BaseException as error:
            self._give_up(error, self.backlog.heads({}))

    @uninterrupted()
    def _give_up(self, error: BaseException, heads: list[Command]) -> None:
        """After Ctrl-C, or a bug, at a point where the driver's state cannot be trusted."""
        self._engine.abandon()
        for command in {*heads, *self._flights}:
            if not command.is_done and command.queue.commands:
                command.fail(error)
                self.backlog.remove(command)
        self._session, self._flights, self._acting = Session(self._engine, self._store), {}, None
        self._is_reporting = self._owes_slice = False
        self._step_down()

    def _drive(self) -> None:
        self._turn()
        if time.monotonic() > self._reported_at + PROGRESS_SECONDS:
            self._is_reporting = True
            for launch, flight in list(self._flights.items()):
                flight.report(launch.progress)
            self._is_reporting, self._reported_at = False, time.monotonic()

    def _turn(self) -> None:
        with self.backlog.lock:
            session, command = self._session, self.backlog.oldest_ready(self._flights)
            for launch, flight in self._flights.items():
                flight.interruption = flight.interruption or launch.interruption
            is_due = self._owes_slice or any(each.reason_to_stop for each in session.flights)
            is_resting = bool(session.rest) and not is_due
            if is_resting and not command and not self._may_leave_rest():
                self.backlog.await_change(PROGRESS_SECONDS)
                return
        if command and (command.is_skipped or command.after):
            self._end(command, command.end_without_chip)
        elif command and is_resting and not session.is_in_leg:
            self._act(command)
        else:
            self._advance(should_pause=bool(command) and (is_resting or not session.is_seeded))

    def _may_leave_rest(self) -> bool:
        """With no command to take. A launch that sleeps leaves only as one that has hung."""
        command = self.backlog.take_wanted()
        if self._session.rest != Stop.HUNG:
            return bool(command) or not self._session.is_seeded
        if not command:
            return False
        self._watched_since = self._watched_since or time.monotonic()
        if self.backlog.may_grow() and time.monotonic() < self._watched_since + PATIENCE_SECONDS:
            return False
        while command not in self._flights and (found := obstacle(command, self._flights)):
            command = found.command
        assert isinstance(command, Launch)
        self._flights[command].is_given_up = True
        return True

    def _act(self, command: Command) -> None:
        self._acting, result = command, None
        try:
            result = command.act()
        except BaseException as error:
            has_company = command.queue.is_stream or len(self.backlog.queues) > 1
            if isinstance(error, Deadlock) and has_company:
                error.add_note(f"no other command could come to its help: {ALONE}")
            command.fail(error)
        finally:
            self._acting = None
        if isinstance(command, Launch) and isinstance(result, Job):
            self._flights[command] = flight = self._session.add(result)
            flight.timeout, flight.is_waited_for = command.timeout, not command.queue.is_stream
            self._reported_at = time.monotonic()
        else:
            self._end(command, lambda: result)
        self._owes_slice, self._acted_at = self._session.is_seeded, time.monotonic()

    def _advance(self, *, should_pause: bool) -> None:
        self._owes_slice, self._watched_since = False, None
        seconds = PROGRESS_SECONDS
        if should_pause or any(launch.queue.is_stream for launch in self._flights):
            # Commands come in bursts, and each waits for the next look.
            quiet = 0 if should_pause else time.monotonic() - self._acted_at
            seconds = min(max(quiet, SHORTEST_POLL_SECONDS), seconds)
        try:
            ended = self._session.advance(seconds, should_pause=should_pause) or []
        except BaseException as error:
            self._engine.abandon()
            ended = list(self._flights.values())
            for flight in ended:
                flight.interruption, flight.failure = error, None
        for launch, flight in list(self._flights.items()):
            if flight in ended:
                if isinstance(flight.failure, Deadlock):
                    self._name_those_held_up(launch, flight.failure)
                del self._flights[launch]
                self._end(launch, flight.outcome)
        if not self._flights:
            self._session = Session(self._engine, self._store)

    def _name_those_held_up(self, launch: Launch, hang: Deadlock) -> None:
        for command in self.backlog.heads(self._flights):
            found = obstacle(command, self._flights)
            if found and found.command is launch and found.why:
                hang.add_note(f"another launch waits for this one to end: {found.why}")

    def _end(self, command: Command, outcome: Callable[[], Any]) -> None:
        command.settle(outcome)
        self.backlog.remove(command)
