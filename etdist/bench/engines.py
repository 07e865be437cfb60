"""Times the `ray` engine against the `local` one. They take turns, since a host's speed drifts."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from etdist.api.device import Device
from etdist.bench.overheads import EMPTY_KERNEL, load_text, seconds_of
from etdist.bench.trials import KernelTrial, Trial, trials_of

SEEDS = None, 1
CORES = 2, 32
EMPTY_LAUNCHES = 50  # for each run that a workload gets


class Comparison(NamedTuple):
    name: str
    seed: int | None
    local_seconds: float
    ray_seconds: float
    projected: dict[int, float]
    """The speed-up of the run on Ray over the same on one core, by the number of cores."""

    @property
    def cost(self) -> float:
        return self.ray_seconds / self.local_seconds


def compare(
    name: str, scale: float, repeat: int, local: Device, ray: Device
) -> Iterator[Comparison]:
    trials = dict(zip((local, ray), trials_of(name, scale, local, ray), strict=True))

    def run(seed: int | None, device: Device) -> float:
        return trials[device](seed=seed)[0]

    for seed in SEEDS:
        seconds = _medians(partial(run, seed), repeat, local, ray)
        yield Comparison(name, seed, *seconds, _projected(trials[ray], seed))


def compare_launches(repeat: int, local: Device, ray: Device) -> Iterator[Comparison]:
    kernels = {device: load_text(device, EMPTY_KERNEL) for device in (local, ray)}

    def run(seed: int | None, device: Device) -> float:
        return seconds_of(lambda: device.launch(kernels[device], seed=seed))

    for seed in SEEDS:
        seconds = _medians(partial(run, seed), repeat * EMPTY_LAUNCHES, local, ray)
        yield Comparison("empty", seed, *seconds, {})


def _medians(
    run: Callable[[Device], float], repeat: int, local: Device, ray: Device
) -> tuple[float, float]:
    _, *warm = [(run(local), run(ray)) for _ in range(1 + repeat)]
    on_local, on_ray = zip(*warm, strict=True)
    return statistics.median(on_local), statistics.median(on_ray)


def _projected(trial: Trial, seed: int | None) -> dict[int, float]:
    """Only a single launch has the statistics for this."""
    if not isinstance(trial, KernelTrial):
        return {}
    _, run = trial(seed=seed, stats=True)
    return {cores: run.stats.projected_speed_up(cores) for cores in CORES}
