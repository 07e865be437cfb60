"""Runs the benchmarks' kernels with timing, and turns their cycles into figures."""

import dataclasses
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.api.buffers import Kernel
from etdist.api.calls import Argument, Output, call
from etdist.api.device import Device
from etdist.driver.run import Run
from memsys.state import MAX_HARTS
from noc.mesh import Mesh

KERNELS = Path(__file__).with_name("kernels")
MINIONS, SHIRES = 1024, 32
KB, MB = 1 << 10, 1 << 20


class Figure(NamedTuple):
    name: str
    unit: str
    measured: float
    model: float

    @property
    def error(self) -> float:
        return self.model / self.measured - 1


@dataclasses.dataclass
class Rig:
    device: Device
    _kernels: dict[str, Kernel] = dataclasses.field(default_factory=dict)

    def launch(self, name: str, *arguments: Argument, shires: int | None = None) -> Any:
        if name not in self._kernels:
            self._kernels[name] = self.device.load(KERNELS / f"{name}.c")
        return call(self.device, self._kernels[name], arguments, shires=shires, timing=True)

    def run(self, name: str, *arguments: Argument, shires: int | None = None) -> Run:
        run: Run = self.launch(name, *arguments, shires=shires).run
        return run

    def probe(
        self, name: str, *arguments: Argument, shires: int | None = None
    ) -> NDArray[np.int64]:
        """Run a kernel whose harts time themselves, and give the cycles of each one that did."""
        results = Output((MAX_HARTS, 8), np.int64)
        cycles: NDArray[np.int64] = self.launch(name, results, *arguments, shires=shires).outputs[0]
        return cycles[cycles > 0]

    def hops(self, one: int, other: int) -> int:
        return len(Mesh(self.device.config.timing["mesh"]).route(one, other))

    def per_ns(self, count: float, cycles: Any) -> float:
        """Turn a count into a rate: bytes become GB/s, and operations become GFLOP/s."""
        return float(count / cycles * self.device.config.mhz / 1000)


Group = Callable[[Rig], Iterator[Figure]]
