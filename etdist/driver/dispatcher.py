"""Takes a Device's commands to its chip, oldest first.

One thread at a time drives the chip: the caller while its command is the only one, and else a
thread of the dispatcher's. While a seeded or timed launch runs, commands come in only where the
chip rests, one at each rest, and the chip leaves a rest only for a command or for a program that
waits. So how long the program takes between its calls changes nothing.
"""

import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from etdist.check.race import Race
from etdist.driver.checking import Checking, with_census
from etdist.driver.commands import Command, Watcher
from etdist.driver.launch import ALONE, Launch
from etdist.driver.memory import DeviceMemory
from etdist.driver.queues import CommandQueues, Host, obstacle
from etdist.driver.run import Run
from etdist.driver.session import PROGRESS_SECONDS, Session
from etdist.driver.unordered import UnorderedCommands
from etdist.engines.base import Engine
from etdist.errors import Deadlock, InputError
from etdist.jobs.job import Job
from etdist.report.lapses import issuing_warnings
from noc.native.interrupts import uninterrupted
from noc.router import Stop

T = TypeVar("T")
# How long a sleeping chip waits for a program that is looking at it, but could still wake it.
PATIENCE_SECONDS = 5.0
SHORTEST_POLL_SECONDS = 0.001
# For so many instructions, a repeatable launch keeps out commands whose timing it cannot control:
# those of another card, and those in a card's queue.
HEAD_START = 1 << 30


