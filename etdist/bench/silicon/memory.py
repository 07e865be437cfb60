"""The latency and bandwidth of each level of the memory system."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from etdist.api.calls import Argument, Scratch
from etdist.bench.silicon.rig import KB, MB, MINIONS, SHIRES, Figure, Rig
from memsys.access import Level
from memsys.addresses import LINE, SCP_BASE, SCP_BITS
from noc.mesh import FIRST_MEMORY_SHIRE

HOMES_SPAN = 32 * LINE


@contextmanager
def line_at_home(rig: Rig, home: int) -> Iterator[int]:
    """Give the address of a cache line whose L3 home is that shire, in a buffer of 1 MB."""
    buffer = rig.device.upload(bytes(MB))
    try:
        yield buffer.address + (home * LINE - buffer.address) % HOMES_SPAN
    finally:
        buffer.free()


def latencies(rig: Rig) -> Iterator[Figure]:
    def chase(name: str, measured: float, ring: int, *shape: int, hart: int = 0) -> Figure:
        cycles = rig.probe("chase", ring, hart, *shape, shires=1)
        return Figure(name, "cycles", measured, cycles[0] / 64)

    with line_at_home(rig, 0) as ring:
        yield chase("L1", 5, ring, 4, LINE, Level.L1)
        yield chase("L2 read buffer", 36.5, ring, 16, LINE, Level.L1)
        yield chase("L2", 47.5, ring, 256, LINE, Level.L2)
        yield chase("L2, hart 1", 50.5, ring, 256, LINE, Level.L2, hart=1)
    yield chase("own scratchpad", 47, SCP_BASE, 256, LINE, Level.L2)
    for home in (13, 31):
        hops, ring = rig.hops(0, home), SCP_BASE + (home << SCP_BITS)
        yield chase(f"remote scratchpad, {hops} hops", 100 + 12 * hops, ring, 64, LINE, Level.L2)
        to_l3, to_dram = 110 + 12 * hops, 91 + 12 * rig.hops(home, FIRST_MEMORY_SHIRE + home % 8)
        with line_at_home(rig, home) as ring:
            yield chase(f"L3, {hops} hops", to_l3, ring, 64, HOMES_SPAN, Level.L3)
            yield chase(f"DRAM, {hops} hops", to_l3 + to_dram, ring, 64, HOMES_SPAN, Level.MEMORY)


def _stream(
    rig: Rig,
    memory: Argument,
    slice_bytes: int,
    operations: int,
    *,
    warm_ups: int = 0,
    distance: int = 0,
    minions: int = 32,
    rows: int = 16,
    step: int = KB,
    stores: bool = False,
    shires: int | None = 1,
) -> float:
    """Run stream.c, and give the cycles that the slowest minion took for each operation."""
    shape = distance, slice_bytes, minions, rows, step, warm_ups, operations, int(stores)
    return float(rig.probe("stream", memory, *shape, shires=shires).max() / operations)


def bandwidths(rig: Rig) -> Iterator[Figure]:
    """Traffic that stays inside a shire is measured on one shire, and counted 32 times."""

    def figure(name: str, measured: float, nbytes: int, cycles: float) -> Figure:
        return Figure(name, "GB/s", measured, rig.per_ns(MINIONS * nbytes, cycles))

    yield figure("L2", 2450, KB, _stream(rig, Scratch(MB), 8 * KB, 128, warm_ups=8))
    yield figure("own scratchpad", 2460, KB, _stream(rig, 0, 64 * KB, 128))
    cycles = _stream(rig, 0, 64 * KB, 128, minions=8)
    yield figure("own scratchpad, one neighbourhood", 966, KB // 4, cycles)
    for stride, measured in (LINE, 1126), (4 * LINE, 614):
        cycles = _stream(rig, 0, 64 * KB, 512, rows=1, step=stride)
        yield figure(f"own scratchpad, single lines {stride} B apart", measured, LINE, cycles)
    cycles = _stream(rig, 0, 64 * KB, 128, step=512, stores=True)
    yield figure("own scratchpad, stores", 1231, 512, cycles)

    cycles = _stream(rig, 0, 16 * KB, 48, distance=SHIRES // 2, shires=None)
    yield figure("remote scratchpad", 960, KB, cycles)
    cycles = _stream(rig, np.zeros(24 * MB, np.uint8), 24 * KB, 96, shires=None)
    yield figure("L3", 980, KB, cycles)
    yield figure("DRAM", 76, KB, _stream(rig, Scratch(256 * MB), 256 * KB, 32, shires=None))
    stores = Scratch(80 * MB)  # the first half fills the L3
    cycles = _stream(rig, stores, 80 * KB, 80, warm_ups=80, step=512, stores=True, shires=None)
    yield figure("DRAM, stores", 76, 512, cycles)


def tensor_loads(rig: Rig) -> Iterator[Figure]:
    """Time loads from the scratchpad, and from the L3, where an upload leaves its data."""
    for rows, measured in (16, 160), (8, 81), (4, 45):
        cycles = _stream(rig, 0, 64 * KB, 128, minions=1, rows=rows)
        yield Figure(f"{rows} lines of the scratchpad", "cycles", measured, cycles)
    for rows, measured in (16, 730), (8, 320), (4, 144), (1, 73):
        cycles = _stream(rig, np.zeros(MB, np.uint8), MB, 128, minions=1, rows=rows)
        yield Figure(f"{rows} lines of an uploaded buffer", "cycles", measured, cycles)
