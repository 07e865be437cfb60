"""Lists the groups of figures that `etdist bench --silicon` shows."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from etdist.api.device import Device
from etdist.bench.silicon import compute, copies, gathers, memory, saturation, sync, whole
from etdist.bench.silicon.rig import Benchmark, Rig

GROUPS: dict[str, list[Benchmark]] = {
    "latency": memory.LATENCIES,
    "bandwidth": memory.BANDWIDTHS,
    "tensor-load": memory.TENSOR_LOADS,
    "tensor-multiply": compute.MULTIPLIES,
    "instruction": compute.INSTRUCTIONS,
    "sync": sync.MEETINGS,
    "kernel": whole.KERNELS,
    "stride": memory.STRIDES,
    "link": memory.LINKS,
    "gather": gathers.GATHERS,
    "saturation": saturation.SATURATION,
    "copy": copies.COPIES,
}
# Variants that are closer than this on a card tie, and those further apart are too easy.
CLOSEST, FURTHEST = 1.1, 3


class Figure(NamedTuple):
    group: str
    benchmark: Benchmark
    model: float
    kernel: str = ""

    @property
    def error(self) -> float:
        return self.model / self.benchmark.measured - 1


def compare(device: Device, *, set_aside: bool) -> Iterator[Figure]:
    """Run either the benchmarks that were set aside, or those that the model is fitted to."""
    rig = Rig(device)
    for group, benchmarks in GROUPS.items():
        for benchmark in benchmarks:
            if benchmark.is_set_aside == set_aside:
                rig.last_kernel = ""
                yield Figure(group, benchmark, float(benchmark.run(rig)), rig.last_kernel)


def rankings(figures: Iterable[Figure], *, set_aside: bool) -> list[bool]:
    """For each pair of variants of one kernel, tell whether the model orders them as the card does.

    A pair is set aside if either of its figures is.
    """
    found = []
    for pair in itertools.combinations(figures, 2):
        low, high = sorted(pair, key=lambda figure: figure.benchmark.measured)
        are_variants = len({(each.group, each.kernel, each.benchmark.unit) for each in pair}) == 1
        is_fair = CLOSEST <= high.benchmark.measured / low.benchmark.measured <= FURTHEST
        is_set_aside = any(each.benchmark.is_set_aside for each in pair)
        if are_variants and is_fair and is_set_aside == set_aside:
            found.append(low.model < high.model)
    return found
