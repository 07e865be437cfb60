"""A launch's options. Each is declared and checked here, for every way of launching."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass

from etdist.errors import InputError
from etdist.host.values import MOST_WORD, check_seconds, whole_number
from etdist.jobs import schedules
from etdist.jobs.job import MemoryRegion
from noc.config import Config
from noc.noc import Schedule

OnProgress = Callable[[int], object]


@dataclass(frozen=True)
class Tracing:
    """Masks of the prints and trace events that a launch keeps, and where it keeps them."""

    shires: int = 0xFFFF_FFFF
    harts: int = 0xFFFF_FFFF_FFFF_FFFF  # within each shire
    events: int = 0xFFFF_FFFF
    filters: int = 0xFFFF_FFFF
    buffer: MemoryRegion | None = None

    def __post_init__(self) -> None:
        for name in "shires", "harts", "events", "filters":
            vars(self)[name] = whole_number(name, getattr(self, name), 0, getattr(Tracing, name))


@dataclass(frozen=True)
class LaunchOptions:
    """docs/api.md says what each one does."""

    shires: int | None = None
    seed: int | None = None
    check: bool = False
    timing: bool = False
    stats: bool = False
    stack: MemoryRegion | None = None
    tracing: Tracing | None = None
    replay: Schedule | None = None
    max_instructions: int | None = None
    timeout: float | None = None
    progress: OnProgress | None = None

    def __post_init__(self) -> None:
        for name, least in ("seed", 0), ("max_instructions", 1):
            if getattr(self, name) is not None:
                vars(self)[name] = whole_number(name, getattr(self, name), least, MOST_WORD)
        check_seconds("timeout", self.timeout)
        if self.progress is not None and not callable(self.progress):
            raise InputError(f"progress must be a function of one number, not {self.progress!r}")
        if not isinstance(self.tracing, Tracing | None):
            raise InputError(
                f"tracing must be an etdist.Tracing, not {type(self.tracing).__name__}"
            )
        if self.stack is not None and self.tracing and self.tracing.buffer is self.stack:
            raise InputError("one buffer cannot hold both the stacks and the trace")
        if self.replay is not None and self.seed is not None:
            raise InputError("give a seed or a schedule to replay, not both")

    @property
    def is_alone(self) -> bool:
        """Whether the launch waits for an idle chip, and every other command waits for it."""
        return bool(self.stats or self.replay)

    @property
    def regions(self) -> list[MemoryRegion]:
        """The memory that the launch brings for its stacks and its trace."""
        brought = self.stack, self.tracing.buffer if self.tracing else None
        return [each for each in brought if each is not None]

    def mask_on(self, config: Config) -> int:
        """The shires, once it is clear that the options suit this chip."""
        every = (1 << config.shires) - 1
        mask = every if self.shires is None else self.shires
        if not isinstance(mask, numbers.Integral) or not 0 < int(mask) <= every:
            shown = hex(mask) if isinstance(mask, int) else repr(mask)
            raise InputError(
                f"shires must be a mask from 0x1 to {every:#x} on {config.name}, not {shown}"
            )
        if self.replay is not None:
            schedules.check(self.replay, int(mask))
            if self.timing and not self.replay.is_timed:
                raise InputError("only a timed run's schedule can be replayed with timing")
        return int(mask)
