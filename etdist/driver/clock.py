"""Places a program's launches and copies in modelled time, on one clock."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

from etdist.driver.commands import Command, Queue, Watcher
from etdist.driver.launch import Launch
from etdist.driver.memory import Transfer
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
        for moment in sorted({max(start, each.start) for each in rivals}):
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
        self._shires, self._pcie = _Timetable(MOST_TEAMS), _Timetable(2)
        self._given_at = WeakKeyDictionary[Command, float]()
        self._queues = WeakKeyDictionary[Queue, None]()
        self._held_until = WeakKeyDictionary[Launch, float]()  # a start that makes up for its sleep
        self._ends = WeakKeyDictionary[Command | Queue, float]()

    def given(self, command: Command) -> None:
        self._given_at[command], self._queues[command.queue] = self._host, None

    def seen(self, command: Command) -> None:
        self._host = max(self._host, self._ends.get(command, 0))

    def ended(self, command: Command) -> None:
        time = max(self._given_at.pop(command, 0), self._ends.get(command.queue, 0))
        if command.after:
            time = max(time, self._ends.get(command.after, 0))
        parts = []
        for step in _steps_of(command):
            parts.append(
                self._run(step, time) if isinstance(step, Launch) else self._copy(step, time)
            )
            time = parts[-1].end
        self._ends[command] = self._ends[command.queue] = time
        self.seconds = max(self.seconds, time)
        is_untimed = isinstance(command, Launch) and not _is_timed(command)
        self.last = Interval(parts[0].start, time) if parts and not is_untimed else None

    def _run(self, launch: Launch, ready: float) -> Interval:
        assert launch.run
        sleep = max(0, self._held_until.pop(launch, 0) - ready)
        return self._shires.book(ready, sleep + launch.run.seconds, launch.shire_mask)

    def _copy(self, transfer: Transfer, ready: float) -> Interval:
        """Each direction of the link carries one copy at a time, but their latencies overlap."""
        latency = self._timing["pcie_ns"] / 1e9
        rate = self._timing["pcie_in_gbps" if transfer.is_write else "pcie_out_gbps"] * 1e9
        start, end = self._pcie.book(ready, transfer.nbytes / rate, 1 << transfer.is_write)
        if transfer.is_write:
            self._hold_sleepers(end + latency)
        return Interval(start, end + latency)

    def _hold_sleepers(self, time: float) -> None:
        """A launch whose harts all wait for the host goes on no sooner than a write lands."""
        for queue in filter(None, (each() for each in self._queues.keyrefs())):
            head = queue.commands[0] if queue.commands else None
            if isinstance(head, Launch) and head.asleep_at is not None and not head.run:
                self._held_until[head] = max(self._held_until.get(head, 0), time - head.asleep_at)


def _is_timed(launch: Launch) -> bool:
    return bool(launch.run and launch.run.timing)


def _steps_of(command: Command) -> list[Transfer | Launch]:
    """A launch comes between the upload of its arrays and their download."""
    copies = [each for each in command.transfers if each.nbytes]
    if not (isinstance(command, Launch) and _is_timed(command)):
        return [*copies]
    uploads = [each for each in copies if each.is_write]
    return [*uploads, command, *(each for each in copies if not each.is_write)]
