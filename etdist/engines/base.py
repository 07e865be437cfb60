"""What every engine does."""

import functools
from typing import Any, NamedTuple, Protocol

from etdist import runtime
from etdist.job import Job
from memsys.store import Extents, Store
from noc.noc import Noc
from noc.router import Stop
from shires.translate.program import Optimise, Program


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

    def abort(self) -> None:
        """Make a stopped run go on, only to write its caches back."""

    def finish(self) -> tuple[bytes, list[Extents]]:
        """The schedule's log, and the memory that changed."""

    def close(self) -> None: ...


@functools.lru_cache(maxsize=256)
def program_for(code: tuple[tuple[int, bytes], ...], optimise: Optimise) -> Program:
    """Translations are shared by all shires and Devices of a process."""
    return Program(code, runtime.cache(), optimise)
