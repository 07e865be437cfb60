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
    from etdist.device import Device
    from etdist.launch_options import Tracing
    from etdist.loader import Buffer, Kernel
    from etdist.record.replaying import replay
    from etdist.run import Run
    from etdist.streams import Event, Stream

__all__ = [
    "Aborted",
    "Buffer",
    "ClusterError",
    "Deadlock",
    "Device",
    "Divergence",
    "Error",
    "Event",
    "InputError",
    "Kernel",
    "KernelError",
    "KernelFault",
    "KernelWarning",
    "Run",
    "Stream",
    "Tracing",
    "replay",
]

# Imported on first use, so that `etdist --help` and `etdist cc` start without the simulator.
_MODULES = {
    "Buffer": "loader",
    "Device": "device",
    "Event": "streams",
    "Kernel": "loader",
    "Run": "run",
    "Stream": "streams",
    "Tracing": "launch_options",
    "replay": "record.replaying",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'etdist' has no attribute {name!r}")
    return getattr(importlib.import_module(f"etdist.{_MODULES[name]}"), name)
