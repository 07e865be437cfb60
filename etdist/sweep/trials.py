"""Runs one point of a sweep on a chip of its own, so that no other point affects its time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from etdist.api.calls import Argument, CallResult, call
from etdist.api.compare import difference
from etdist.api.device import Device
from etdist.errors import KernelError
from etdist.report.failures import STOPS
from etdist.report.timing import Timing
from noc.config import Config
from noc.router import Stop


@dataclass(frozen=True)
class SweepTrial:
    config: Config
    elf: bytes
    arguments: Sequence[Argument]
    mask: int
    max_instructions: int | None
    expected: Sequence[NDArray[Any]] | None
    tolerance: float | None
    keeps_outputs: bool

    def run(self, threads: int | None, **options: Any) -> CallResult:
        options |= {"shires": self.mask, "max_instructions": self.max_instructions}
        with Device(self.config, threads=threads) as device:
            return call(device, device.load(self.elf), self.arguments, timing=True, **options)


@dataclass(frozen=True)
class SweepOutcome:
    instructions: int
    timing: Timing | None = None  # None if the trial failed
    error: str | None = None
    difference: str | None = None
    outputs: Sequence[NDArray[Any]] = ()

    @property
    def is_repeatable(self) -> bool:
        return not (self.error or "").startswith(STOPS[Stop.TIME_LIMIT])


@dataclass(frozen=True)
class SweepWorker:
    threads: int
    timeout: float | None

    def work(self, item: SweepTrial, checkpoint: Callable[[], None]) -> SweepOutcome:
        try:
            run, outputs = item.run(
                self.threads, timeout=self.timeout, progress=lambda _: checkpoint()
            )
        except KernelError as error:
            return SweepOutcome(error.run.instructions, error=str(error))
        if item.expected and (wrong := difference(outputs, item.expected, item.tolerance)):
            return SweepOutcome(run.instructions, difference=wrong)
        return SweepOutcome(
            run.instructions, run.timing, outputs=outputs if item.keeps_outputs else ()
        )

    def close(self) -> None:
        """There is nothing to close, since each trial closes its own chip."""
