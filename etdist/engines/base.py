"""What every engine does."""

from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar, TypeVarTuple

from etdist.jobs.recording import Leg
from memsys.service import MemoryService
from memsys.storage.store import Extents, Store
from noc.noc import Noc
from noc.router import Router, Stop
from shires.shire import LegTime, Shire

ALL_SHIRES = -1
T = TypeVar("T")
Ts = TypeVarTuple("Ts")


class TeamProgress(NamedTuple):
    retired: int
    has_faults: bool
    has_finished: bool
    has_lapses: bool


class Progress(NamedTuple):
    stop: Stop  # NONE while the run goes on
    subject: int  # the team that it stopped for
    steps: int
    teams: list[TeamProgress]
    is_replay: bool  # until it leaves its log

    @classmethod
    def of(cls, state: Router) -> "Progress":
        teams = [
            TeamProgress(
                team.retired,
                team.steps_at_fault != 0,
                not team.shires & ~state.finished,
                team.has_lapses != 0,
            )
            for team in (state.teams[index] for index in range(state.team_count))
        ]
        return cls(Stop(state.stop), state.subject, state.steps, teams, bool(state.is_replay))


class Engine(Protocol):
    def begin(self, leg: Leg, store: Store, memory: Extents, leg_time: LegTime) -> None:
        """`memory` is a snapshot of `store`, which stays as it is until `finish`."""

    def advance(self, seconds: float) -> Progress:
        """Wait until the run stops, or for about that long."""

    def request_stop(self, reason: Stop, team: int = 0) -> None: ...

    def abandon(self) -> None:
        """Leave no core busy with a run that nobody will finish, whatever state it is in."""

    def on_shires(self, mask: int, method: Callable[[Shire, *Ts], T], *arguments: *Ts) -> list[T]:
        """Call a method of each running shire in the mask. The run must have stopped."""

    def on_noc(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> T:
        """Call a method of the NoC of a stopped run."""

    def on_service(self, method: Callable[[MemoryService, *Ts], T], *arguments: *Ts) -> T:
        """Call a method of the memory service of a stopped run."""

    def go_on(self, method: Callable[[Noc, *Ts], T], *arguments: *Ts) -> None:
        """Call a method of the NoC that makes a stopped run go on."""

    def finish(self) -> list[Extents]:
        """The memory that changed."""

    def close(self) -> None: ...