class Dispatcher:
    def __init__(
        self, engine: Engine, memory: DeviceMemory, cards: "list[Dispatcher] | None" = None
    ) -> None:
        """It adds itself to `cards`, if it is one of a machine's."""
        self.queues: CommandQueues = CommandQueues(cards[0].queues.host if cards else Host())
        self.cards = [] if cards is None else cards
        if cards is not None:
            cards.append(self)
        self._driver: threading.Thread | None = None
        # The queues' lock guards those two. The rest is the driver's.
        self._engine, self.memory = engine, memory
        self.session = Session(engine, memory.store)
        self.running: list[Launch] = []  # until their commands are done
        self.patience: float | None = None  # in place of the usual one
        self.cycle = 0  # where the next launch's cycle counter starts
        on_found = partial(_tell_found, self.queues.watchers)
        self.checking = Checking(on_found)
        order = self.queues.host.order
        self.queues.watchers += order, UnorderedCommands(memory, order, self.queues.lock, on_found)
        self._acting: Command | None = None
        self._is_reporting = self._owes_slice = False
        self._paused_asleep = False  # its leg ended while every hart waited, and none has run since
        self._acted_at = self._reported_at = 0.0
        self._asleep_since: float | None = None

    def call(self, act: Callable[[], T]) -> T:
        """Ctrl-C comes before or after `act`, so that it is never half done."""
        result: T = self.run(Command(uninterrupted()(act)))
        return result

    def run(self, command: Command) -> Any:
        """Wait for a command that is in no stream. Ctrl-C stops it."""
        me, queues = threading.current_thread(), self.queues
        is_nested = self._driver is me
        if is_nested and self._acting:
            assert command.act
            return command.act()  # as part of another
        self._refuse_inside_launch()
        try:
            with queues.lock:
                queues.add(command)
                self._driver = self._driver or me
            if self._driver is me and not is_nested:
                with queues.waiting_for(command):
                    while len(queues.active) == 1 and not command.is_done:
                        self._drive()
                self._step_down()
            self.wait(command)
        except BaseException as error:
            command.interrupt(error)
            if self._driver is me and not is_nested:
                self._give_up(error, [command])
            elif command.queue in queues.active:
                self.wait(command)
            raise
        return command.result()

    def submit(self, command: Command) -> None:
        with uninterrupted():
            self.queues.add(command)
            self._find_driver()

    def run_from_finalizer(self, command: Command) -> None:
        """For a finalizer, which may break into any thread, and so must seldom wait."""
        if self.queues.is_inherited:
            return
        is_idle = not self._driver and not self.queues.active
        if is_idle and threading.current_thread() is threading.main_thread():
            self.run(command)
        else:
            self.submit(command)

    def wait(self, command: Command, timeout: float | None = None) -> None:
        if self.queues.poll(command):
            return
        self._refuse_inside_launch()
        self._find_driver()
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        with self.queues.waiting_for(command, timeout):
            while not command.is_done:
                if (left := deadline - time.monotonic()) <= 0:
                    why = ": every hart waits" * (self.session.rest == Stop.HUNG)
                    raise TimeoutError(f"the command is not done after {timeout} s{why}")
                if self._driver is threading.current_thread():  # inside a `progress` function
                    self._take_next()
                    continue
                with self.queues.lock:
                    if not command.is_done:
                        self.queues.await_change(min(left, PROGRESS_SECONDS))
        self.queues.poll(command)

    def clash_with_peer(self, _: Job) -> str | None:
        """Why another card's copy must wait, if it must."""
        return "it is seeded or timed" if any(map(self._has_head_start, self.running)) else None

    def _has_head_start(self, launch: Launch) -> bool:
        is_awake = self.session.rest != Stop.HUNG and not self._paused_asleep
        return is_awake and launch.retired < HEAD_START and self.session.is_repeatable

    def _refuse_inside_launch(self) -> None:
        """A launch's `progress` function may give commands, if any could come in."""
        is_alone = any(launch.options.is_alone for launch in self.running)
        is_free = self._is_reporting and not is_alone and not self._acting
        if self._driver is threading.current_thread() and not is_free:
            raise InputError(f"the Device cannot be used from inside this launch: {ALONE}")

    def _find_driver(self) -> None:
        with self.queues.lock:
            if self.queues.active and not self._driver:
                with uninterrupted():
                    threading.Thread(target=self._serve, name="etdist-dispatcher").start()

    def _step_down(self) -> None:
        self._driver = None
        self._find_driver()

    def _serve(self) -> None:
        with self.queues.lock:
            if self._driver:
                return
            self._driver = threading.current_thread()
        try:
            while self.queues.active:
                self._drive()
            self._step_down()
        except BaseException as error:
            self._give_up(error, self.queues.heads([]))

    @uninterrupted()
    def _give_up(self, error: BaseException, heads: list[Command]) -> None:
        """After Ctrl-C, or a bug, at a point where the driver's state cannot be trusted."""
        self._engine.abandon()
        for command in {*heads, *self.running}:
            if not command.is_done and command.queue.commands:
                command.fail(error)
                with suppress(Exception):
                    command.on_end()
                self.queues.remove(command)
        self.session = Session(self._engine, self.memory.store)
        self.running, self._acting = [], None
        self._is_reporting = self._owes_slice = False
        self._step_down()

    def _drive(self) -> None:
        self._take_next()
        if time.monotonic() > self._reported_at + PROGRESS_SECONDS:
            self._is_reporting = True
            for launch in list(self.running):
                launch.report_progress()
            self._is_reporting, self._reported_at = False, time.monotonic()

    def _take_next(self) -> None:
        with self.queues.lock:
            session, command = self.session, self.queues.oldest_ready(self.running)
            is_due = self._owes_slice or any(
                each.reason_to_stop or (each.queue.is_cards and self._has_head_start(each))
                for each in self.running
            )
            is_resting = bool(session.rest) and not is_due
            if is_resting and not command and not self._choose_to_go_on():
                self._rest()
                return
        if command and not command.needs_chip:
            self._end(command, command.end_without_chip)
        elif command and is_resting and not session.is_in_leg:
            self._act(command)
        else:
            self._advance(should_pause=bool(command) and (is_resting or not session.is_repeatable))

    def _rest(self) -> None:
        """While the chip only waits for the program, the launches' timeouts stand still."""
        began = time.perf_counter()
        self.queues.await_change(PROGRESS_SECONDS)
        for launch in self.running if self.session.rest == Stop.PAUSED else ():
            launch.rested += time.perf_counter() - began

    def _choose_to_go_on(self) -> bool:
        """Whether the chip leaves its rest, though no command is ready.

        If every hart waits, it does so only to fail the launch that the program waits for.
        """
        if not self.running:
            return False  # its commands wait for another card
        wanted = list(map(self._what_holds_up, self.queues.take_wanted()))
        ours = [each for each in self.running if each in wanted]
        if self.session.rest != Stop.HUNG:
            may_wake_peer = any(self._card_of(each).session.rest == Stop.HUNG for each in wanted)
            return bool(ours) or may_wake_peer or not self.session.is_repeatable
        if self.running[0].options.is_alone:
            ours = self.running
        elif not ours or self._may_be_woken():
            return False
        ours[0].has_hung = True
        return True

    def _card_of(self, command: Command) -> "Dispatcher":
        return self.cards[command.card] if self.cards else self

    def _what_holds_up(self, command: Command) -> Command:
        """The end of its chain of obstacles: a running launch, or a command that is ready."""
        while command not in (running := self._card_of(command).running) and (
            found := obstacle(command, running)
        ):
            command = found.command
        return command

    def _is_busy(self) -> bool:
        is_awake = bool(self.running) and self.session.rest != Stop.HUNG
        return is_awake or bool(self.queues.oldest_ready(self.running))

    def _may_be_woken(self) -> bool:
        if any(card._is_busy() for card in self.cards if card is not self):
            self._asleep_since = None
            return True
        self._asleep_since = self._asleep_since or time.monotonic()
        patience = PATIENCE_SECONDS if self.patience is None else self.patience
        return self.queues.may_get_more() and time.monotonic() < self._asleep_since + patience

    def _act(self, command: Command) -> None:
        self._acting, self.memory.transfers, result = command, command.transfers, None
        try:
            assert command.act
            result = command.act()
            self.session.admit(self.memory.buffers)
            if isinstance(command, Launch):
                self._start(command)
        except BaseException as error:
            command.fail(error)
        finally:
            self._acting = None
        if command not in self.running:
            self._end(command, lambda: result)
        self._owes_slice, self._acted_at = self.session.is_repeatable, time.monotonic()

    def _start(self, launch: Launch) -> None:
        launch.make_job(self.memory, self.cycle, self.running)
        if launch.options.check:
            launch.job = with_census(launch.job)
        self.memory.blank_buffers.clear()
        with uninterrupted():
            self.session.add(launch)
            self.running.append(launch)
        self._paused_asleep, self._reported_at = False, time.monotonic()

    def _advance(self, *, should_pause: bool) -> None:
        self._owes_slice, self._asleep_since = False, None
        self._paused_asleep = should_pause and self.session.rest == Stop.HUNG
        seconds = PROGRESS_SECONDS
        if should_pause or any(launch.queue.is_stream for launch in self.running):
            # Commands come in bursts, and each waits for the next look.
            quiet = 0 if should_pause else time.monotonic() - self._acted_at
            seconds = min(max(quiet, SHORTEST_POLL_SECONDS), seconds)
        try:
            ended = self.session.advance(seconds, should_pause=should_pause) or []
        except BaseException as error:
            self._engine.abandon()
            ended = list(self.running)
            for launch in ended:
                launch.interruption, launch.failure = error, None
        try:
            for launch in ended:
                self.memory.note_launch(launch.censuses)
            if ended:
                self.checking.take(ended, None if self.session.running else self._engine)
        except BaseException as error:
            self._engine.abandon()
            ended[-1].interruption = error
        for launch in ended:
            if isinstance(launch.failure, Deadlock):
                self._name_those_held_up(launch, launch.failure)
            self._end(launch, partial(self._outcome_of, launch))
        if not self.running:
            self.session = Session(self._engine, self.memory.store)

    def _name_those_held_up(self, launch: Launch, hang: Deadlock) -> None:
        obstacles = (obstacle(each, self.running) for each in self.queues.heads(self.running))
        for why in {found.why for found in obstacles if found and found.command is launch} - {""}:
            hang.add_note(f"another command waits for this launch to end: {why}")

    def _outcome_of(self, launch: Launch) -> Run:
        if run := launch.run:
            duration = run.cycles if run.timing else run.instructions
            self.cycle = max(self.cycle, run.job.schedule.first_cycle + duration)
        with issuing_warnings(run.warnings if run else []):
            return launch.outcome()

    def _end(self, command: Command, outcome: Callable[[], Any]) -> None:
        self.memory.transfers = command.transfers
        command.settle(outcome, self.queues.watchers)
        self.running = [each for each in self.running if each is not command]
        self.queues.remove(command)


def _tell_found(watchers: list[Watcher], run: Run, races: list[Race]) -> None:
    for watcher in list(watchers) if races else ():
        watcher.found(run, races)
