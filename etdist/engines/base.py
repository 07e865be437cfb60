"""What every engine does."""

from typing import Any, NamedTuple, Protocol

from etdist.job import Job
from memsys.store import Extents, Store
from noc.noc import Noc
from noc.router import Stop


class Progress(NamedTuple):
    stop: Stop  # NONE while the run goes on
    retired: int
    steps: int
    has_faults: bool

    @classmethod
    def of(cls, noc: Noc) -> "Progress":
        state = noc.state
        return cls(Stop(state.stop), state.retired, state.steps, state.steps_at_fault != 0)


class Engine(Protocol):
    def begin(self, job: Job, store: Store) -> None:
        """`store` holds `job.memory`, and stays as it is until `finish`."""

    def advance(self, seconds: float) -> Progress:
        """Wait until the run stops, or for about that long."""

    def request_stop(self, reason: Stop) -> None: ...

    def ask(self, method: str, *arguments: Any) -> list[Any]:
        """Call a method of each `Shire` of a stopped run."""

    def ask_noc(self, method: str, *arguments: Any) -> Any:
        """Call a method of the `Noc` of a stopped run."""

    def ask_service(self, method: str, *arguments: Any) -> Any:
        """Call a method of the `MemoryService` of a stopped run."""

    def abort(self) -> None:
        """Make a stopped run go on, only to write its caches back."""

    def finish(self) -> list[Extents]:
        """The memory that changed."""

    def close(self) -> None: ...
