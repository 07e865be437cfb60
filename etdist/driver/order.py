"""Which commands the program has put before which: by their queues, by events, and by waiting."""

import math
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary, WeakValueDictionary

from etdist.driver.commands import Command, Queue, Watcher
from etdist.driver.launch import Launch


@dataclass(eq=False)
class Position:
    """Where a command stands in the program's order."""

    number: int
    lane: "_Lane"
    follows: dict["_Lane", int]  # it waits for all commands of each lane up to that number
    seen_at: float = math.inf  # the first command that was given once it was known to be done
    shires: int = 0  # of it, and of the launches before it in its lane that it may overlap

    def precedes(self, other: "Position") -> bool:
        return self.seen_at <= other.number or other.follows.get(self.lane, -1) >= self.number


@dataclass(eq=False)
class _Lane:
    """The commands of one queue that the program has yet to see done, oldest first."""

    unseen: WeakValueDictionary[int, Position] = field(default_factory=WeakValueDictionary)


class ProgramOrder(Watcher):
    """The cards of a machine share one."""

    def __init__(self) -> None:
        self.positions = WeakKeyDictionary[Command, Position]()
        self._last = WeakKeyDictionary[Queue, Position]()
        self._next = 0

    def given(self, command: Command) -> None:
        last = self._last.get(command.queue)
        position = Position(command.number, last.lane if last else _Lane(), {})
        position.shires = command.shire_mask if isinstance(command, Launch) else 0
        # A launch that needs a running one's shires holds up its queue, as a barrier does.
        if last and not command.is_barrier and not position.shires & last.shires:
            position.follows, position.shires = dict(last.follows), position.shires | last.shires
        elif last:
            _follow(position, last)
        if awaited := self.positions.get(command.after) if command.after else None:
            _follow(position, awaited)
        self.positions[command] = self._last[command.queue] = position
        position.lane.unseen[position.number], self._next = position, command.number + 1

    def seen(self, command: Command) -> None:
        position = self.positions.get(command)
        if position and position.seen_at == math.inf:
            position.seen_at = self._next
            position.lane.unseen.pop(position.number, None)
            for lane, number in position.follows.items():
                while (first := next(iter(lane.unseen), number + 1)) <= number:
                    if earlier := lane.unseen.pop(first, None):
                        earlier.seen_at = self._next


def _follow(position: Position, earlier: Position) -> None:
    for lane, number in (*earlier.follows.items(), (earlier.lane, earlier.number)):
        if next(iter(lane.unseen), number + 1) <= number:
            position.follows[lane] = max(number, position.follows.get(lane, -1))
