"""A trial does a workload once, from the first upload to the last download, and checks it."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any, Protocol

from etdist.api.calls import call
from etdist.api.cases import Case
from etdist.bench.workloads import WORKLOADS

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.bench.sys_emu import SysEmu


class Trial(Protocol):
    title: str

    def __call__(self, **options: Any) -> tuple[float, Any]:
        """Take launch options, and give the time and the run or program."""


class KernelTrial:
    def __init__(self, problem: Case, device: Device | SysEmu) -> None:
        self.title, self.problem, self._device = problem.title, problem, device
        self._kernel = problem.load(device)

    def __call__(self, **options: Any) -> tuple[float, Any]:
        started = time.perf_counter()
        run, outputs = call(self._device, self._kernel, self.problem.arguments, **options)
        seconds = time.perf_counter() - started
        self.problem.check(*outputs)
        return seconds, run


def trials_of(name: str, scale: float, *devices: Device) -> list[Trial]:
    """Give one for each device. Those of a kernel share its inputs and its expected answer."""
    if name in WORKLOADS:
        problem = WORKLOADS[name](scale)
        return [KernelTrial(problem, device) for device in devices]
    from etdist.bench.decoder import DecoderStep

    return [DecoderStep(device, scale) for device in devices]
