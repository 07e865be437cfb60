"""Lists the groups of figures that `etdist bench --silicon` shows."""

import dataclasses
from collections.abc import Iterable, Iterator

from etdist import configs
from etdist.api.device import Device
from etdist.bench.silicon import compute, memory, sync, whole
from etdist.bench.silicon.rig import Figure, Group, Rig

GROUPS: dict[str, Group] = {
    "latency": memory.latencies,
    "bandwidth": memory.bandwidths,
    "tensor-load": memory.tensor_loads,
    "tensor-multiply": compute.multiplies,
    "instruction": compute.instructions,
    "sync": sync.synchronisation,
    "ladder": whole.ladder,
    "kernel": whole.kernels,
}


def compare(
    groups: Iterable[str] = GROUPS, engine: str = "local", address: str | None = None
) -> Iterator[tuple[str, Figure]]:
    for name in groups:
        chip = configs.load()
        if name == "ladder":
            chip = dataclasses.replace(chip, mhz=whole.LADDER_MHZ)
        with Device(chip, engine, address) as device:
            yield from ((name, figure) for figure in GROUPS[name](Rig(device)))
