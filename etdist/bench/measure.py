"""Times a workload: cold and warm, with launch options, and on sys_emu."""

from __future__ import annotations

import statistics
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from etdist.api.cases import WrongResult
from etdist.bench.trials import KernelTrial, Trial, trials_of

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.bench.sys_emu import SysEmu


@dataclass(frozen=True)
class Measurement:
    name: str
    title: str
    instructions: int
    first_seconds: float
    """The launch that warms up. It includes translation, unless that is cached on disk."""
    warm_seconds: list[float]
    sys_emu_seconds: float | None
    seconds_with: dict[str, float]
    """The time with a launch option turned on, by its name: `check` or `timing`."""

    @property
    def seconds(self) -> float:
        return statistics.median(self.warm_seconds)

    @property
    def speedup(self) -> float | None:
        return None if self.sys_emu_seconds is None else self.sys_emu_seconds / self.seconds

    def cost_of(self, option: str) -> float:
        return self.seconds_with[option] / self.seconds


def measure(
    name: str,
    scale: float,
    repeat: int,
    device: Device,
    emulator: SysEmu | None,
    options: Sequence[str] = (),
) -> Measurement:
    (trial,) = trials_of(name, scale, device)
    first_seconds, run = trial()
    warm_seconds = [trial()[0] for _ in range(repeat)]
    seconds_with = {each: _timed_with(each, trial, repeat) for each in options}
    baseline = None
    if emulator and isinstance(trial, KernelTrial):
        baseline, _ = KernelTrial(trial.problem, emulator)()
    return Measurement(
        name, trial.title, run.instructions, first_seconds, warm_seconds, baseline, seconds_with
    )


def mean_speedup(measurements: Sequence[Measurement], names: Collection[str]) -> float | None:
    """The geometric mean over these workloads, if all of them ran on sys_emu too."""
    speedups = {each.name: each.speedup for each in measurements if each.speedup}
    if not speedups.keys() >= set(names):
        return None
    return statistics.geometric_mean(speedups[name] for name in names)


def mean_cost(measurements: Sequence[Measurement], option: str) -> float:
    return statistics.geometric_mean(each.cost_of(option) for each in measurements)


def _timed_with(option: str, trial: Trial, repeat: int) -> float:
    times = []
    for _ in range(1 + repeat):
        seconds, run = trial(**{option: True})
        if option == "check" and run.races:
            raise WrongResult(f"{trial.title}: the check has findings\n{run.races[0]}")
        times.append(seconds)
    return statistics.median(times[1:])
