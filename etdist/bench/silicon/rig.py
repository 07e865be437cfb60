"""Runs the benchmarks' kernels with timing, and turns their cycles into figures."""

import dataclasses
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.api.buffers import Kernel
from etdist.api.calls import Argument, Output, call, placed
from etdist.api.device import Device
from etdist.driver.run import Run
from memsys.state import MAX_HARTS

KERNELS = Path(__file__).with_name("kernels")
MINIONS, SHIRES = 1024, 32
KB, MB = 1 << 10, 1 << 20
ONE_SHIRE = "1 of 32 shires"


@dataclasses.dataclass
class Rig:
    device: Device
    last_kernel: str = ""
    _kernels: dict[str, Kernel] = dataclasses.field(default_factory=dict)

    def run(
        self, name: str, *arguments: Argument, shires: int | None = None, warm_ups: int = 0
    ) -> Run:
        """Launch a kernel again and again on the same buffers, and give the last run."""
        kernel = self._load(name)
        with placed(self.device, arguments) as (args, _):
            for _ in range(warm_ups + 1):
                run = self.device.launch(kernel, args=args, shires=shires, timing=True)
        return run

    def probe(
        self, name: str, *arguments: Argument, shires: int | None = None
    ) -> NDArray[np.int64]:
        """Run a kernel whose harts time themselves, and give the cycles of each one that did."""
        arguments = Output((MAX_HARTS, 8), np.int64), *arguments
        (cycles,) = call(
            self.device, self._load(name), arguments, shires=shires, timing=True
        ).outputs
        return cycles[cycles > 0]

    def per_ns(self, count: float, cycles: Any) -> float:
        """Turn a count into a rate: bytes become GB/s, and operations become GFLOP/s."""
        return float(count / cycles * self.device.config.mhz / 1000)

    def _load(self, name: str) -> Kernel:
        self.last_kernel = name
        if name not in self._kernels:
            self._kernels[name] = self.device.load(KERNELS / f"{name}.c")
        return self._kernels[name]


class Benchmark(NamedTuple):
    name: str
    unit: str
    measured: float  # on a card
    run: Callable[[Rig], float]
    sample: str = ""  # the part of the card's work that runs here, if not all
    is_set_aside: bool = False  # no parameter of the model may be fitted to it


def set_a_third_aside(benchmarks: Iterable[Benchmark]) -> list[Benchmark]:
    """Every third, in the order of their source. This is for figures that were never fitted to."""
    return [each._replace(is_set_aside=n % 3 == 2) for n, each in enumerate(benchmarks)]


def set_all_aside(benchmarks: Iterable[Benchmark]) -> list[Benchmark]:
    return [each._replace(is_set_aside=True) for each in benchmarks]
