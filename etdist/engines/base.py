"""What every engine does."""

from typing import Any, NamedTuple, Protocol

from etdist.engines.setup import Stage
from memsys.storage.store import Extents, Store
from noc.noc import Noc
from noc.router import Stop

EVERY_SHIRE = -1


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
    def of(cls, noc: Noc) -> "Progress":
        state = noc.state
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
    def begin(self, stage: Stage, store: Store) -> None:
        """`store` holds `stage.memory`, and stays as it is until `finish`."""

    def advance(self, seconds: float) -> Progress:
        """Wait until the run stops, or for about that long."""

    def request_stop(self, reason: Stop, team: int = 0) -> None: ...

    def abandon(self) -> None:
        """Leave no core busy with a run that nobody will finish, whatever state it is in."""

    def ask(self, method: str, *arguments: Any, shires: int = EVERY_SHIRE) -> list[Any]:
        """Call a method of each `Shire` of a stopped run that is in the mask."""

    def ask_noc(self, method: str, *arguments: Any) -> Any:
        """Call a method of the `Noc` of a stopped run."""

    def ask_service(self, method: str, *arguments: Any) -> Any:
        """Call a method of the `MemoryService` of a stopped run."""

    def go_on(self, method: str, *arguments: Any) -> None:
        """Call a method of the `Noc` that makes a stopped run go on."""

    def finish(self) -> list[Extents]:
        """The memory that changed."""

    def close(self) -> None: ...
