"""Times a workload from the first upload to the last download, and checks every answer."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from etdist.api.calls import call
from etdist.api.cases import Case, WrongResult
from etdist.bench.workloads import DECODER, WORKLOADS

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.bench.sys_emu import SysEmu

Trial = Callable[..., tuple[float, Any]]
"""It does the work once, with launch options, and gives its time and its run or program."""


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
    trial: Trial
    run: Any
    if name == DECODER:
        from etdist.bench.decoder import DecoderStep

        trial = step = DecoderStep(device, scale)
        title, emulator = step.title, None
    else:
        problem = WORKLOADS[name](scale)
        title, trial = problem.title, partial(timed, problem, device, problem.load(device))
    first_seconds, run = trial()
    warm_seconds = [trial()[0] for _ in range(repeat)]
    seconds_with = {each: _timed_with(each, title, trial, repeat) for each in options}
    baseline = timed(problem, emulator, problem.load(emulator))[0] if emulator else None
    instructions = sum(each.instructions for each in (run.runs if name == DECODER else [run]))
    return Measurement(
        name, title, instructions, first_seconds, warm_seconds, baseline, seconds_with
    )


def mean_speedup(measurements: Sequence[Measurement], names: Collection[str]) -> float | None:
    """The geometric mean over these workloads, if all of them ran on sys_emu too."""
    speedups = {each.name: each.speedup for each in measurements if each.speedup}
    if not speedups.keys() >= set(names):
        return None
    return statistics.geometric_mean(speedups[name] for name in names)


def mean_cost(measurements: Sequence[Measurement], option: str) -> float:
    return statistics.geometric_mean(each.cost_of(option) for each in measurements)


def _timed_with(option: str, title: str, trial: Trial, repeat: int) -> float:
    times = []
    for _ in range(1 + repeat):
        seconds, run = trial(**{option: True})
        if option == "check" and run.races:
            raise WrongResult(f"{title}: the check has findings\n{run.races[0]}")
        times.append(seconds)
    return statistics.median(times[1:])


def timed(problem: Case, device: Device | SysEmu, kernel: Any, **options: Any) -> tuple[float, Any]:
    started = time.perf_counter()
    run, outputs = call(device, kernel, problem.arguments, **options)
    seconds = time.perf_counter() - started
    problem.check(*outputs)
    return seconds, run
