"""Times the `ray` engine against the `local` one. They take turns, since a host's speed drifts."""

from __future__ import annotations

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from etdist.api.calls import call
from etdist.api.device import Device
from etdist.bench.decoder import DecoderStep
from etdist.bench.measure import timed
from etdist.bench.overheads import EMPTY_KERNEL, load_text, seconds_of
from etdist.bench.workloads import DECODER, WORKLOADS
from etdist.driver.run import Run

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
    if name == DECODER:
        steps = {device: DecoderStep(device, scale) for device in (local, ray)}
        yield Comparison(name, None, *_medians(lambda on: steps[on]()[0], repeat, local, ray), {})
        return
    problem = WORKLOADS[name](scale)
    kernels = {device: problem.load(device) for device in (local, ray)}

    def run(seed: int | None, device: Device) -> float:
        return timed(problem, device, kernels[device], seed=seed)[0]

    for seed in SEEDS:
        seconds = _medians(partial(run, seed), repeat, local, ray)
        counted = call(ray, kernels[ray], problem.arguments, seed=seed, stats=True).run
        yield Comparison(name, seed, *seconds, _projected(counted))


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


def _projected(run: Run) -> dict[int, float]:
    assert run.stats
    return {cores: run.stats.projected_speed_up(cores) for cores in CORES}
