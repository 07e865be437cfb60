"""A simulator of the ET-SoC-1."""

import importlib
from typing import TYPE_CHECKING, Any

from etdist.errors import (
    Aborted,
    ClusterError,
    Deadlock,
    Divergence,
    Error,
    InputError,
    KernelError,
    KernelFault,
    KernelWarning,
)

if TYPE_CHECKING:
    from etdist.api.buffers import Buffer, Kernel
    from etdist.api.device import Device
    from etdist.api.machine import Machine
    from etdist.api.program import WatchedProgram
    from etdist.api.replay import replay
    from etdist.api.streams import Event, Stream
    from etdist.driver.options import Tracing
    from etdist.driver.run import Run
    from etdist.report.gate.gate import Gate

__all__ = [
    "Aborted",
    "Buffer",
    "ClusterError",
    "Deadlock",
    "Device",
    "Divergence",
    "Error",
    "Event",
    "Gate",
    "InputError",
    "Kernel",
    "KernelError",
    "KernelFault",
    "KernelWarning",
    "Machine",
    "Run",
    "Stream",
    "Tracing",
    "WatchedProgram",
    "replay",
]

# Imported on first use, so that `etdist --help` and `etdist cc` start without the simulator.
_MODULES = {
    "Buffer": "api.buffers",
    "Device": "api.device",
    "Event": "api.streams",
    "Gate": "report.gate.gate",
    "Kernel": "api.buffers",
    "Machine": "api.machine",
    "Run": "driver.run",
    "Stream": "api.streams",
    "Tracing": "driver.options",
    "WatchedProgram": "api.program",
    "replay": "api.replay",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'etdist' has no attribute {name!r}")
    return getattr(importlib.import_module(f"etdist.{_MODULES[name]}"), name)
