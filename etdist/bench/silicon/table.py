"""Lists the groups of figures that `etdist bench --silicon` shows."""

from collections.abc import Iterator
from typing import NamedTuple

from etdist.api.device import Device
from etdist.bench.silicon import compute, gathers, memory, saturation, sync, whole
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
}


class Figure(NamedTuple):
    group: str
    benchmark: Benchmark
    model: float

    @property
    def error(self) -> float:
        return self.model / self.benchmark.measured - 1


def compare(device: Device, *, set_aside: bool) -> Iterator[Figure]:
    """Run either the benchmarks that were set aside, or those that the model is fitted to."""
    rig = Rig(device)
    for group, benchmarks in GROUPS.items():
        for benchmark in benchmarks:
            if benchmark.is_set_aside == set_aside:
                yield Figure(group, benchmark, float(benchmark.run(rig)))
