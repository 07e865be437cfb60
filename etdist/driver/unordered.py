"""Finds races between commands that the program did not order, even if they ran one by one.

Launches that were on the chip at once are left to the checker itself, which follows their flags.
"""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import chain
from threading import RLock

import numpy as np

from etdist.check.census import CensusList, plain_suspects
from etdist.check.footprints import Footprint
from etdist.check.line_sets import lines_of
from etdist.check.observer import SeenAccess, accesses_seen
from etdist.check.race import HOST, Site
from etdist.check.wording import action_of, describe_unordered
from etdist.driver.checking import OnFound, play_through, spare_engine, with_watch
from etdist.driver.commands import Command, Watcher
from etdist.driver.launch import Launch
from etdist.driver.memory import DeviceMemory, Transfer
from etdist.driver.order import Position, ProgramOrder
from etdist.driver.run import Run
from etdist.jobs.job import Span
from etdist.report.stopped import callers_on
from memsys.addresses import LINE, address_of, byte_mask
from memsys.observation import Act, Path
from noc.native.interrupts import uninterrupted

# How many of the launches and copies that nobody has waited for are compared with later ones.
MOST_LAUNCHES, MOST_COPIES = 64, 1024
MOST_CENSUS_BYTES = 4 << 20  # that wait to be made into a footprint
MOST_CONFLICTS = 32  # stretches of lines that are looked into, for each pair


@dataclass(eq=False)
class Effect:
    """What a command that has ended did to memory. An unchecked launch has no footprint."""

    position: Position
    find_footprint: Callable[[], Footprint] | None
    source: Run | Transfer | None = None
    began: float = field(default_factory=time.perf_counter)
    ended: float = field(default_factory=time.perf_counter)
    censuses: CensusList | None = None  # of a launch, until it has its footprint

    @cached_property
    def footprint(self) -> Footprint | None:
        """Most commands are ordered with all others, so nobody asks for it."""
        find, self.find_footprint, self.censuses = self.find_footprint, None, None
        return find() if find else None

    def keeps_clear_of(self, other: "Effect") -> bool:
        """Tell quickly that a launch uses no line of a copy, such as its successor's arguments."""
        if not self.censuses or not isinstance(other.source, Transfer):
            return False
        first, end = lines_of([(other.source.address, other.source.nbytes)]).tolist()
        return not self.censuses.uses_any(first, end)


