"""A simulator of the ET-SoC-1."""

import importlib
from typing import TYPE_CHECKING, Any

from etdist.errors import (
    ClusterError,
    Deadlock,
    Divergence,
    Error,
    InputError,
    KernelError,
    KernelFault,
)

if TYPE_CHECKING:
    from etdist.device import Device
    from etdist.loader import Buffer, Kernel
    from etdist.record.replaying import replay
    from etdist.run import Run

__all__ = [
    "Buffer",
    "ClusterError",
    "Deadlock",
    "Device",
    "Divergence",
    "Error",
    "InputError",
    "Kernel",
    "KernelError",
    "KernelFault",
    "Run",
    "replay",
]

# Imported on first use, so that `etdist --help` and `etdist cc` start without the simulator.
_MODULES = {
    "Buffer": "loader",
    "Device": "device",
    "Kernel": "loader",
    "Run": "run",
    "replay": "record.replaying",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'etdist' has no attribute {name!r}")
    return getattr(importlib.import_module(f"etdist.{_MODULES[name]}"), name)
