"""Follows a Device's commands for one `with device.watch()`, and fills in its program."""

import itertools
import time
from dataclasses import replace
from weakref import WeakKeyDictionary

from etdist.api.program import WatchedProgram
from etdist.api.recorder import Recorder
from etdist.check.race import Race
from etdist.driver.clock import Interval, ProgramClock
from etdist.driver.commands import Command, Queue, Watcher
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.launch import Launch
from etdist.driver.memory import Transfer
from etdist.driver.options import LaunchOptions
from etdist.driver.run import Run
from etdist.hunt.search import Cores
from etdist.jobs.ledger import Activity, LedgerRow
from memsys.storage.store import Bytes
from noc.native.interrupts import uninterrupted


class ProgramWatcher(Watcher):
    def __init__(
        self,
        dispatcher: Dispatcher,
        options: LaunchOptions,
        cores: Cores,
        *,
        record: bool,
    ) -> None:
        """Of the options, `check`, `timing` and `seed` count."""
        self._dispatcher, self._store, self._options = dispatcher, dispatcher.memory.store, options
        self._given: dict[Command, float] = {}  # and not ended; when, on the host's clock
        self._recorder = Recorder(dispatcher, self._given.__contains__, is_bounded=not record)
        self.program = WatchedProgram(self._recorder.recording, cores)
        self._clock = ProgramClock(dispatcher.memory.config) if options.timing else None
        self.program.ledger.seconds = 0.0 if self._clock else None
        self._began = self._last_end = time.perf_counter()
        self._streams, self._stream_numbers = WeakKeyDictionary[Queue, int](), itertools.count(1)
        self._numbers = WeakKeyDictionary[Run, int]()
        self._early = WeakKeyDictionary[Run, list[Race]]()  # found before its launch has ended

    def applied_to(self, options: LaunchOptions) -> LaunchOptions:
        """A launch keeps an order of its own, and what it asks for itself."""
        has_order = options.seed is not None or options.replay is not None
        return replace(
            options,
            check=options.check or self._options.check,
            timing=options.timing or (self._options.timing and not options.replay),
            seed=options.seed if has_order else self._options.seed,
        )

    @uninterrupted()
    def start(self) -> None:
        with self._dispatcher.queues.lock:
            self._dispatcher.queues.watchers.append(self)
            self._store.listeners += (self._on_edit,)

    def wait(self) -> None:
        """For the commands so far, and their findings. Their errors stay with their streams."""
        with self._dispatcher.queues.lock:
            commands = list(self._given)
        for command in commands:
            self._dispatcher.wait(command)
        if waiting := [run for run in self._runs() if run.find_races]:
            self._dispatcher.call(lambda: self._dispatcher.checking.flush(waiting))

    @uninterrupted()
    def stop(self) -> None:
        if self._dispatcher.queues.is_inherited:
            return
        with self._dispatcher.queues.lock:
            self._dispatcher.queues.watchers.remove(self)
            others = (each for each in self._store.listeners if each != self._on_edit)
            self._store.listeners = tuple(others)
            self._recorder.close()

    def given(self, command: Command) -> None:
        self._given[command] = time.perf_counter()
        if command.queue.is_stream and command.queue not in self._streams:
            self._streams[command.queue] = next(self._stream_numbers)
        if self._clock:
            self._clock.given(command)

    def seen(self, command: Command) -> None:
        if self._clock:
            self._clock.seen(command)

    def found(self, run: Run, races: list[Race]) -> None:
        with self._dispatcher.queues.lock:
            if run in self._numbers:
                self.program.add_races(self._numbers[run], run, races)
            else:
                self._early.setdefault(run, []).extend(races)

    def ended(self, command: Command) -> None:
        with self._dispatcher.queues.lock:
            if not self._is_watching:
                return
            if isinstance(command, Launch) and command.run:
                self._recorder.on_run(command, command.run)
            elif _activity_of(command) == Activity.COPY:
                self._recorder.on_copy(command.transfers[0])
            if command in self._given:
                self._enter(command)
            if self._recorder.why_lost:
                self.program.runs.let_go()

    @property
    def _is_watching(self) -> bool:
        """The block may end while another thread drives the chip."""
        return self in self._dispatcher.queues.watchers

    def _on_edit(self, place: int, nbytes: int, data: Bytes | None) -> None:
        with self._dispatcher.queues.lock:
            if self._is_watching:
                self._recorder.on_edit(place, nbytes, data)

    def _runs(self) -> list[Run]:
        with self._dispatcher.queues.lock:
            return list(self._numbers)

    def _enter(self, command: Command) -> None:
        interval, stream = self._interval_of(command), self._streams.get(command.queue, 0)
        if isinstance(command, Launch) and (run := command.run):
            self._numbers[run] = number = len(self.program.runs)
            self.program.add_launch(command, stream, interval)
            self.program.add_races(number, run, self._early.pop(run, []))
        elif (activity := _activity_of(command)) is not None:
            last = command.transfers[-1]
            row = LedgerRow(activity, stream, self._name_of(last), *interval, last.nbytes)
            self.program.ledger.add(row)

    def _interval_of(self, command: Command) -> Interval:
        """On the card's clock if the program is timed, and else on the host's."""
        given = self._given.pop(command)
        if self._clock:
            self._clock.ended(command)
            self.program.ledger.seconds = seconds = self._clock.seconds
            return self._clock.last or Interval(seconds, seconds)
        began = command.began if isinstance(command, Launch) else 0
        start, self._last_end = began or max(given, self._last_end), time.perf_counter()
        return Interval(start - self._began, self._last_end - self._began)

    def _name_of(self, transfer: Transfer) -> str:
        for (address, nbytes), name in reversed(self._dispatcher.memory.buffers.items()):
            if address <= transfer.address < address + nbytes:
                return name or "a buffer"
        return "a kernel"


def _activity_of(command: Command) -> Activity | None:
    """Say which kind of copy the command was, if it was one."""
    if isinstance(command, Launch) or not any(each.nbytes for each in command.transfers):
        return None
    if not command.transfers[-1].is_write:
        return Activity.DOWNLOAD
    return Activity.UPLOAD if command.transfers[0].is_write else Activity.COPY
