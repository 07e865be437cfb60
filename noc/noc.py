"""The NoC as engines see it, and the schedules that it follows and records."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from noc import router, schedules
from noc.dice import ALWAYS, NEVER, Dice, DiceCount, seed_dice
from noc.messages import SERVICE, Link
from noc.native.containers import assign, contents
from noc.native.routines import Owner
from noc.native.structs import offset_of, pointer_to, reserve, size_of
from noc.router import Router, Stop
from noc.stragglers import hold_of

NO_LIMIT = 1 << 62
SHAPE_BITS = 0xFFFFFFFF
# A run in slices pauses after this many steps or instructions.
SLICE_STEPS = 1 << 10
SLICE_INSTRUCTIONS = 1 << 20


@dataclass(frozen=True)
class Schedule:
    """The order of a run. Without a log it is a plan: the run finds its own order."""

    seed: int | None = None
    # By node, the rolls of the dice that count; the NoC's dice have the service's number.
    windows: Mapping[int, tuple[int, int]] = field(default_factory=dict)
    log: bytes | None = field(default=None, repr=False)
    first_cycle: int = 0  # where the cycle counter starts
    is_timed: bool = False
    is_shared: bool = False  # with other launches or the host, so that only a record repeats it
    # A timed log fits only the L3 that its job found.
    l3: bytes | None = field(default=b"", repr=False, compare=False)

    def seed_dice(self, dice: Dice, node: int) -> None:
        window = NEVER if self.seed is None else self.windows.get(node, ALWAYS)
        seed_dice(dice, self.seed or 0, node, *window)


class TeamStart(NamedTuple):
    shires: int
    retired: int = 0
    max_instructions: int | None = None


class Observer(Protocol):
    """Is stepped with what each outbox holds for it, in the order that the NoC decides."""

    link: Link

    def result(self) -> Any: ...


class Noc(Owner):
    def __init__(self, budget: int, memory: NDArray[np.uint8] | None = None) -> None:
        """`budget` is the length of a free-running step, in instructions. `memory` is zeros."""
        self._memory = reserve(size_of(Router)) if memory is None else memory[: size_of(Router)]
        self.state = Router(pointer_to(self._memory))
        self.budget = budget
        self.observer: Observer | None = None

    def _release(self) -> None:
        router.close_router(self.state)

    def connect(self, node: int, link: Link) -> None:
        self.state.links[node] = link.pointer

    def begin(
        self,
        schedule: Schedule,
        teams: Sequence[TeamStart],
        *,
        same_memory: bool,
        observer: Observer | None = None,
        is_counted: bool = False,
        is_sliced: bool = False,
    ) -> None:
        """A replay on the `same_memory` must repeat every byte, any other only the traffic."""
        state = self.state
        self._memory[offset_of(Router, "shires") :] = 0
        resumed = sum(team.shires for team in teams if team.retired)
        router.open_links(state, sum(team.shires for team in teams) | 1 << SERVICE, resumed)
        state.budget = self.budget
        state.team_count = len(teams)
        for index, (shires, retired, limit) in enumerate(teams):
            team = state.teams[index]
            team.shires, team.retired = shires, retired
            team.max_instructions = min(limit or NO_LIMIT, NO_LIMIT)
        state.pause_at_step = state.pause_at_retired = NO_LIMIT
        if is_sliced:
            self.next_slice()
        state.is_seeded, state.is_timed = schedule.seed is not None, schedule.is_timed
        schedule.seed_dice(state.dice, SERVICE)
        if state.dice.first == 0 < state.dice.last and not schedule.is_timed:
            state.hold = hold_of(schedule.seed or 0)  # it shrinks away with the first roll
            state.dice.forced = state.hold != 0
        state.is_replay = schedule.log is not None
        state.compared_bits = -1 if same_memory else SHAPE_BITS
        state.log.used = state.tally.used = 0
        state.is_counted = is_counted
        self.observer = observer
        state.observer = observer.link if observer else Link(0)
        if schedule.log is not None:
            assign(state.script, schedule.log)

    def next_step(self) -> int:
        return schedules.next_step(self.state)

    def end_step(self, node: int) -> None:
        schedules.end_step(self.state, node)

    def request_stop(self, reason: Stop, team: int = 0) -> None:
        router.request_stop(self.state, reason, team)

    def next_slice(self) -> None:
        state = self.state
        state.pause_at_step = state.steps + SLICE_STEPS
        state.pause_at_retired = state.retired + SLICE_INSTRUCTIONS
        self.resume()

    def resume(self) -> None:
        """Go on after a pause, exactly as if there had been none."""
        self.state.stop = self.state.requested_stop = Stop.NONE

    def abort(self, reason: Stop, team: int) -> None:
        router.abort(self.state, reason, team)

    def dice_count(self) -> DiceCount:
        return DiceCount.of(self.state.dice)

    def observed(self, is_last: bool) -> Any:
        """What the observer has found. After the last call it is let go, since it is large."""
        observer, self.observer = self.observer, None if is_last else self.observer
        return observer and observer.result()

    def tally(self) -> tuple[bytes, int]:
        """The steps of a counted run, and the NoC's own time in nanoseconds."""
        return contents(self.state.tally).tobytes(), self.state.nanoseconds

    def log(self) -> bytes:
        return contents(self.state.log).tobytes()
