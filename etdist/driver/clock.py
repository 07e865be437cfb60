"""Places a program's launches and copies in modelled time, on one clock."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

from etdist.driver.commands import Command, PeerStep, Queue, Watcher
from etdist.driver.launch import Launch
from etdist.driver.memory import Transfer
from etdist.jobs.recording import MOST_CARDS
from noc.config import Config
from noc.router import MOST_TEAMS

MOST_BOOKINGS = 256


class Interval(NamedTuple):
    """Seconds since the clock began."""

    start: float
    end: float


class _Booking(NamedTuple):
    start: float
    end: float
    units: int  # a mask


@dataclass
class _Phase:
    """The commands of a queue from one barrier up to the next."""

    end: float = 0
    upload_end: float = 0  # of its latest copy into the card
    unhindered_bytes: int = 0  # those of that copy, if it met no other


class _Timetable:
    """When some units, such as shires, are busy.

    Commands do not end here in the order of modelled time, so a later one may fill a gap.
    """

    def __init__(self, most_at_once: int) -> None:
        self._most_at_once = most_at_once
        self._bookings: list[_Booking] = []

    def book(self, ready: float, seconds: float, units: int) -> Interval:
        later = [each for each in self._bookings if each.end > ready]
        start = ready
        while (free := self._next_chance(later, start, start + seconds, units)) > start:
            start = free
        self._bookings.append(_Booking(start, start + seconds, units))
        if len(self._bookings) > MOST_BOOKINGS:
            self._merge_oldest()
        return Interval(start, start + seconds)

    def _next_chance(self, bookings: list[_Booking], start: float, end: float, units: int) -> float:
        """`start` if that time is free. Otherwise, no time before the result is."""
        rivals = [each for each in bookings if each.start < end and start < each.end]
        if ends := [each.end for each in rivals if each.units & units]:
            return max(ends)
        crowd = rivals if len(rivals) >= self._most_at_once else []
        for moment in sorted({max(start, each.start) for each in crowd}):
            ends = [each.end for each in rivals if each.start <= moment < each.end]
            if len(ends) >= self._most_at_once:
                return min(ends)
        return start

    def _merge_oldest(self) -> None:
        """Forget the gaps between them, so that memory stays flat."""
        self._bookings.sort(key=lambda each: each.end)
        half, merged = MOST_BOOKINGS // 2, dict[int, _Booking]()
        for each in self._bookings[:half]:
            first = min(each.start, merged.get(each.units, each).start)
            merged[each.units] = each._replace(start=first)
        self._bookings[:half] = list(merged.values())[-half // 2 :]


class ProgramClock(Watcher):
    """The host takes no time: it gives a command as soon as it has seen what it waited for."""

    def __init__(self, config: Config) -> None:
        self.seconds = 0.0  # the latest end
        self.last: Interval | None = None  # of the command that has just ended, if it took time
        self._timing, self._host = config.timing, 0.0
        self._shires = defaultdict[int, _Timetable](partial(_Timetable, MOST_TEAMS))  # by card
        self._pcie = _Timetable(2 * MOST_CARDS)  # a unit for each direction of each card's link
        self._given = WeakKeyDictionary[Command, tuple[float, _Phase, _Phase]]()
        self._queues = WeakKeyDictionary[Queue, tuple[_Phase, _Phase]]()  # the last two of each
        self._held_until = WeakKeyDictionary[Launch, float]()  # a start that makes up for its sleep
        self._ends = WeakKeyDictionary[Command, float]()

    def given(self, command: Command) -> None:
        previous, phase = self._queues.get(command.queue) or (_Phase(), _Phase())
        phases = self._queues[command.queue] = (
            (phase, _Phase()) if command.is_barrier else (previous, phase)
        )
        self._given[command] = self._host, *phases

    def seen(self, command: Command) -> None:
        self._host = max(self._host, self._ends.get(command, 0))

    def ended(self, command: Command) -> None:
        given, previous, phase = self._given.pop(command, None) or (0, _Phase(), _Phase())
        time = max(given, previous.end)
        if command.after:
            time = max(time, self._ends.get(command.after, 0))
        parts = []
        for step in _steps_of(command):
            if isinstance(step, Launch):
                parts.append(self._run(step, time))
            else:
                parts.append(self._copy(command, phase, step, time))
            time = parts[-1].end
        self._ends[command], phase.end = time, max(phase.end, time)
        command.modelled = given, parts[0].start if parts else time, time
        self.seconds = max(self.seconds, time)
        is_untimed = isinstance(command, Launch) and not _is_timed(command)
        self.last = Interval(parts[0].start, time) if parts and not is_untimed else None

    def _run(self, launch: Launch, ready: float) -> Interval:
        assert launch.run
        sleep = max(0, self._held_until.pop(launch, 0) - ready)
        return self._shires[launch.card].book(ready, sleep + launch.run.seconds, launch.shire_mask)

    def _copy(self, command: Command, phase: _Phase, transfer: Transfer, ready: float) -> Interval:
        """Each direction of a link carries one copy at a time, but their latencies overlap.

        A copy between cards takes the way out of one and the way into the other.
        """
        latency, ways = self._timing["pcie_ns"] / 1e9, [(command.card, transfer.is_write)]
        if isinstance(command, PeerStep) and command.source is not None:
            ways.append((command.source, False))
        rate = min(self._timing["pcie_in_gbps" if is_in else "pcie_out_gbps"] for _, is_in in ways)
        units = sum(1 << 2 * card + is_in for card, is_in in ways)
        nanoseconds, is_hindered = transfer.nbytes / rate, ready < phase.upload_end
        if transfer.is_write and is_hindered:
            # Two from one queue slow each other. This one makes up for both.
            shared = transfer.nbytes + min(transfer.nbytes, phase.unhindered_bytes)
            nanoseconds += shared * max(0, 1 / self._timing["pcie_shared_in_gbps"] - 1 / rate)
        start, end = self._pcie.book(ready, nanoseconds / 1e9, units)
        if transfer.is_write:
            phase.upload_end, phase.unhindered_bytes = end, 0 if is_hindered else transfer.nbytes
            self._hold_sleepers(command.card, end + latency)
        return Interval(start, end + latency)

    def _hold_sleepers(self, card: int, time: float) -> None:
        """A launch whose harts all wait for the host goes on no sooner than a write lands."""
        for queue in filter(None, (each() for each in self._queues.keyrefs())):
            head = queue.commands[0] if queue.commands else None
            is_ours = isinstance(head, Launch) and head.card == card and not head.run
            if isinstance(head, Launch) and is_ours and head.asleep_at is not None:
                self._held_until[head] = max(self._held_until.get(head, 0), time - head.asleep_at)


def _is_timed(launch: Launch) -> bool:
    return bool(launch.run and launch.run.timing)


def _steps_of(command: Command) -> list[Transfer | Launch]:
    """A launch comes between the upload of its arrays and their download."""
    copies = [each for each in command.transfers if each.nbytes]
    if isinstance(command, PeerStep) and command.source is None:
        return []  # the other half has the time of both
    if command.queue.is_cards and copies:  # the nodes of a list have one latency between them
        return [copies[0]._replace(nbytes=sum(each.nbytes for each in copies))]
    if not (isinstance(command, Launch) and _is_timed(command)):
        return [*copies]
    uploads = [each for each in copies if each.is_write]
    return [*uploads, command, *(each for each in copies if not each.is_write)]
