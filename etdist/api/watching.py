"""Follows the commands of one `watch` block, on one card or several, and fills in its program."""

import itertools
import time
from array import array
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from weakref import WeakKeyDictionary

from etdist.api.program import WatchedProgram
from etdist.api.recorder import Recorder, join_cards
from etdist.check.race import Race
from etdist.driver.clock import Interval, ProgramClock
from etdist.driver.commands import Command, PeerStep, Queue, Watcher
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
        dispatchers: Sequence[Dispatcher],
        options: LaunchOptions,
        cores: Cores,
        *,
        record: bool,
    ) -> None:
        """Of the options, `check`, `timing` and `seed` count."""
        self._dispatchers = {each.queues.card: each for each in dispatchers}
        self._queues, self._options = dispatchers[0].queues, options
        self._given: dict[Command, float] = {}  # and not ended; when, on the host's clock
        self._recorders = {
            card: Recorder(each, self._given.__contains__, is_bounded=not record)
            for card, each in self._dispatchers.items()
        }
        self._listeners = {card: partial(self._on_edit, card) for card in self._dispatchers}
        self._cards = array("B")  # of each launch
        self.program = WatchedProgram(partial(join_cards, self._recorders, self._cards), cores)
        self._clock = ProgramClock(dispatchers[0].memory.config) if options.timing else None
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
        with self._queues.lock:
            for card, dispatcher in self._dispatchers.items():
                dispatcher.queues.watchers.append(self)
                dispatcher.memory.store.listeners += (self._listeners[card],)

    def wait(self) -> None:
        """For the commands so far, and their findings. Their errors stay with their streams."""
        with self._queues.lock:
            commands = list(self._given)
        for command in commands:
            self._dispatchers[command.card].wait(command)
        for card, dispatcher in self._dispatchers.items():
            if waiting := [run for run in self._runs_on(card) if run.find_races]:
                dispatcher.call(partial(dispatcher.checking.flush, waiting))

    @uninterrupted()
    def stop(self) -> None:
        if self._queues.is_inherited:
            return
        with self._queues.lock:
            for card, dispatcher in self._dispatchers.items():
                dispatcher.queues.watchers.remove(self)
                store, ours = dispatcher.memory.store, self._listeners.pop(card)
                store.listeners = tuple(each for each in store.listeners if each is not ours)
                self._recorders[card].close()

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
        with self._queues.lock:
            if run in self._numbers:
                self.program.add_races(self._numbers[run], run, races)
            else:
                self._early.setdefault(run, []).extend(races)

    def ended(self, command: Command) -> None:
        with self._queues.lock:
            if not self._is_watching:
                return
            recorder = self._recorders[command.card]
            if isinstance(command, Launch) and command.run:
                recorder.on_run(command, command.run)
            elif _activity_of(command) == Activity.COPY:
                recorder.on_copy(command.transfers[0])
            if command in self._given:
                self._enter(command)
            if recorder.why_lost:
                self.program.runs.let_go()

    @property
    def _is_watching(self) -> bool:
        """The block may end while another thread drives the chip."""
        return self in self._queues.watchers

    def _on_edit(self, card: int, place: int, nbytes: int, data: Bytes | None) -> None:
        with self._queues.lock:
            if self._is_watching:
                self._recorders[card].on_edit(place, nbytes, data)

    def _runs_on(self, card: int) -> list[Run]:
        with self._queues.lock:
            return [run for run, number in self._numbers.items() if self._cards[number] == card]

    def _enter(self, command: Command) -> None:
        queue = command.origin or command.queue
        interval, stream = self._interval_of(command), self._streams.get(queue, 0)
        if isinstance(command, Launch) and (run := command.run):
            self._numbers[run] = number = len(self.program.runs)
            self._cards.append(command.card)
            self.program.add_launch(command, stream, interval)
            self.program.add_races(number, run, self._early.pop(run, []))
        elif (activity := _activity_of(command)) is not None:
            last = command.transfers[-1]
            nbytes = sum(
                each.nbytes for each in command.transfers if each.is_write == last.is_write
            )
            row = LedgerRow(activity, stream, self._name_of(last, command.card), *interval, nbytes)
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

    def _name_of(self, transfer: Transfer, card: int) -> str:
        for (address, nbytes), label in reversed(self._dispatchers[card].memory.buffers.items()):
            if address <= transfer.address < address + nbytes:
                return label.name or "a buffer"
        return "a kernel"


def _activity_of(command: Command) -> Activity | None:
    """Say which kind of copy the command was, if it was one."""
    if isinstance(command, Launch) or not any(each.nbytes for each in command.transfers):
        return None
    if isinstance(command, PeerStep):
        return None if command.source is None else Activity.PEER_COPY
    if not command.transfers[-1].is_write:
        return Activity.DOWNLOAD
    return Activity.UPLOAD if command.transfers[0].is_write else Activity.COPY
