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
    from etdist.api.device import Device
    from etdist.api.loader import Buffer, Kernel
    from etdist.api.streams import Event, Stream
    from etdist.driver.launch_options import Tracing
    from etdist.driver.run import Run
    from etdist.record.replaying import replay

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
    "Buffer": "api.loader",
    "Device": "api.device",
    "Event": "api.streams",
    "Kernel": "api.loader",
    "Run": "driver.run",
    "Stream": "api.streams",
    "Tracing": "driver.launch_options",
    "replay": "record.replaying",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'etdist' has no attribute {name!r}")
    return getattr(importlib.import_module(f"etdist.{_MODULES[name]}"), name)
