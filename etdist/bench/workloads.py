"""The benchmark's workloads, for the full chip. `scale` multiplies the work of each."""

from __future__ import annotations

from collections.abc import Callable

from etdist.api.cases import Case
from etdist.examples import problems

CHIP_HARTS = 2048
LARGEST_SCALE = 30


def _scaled(size: int, factor: float, unit: int = 1) -> int:
    return max(round(size * factor / unit), 1) * unit


def _side(n: int, scale: float, unit: int = 16) -> int:
    return _scaled(n, scale ** (1 / 3), unit)


WORKLOADS: dict[str, Callable[[float], Case]] = {
    "integer": lambda scale: problems.sort(CHIP_HARTS, rounds=_scaled(16, scale)),
    "scalar": lambda scale: problems.matmul(_side(320, scale)),
    "packed": lambda scale: problems.matmul(_side(512, scale), packed=True),
    "tensor": lambda scale: problems.tensor_matmul(_side(1024, scale)),
    "stream": lambda scale: problems.vecadd(_scaled(2**24, scale)),
    "barrier": lambda scale: problems.exchange(CHIP_HARTS, rounds=_scaled(100, scale)),
    "fp16": lambda scale: problems.tensor_matmul(_side(1024, scale, unit=32), "fp16"),
    "int8": lambda scale: problems.tensor_matmul(_side(2048, scale, unit=64), "int8"),
    "attention": lambda scale: problems.attention(32, 64, keys=_scaled(512, scale), splits=4),
    "q8": lambda scale: problems.q8_matmul(_scaled(2048, scale), depth=2048, batch=16),
    "relay": lambda scale: problems.relay(CHIP_HARTS, stages=_scaled(16, scale)),
    "tree": lambda scale: problems.tree(CHIP_HARTS, rounds=_scaled(100, scale)),
    "lock": lambda scale: problems.lock(_scaled(CHIP_HARTS, scale)),
}

COMPUTE = ("integer", "scalar", "packed", "tensor", "stream")
"""These workloads only compute: their harts never wait for each other."""

DECODER = "decoder"
"""This one is a program of many launches, which sys_emu cannot run as one."""