class UnorderedCommands(Watcher):
    def __init__(
        self, memory: DeviceMemory, order: ProgramOrder, lock: "RLock", on_found: OnFound
    ) -> None:
        """`lock` is the one that is held as commands are given."""
        self._memory, self._lock, self._on_found = memory, lock, on_found
        self._positions = order.positions
        self._pending: dict[Position, Command] = {}  # oldest first
        self._launches: deque[Effect] = deque(maxlen=MOST_LAUNCHES)
        self._copies: deque[Effect] = deque(maxlen=MOST_COPIES)
        self._born: dict[Span, float] = {}  # when each buffer was first noticed

    def given(self, command: Command) -> None:
        self._pending[self._positions[command]] = command

    def ended(self, command: Command) -> None:
        position = self._positions[command]
        self._pending.pop(position, None)
        self._forget_what_is_ordered(position)
        is_streamed = (command.origin or command.queue).is_stream
        has_company = is_streamed or self._pending or self._launches or self._copies
        if not has_company:
            self._born = {}
            return
        if self._born.keys() != self._memory.buffers.keys():
            now = time.perf_counter()
            self._born = {span: self._born.get(span, now) for span in self._memory.buffers}
        for effect in _effects_of(command, position):
            is_copy = isinstance(effect.source, Transfer)
            others = [
                each
                for each in chain(self._launches, () if is_copy else self._copies)
                if each.position is not position and not each.position.precedes(position)
            ]
            (self._copies if is_copy else self._launches).append(effect)
            for other in others:
                self._compare(other, effect)

    @uninterrupted()
    def _forget_what_is_ordered(self, ending: Position) -> None:
        """Drop the effects that come before every command that is yet to end."""
        oldest = min(ending.number, self._oldest_pending())
        unseen = [each.position.number for each in self._launches if each.position.seen_at > oldest]
        oldest = min([oldest, *unseen])  # a copy may be how the host heard from such a launch
        for effects in self._launches, self._copies:
            while effects and effects[0].position.seen_at <= oldest:
                effects.popleft()

    def _oldest_pending(self) -> float:
        """The number of that command. One that was given up has never been told to end."""
        with self._lock:
            while self._pending:
                position, command = next(iter(self._pending.items()))
                if not command.is_done:
                    return position.number
                del self._pending[position]
        return math.inf

    def _compare(self, first: Effect, second: Effect) -> None:
        are_launches = isinstance(first.source, Run) and isinstance(second.source, Run)
        if are_launches and second.began < first.ended:
            return
        if first.keeps_clear_of(second) or second.keeps_clear_of(first):
            return
        if not first.footprint or not second.footprint:
            return
        conflicts = first.footprint.conflicts(second.footprint, MOST_CONFLICTS)
        lines = [line for line in conflicts if self._is_older(address_of(line), first.ended)]
        if (
            lines
            and not self._are_signalled(first, second)
            and not self._are_signalled(second, first)
        ):
            run = second.source if isinstance(second.source, Run) else first.source
            assert isinstance(run, Run)
            races = describe_unordered(run.job, self._uses(first, lines), self._uses(second, lines))
            known = {(race.kind, *race.sites) for race in run.found}
            run.found += (new := [race for race in races if (race.kind, *race.sites) not in known])
            self._on_found(run, new)

    def _is_older(self, address: int, moment: float) -> bool:
        """Whether its buffer was there by then. Else the memory was freed, and is used anew."""
        born = self._born.items()
        return any(0 <= address - start < nbytes and at <= moment for (start, nbytes), at in born)

    def _are_signalled(self, first: Effect, second: Effect) -> bool:
        """Whether a flag may have passed from the first, or what follows it, to the second."""
        effects = [*self._launches, *self._copies]
        senders = [
            each for each in effects if each is first or first.position.precedes(each.position)
        ]
        pending = (
            each for each, command in self._pending.copy().items() if isinstance(command, Launch)
        )
        may_yet_send = any(map(first.position.precedes, pending))
        for receiver in effects:
            footprint = receiver.footprint
            if footprint and (receiver is second or receiver.position.precedes(second.position)):
                if footprint.listens and may_yet_send:
                    return True
                for sender in senders if footprint.listens else ():
                    if sender is not receiver and (
                        not sender.footprint or footprint.hears(sender.footprint)
                    ):
                        return True
        return False

    def _uses(self, effect: Effect, lines: list[int]) -> list[tuple[SeenAccess, Site]]:
        if isinstance(effect.source, Transfer):
            return list(_copy_uses(effect.source, lines))
        assert effect.source
        recording, kernel = effect.source.recording, effect.source.job.kernel
        with spare_engine(recording.job.config, None) as engine:
            uses: list[SeenAccess] = []
            watched = with_watch(recording, plain_suspects(np.array(lines)))
            play_through(
                watched, engine, None, lambda *_: uses.extend(engine.on_noc(accesses_seen))
            )
            uses = [use for use in uses if use.launch == recording.number]
            stacks = {use.pc: kernel.stack_at(use.pc, callers_on(engine, use.pc)) for use in uses}
        return [
            (use, Site.of(action_of(use.act), use.hart, use.pc, stacks[use.pc])) for use in uses
        ]


def _effects_of(command: Command, position: Position) -> Iterator[Effect]:
    if not isinstance(command, Launch):
        for each in command.transfers:
            span = each.address, each.nbytes
            yield Effect(position, partial(Footprint.of_copy, span, is_write=each.is_write), each)
    elif command.run and command.censuses:
        find = partial(Footprint.of_launch, command.censuses, command.job.buffers)
        effect = Effect(position, find, command.run, command.began)
        if sum(each.nbytes for each in command.censuses) > MOST_CENSUS_BYTES:
            effect.footprint, effect.find_footprint = find(), None
        else:
            effect.censuses = CensusList(command.censuses)
        yield effect
    elif command.run:
        yield Effect(position, None)


def _copy_uses(copy: Transfer, lines: list[int]) -> Iterator[tuple[SeenAccess, Site]]:
    act = Path.HOME | (Act.WRITE if copy.is_write else Act.READ)
    action = "upload" if copy.is_write else "download"
    site = Site(action, HOST, 0, f"{copy.nbytes:,} bytes at {copy.address:#_x}")
    for line in lines:
        start = max(copy.address, address_of(line))
        nbytes = min(copy.address + copy.nbytes, address_of(line) + LINE) - start
        if nbytes > 0:
            yield SeenAccess(line, byte_mask(start, nbytes) % (1 << 64), act, HOST, 0, 0), site
