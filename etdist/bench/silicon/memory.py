"""The latency and bandwidth of each level of the memory system."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.api.calls import Argument, Scratch
from etdist.bench.silicon.rig import (
    KB,
    MB,
    MINIONS,
    ONE_SHIRE,
    SHIRES,
    Benchmark,
    Rig,
    set_a_third_aside,
    set_all_aside,
)
from memsys.access import Level
from memsys.addresses import LINE, SCP_BASE, SCP_BITS

HOMES_SPAN = SHIRES * LINE


def _chase(
    name: str, measured: float, home: int, *shape: int, hart: int = 0, is_in_dram: bool = True
) -> Benchmark:
    """The ring starts at a line whose home is that shire."""

    def run(rig: Rig) -> float:
        buffer = rig.device.upload(bytes(MB))
        in_dram = buffer.address + (home * LINE - buffer.address) % HOMES_SPAN
        ring = in_dram if is_in_dram else SCP_BASE + (home << SCP_BITS)
        cycles = rig.probe("chase", ring, hart, *shape, shires=1)
        buffer.free()
        return float(cycles[0] / 64)

    return Benchmark(name, "cycles", measured, run)


def _far(home: int, hops: int, hops_to_dram: int) -> list[Benchmark]:
    to_l3, to_dram = 110 + 12 * hops, 91 + 12 * hops_to_dram
    remote = f"remote scratchpad, {hops} hops"
    return [
        _chase(remote, 100 + 12 * hops, home, 64, LINE, Level.L2, is_in_dram=False),
        _chase(f"L3, {hops} hops", to_l3, home, 64, HOMES_SPAN, Level.L3),
        _chase(f"DRAM, {hops} hops", to_l3 + to_dram, home, 64, HOMES_SPAN, Level.MEMORY),
    ]


LATENCIES = [
    _chase("L1", 5, 0, 4, LINE, Level.L1),
    _chase("L2 read buffer", 36.5, 0, 16, LINE, Level.L1),
    _chase("L2", 47.5, 0, 256, LINE, Level.L2),
    _chase("L2, hart 1", 50.5, 0, 256, LINE, Level.L2, hart=1),
    _chase("own scratchpad", 47, 0, 256, LINE, Level.L2, is_in_dram=False),
    *_far(13, 4, 4),
    *_far(31, 10, 2),
]


class Stream(NamedTuple):
    """The arguments of stream.c."""

    memory: Argument = 0
    slice_bytes: int = 32 * KB
    minions: int = 32
    rows: int = 16
    stride: int = LINE
    step: int = KB
    starts: int = 1
    spacing: int = LINE
    warm_ups: int = 0
    cycles: int = 60_000
    operations: int = 0
    stores: bool = False

    def rates(self, rig: Rig, partners: Mapping[int, int]) -> NDArray[np.float64]:
        """Give the bytes that each minion moves in a cycle. The keys are the shires that run."""
        table = np.array([partners.get(shire, 0) for shire in range(SHIRES)], np.uint8)
        mask = sum(1 << shire for shire in partners)
        cycles = rig.probe("stream", table, *self[:-1], int(self.stores), shires=mask) / 1024
        return self.rows * (32 if self.stores else LINE) / cycles


def _in_shire(name: str, measured: float, stream: Stream) -> Benchmark:
    def run(rig: Rig) -> float:
        return rig.per_ns(SHIRES * stream.rates(rig, {0: 0}).sum(), 1)

    return Benchmark(name, "GB/s", measured, run, ONE_SHIRE)


def _on_chip(name: str, measured: float, stream: Stream, sample: str = "") -> Benchmark:
    """All minions do the same work, and the slowest sets the figure."""
    stream = stream._replace(cycles=0)

    def run(rig: Rig) -> float:
        opposite = {shire: shire ^ SHIRES // 2 for shire in range(SHIRES)}
        return rig.per_ns(MINIONS * stream.rates(rig, opposite).min(), 1)

    return Benchmark(name, "GB/s", measured, run, sample)


_STORES = Stream(step=512, stores=True)
BANDWIDTHS = [
    _in_shire("L2", 2450, Stream(Scratch(MB), 8 * KB, warm_ups=8)),
    _in_shire("own scratchpad", 2460, Stream()),
    _in_shire("own scratchpad, one neighbourhood", 966, Stream(minions=8)),
    _in_shire("own scratchpad, single lines 64 B apart", 1126, Stream(rows=1, step=64)),
    _in_shire("own scratchpad, single lines 256 B apart", 614, Stream(rows=1, step=256)),
    _in_shire("own scratchpad, stores", 1231, _STORES),
    _on_chip("remote scratchpad", 960, Stream(operations=96)),
    _on_chip("L3", 980, Stream(Scratch(24 * MB), 24 * KB, warm_ups=24, operations=96)),
    _on_chip(
        "DRAM",
        76,
        Stream(Scratch(MINIONS * 256 * KB), 256 * KB, operations=64),
        "64 of 256 MB",
    ),
    _on_chip(
        "DRAM, stores",
        76,
        _STORES._replace(memory=Scratch(80 * MB), slice_bytes=80 * KB, warm_ups=80, operations=80),
        "40 MB, after 40 MB",
    ),
]


def _tensor_load(rows: int, measured: float) -> Benchmark:
    def run(rig: Rig) -> float:
        return float(rows * LINE / Stream(minions=1, rows=rows).rates(rig, {0: 0}).sum())

    return Benchmark(f"{rows} lines of the scratchpad", "cycles", measured, run)


def _lone_load(name: str, measured: float, level: Level, lines: int = 16) -> Benchmark:
    """The figure is the median over blocks at random places."""

    def run(rig: Rig) -> float:
        places = np.random.default_rng(0).choice(16 * MB // (lines * LINE), 24, replace=False)
        blocks = (places * lines * LINE).astype(np.uint64), Scratch(16 * MB), len(places)
        return float(np.median(rig.probe("lone_load", *blocks, lines, level, shires=1)))

    return Benchmark(f"awaited, {name}", "cycles", measured, run)


TENSOR_LOADS = [
    _tensor_load(16, 160),
    _tensor_load(8, 81),
    _tensor_load(4, 45),
    *set_all_aside(
        [
            _lone_load("16 lines of the L2", 199, Level.L2),
            _lone_load("16 lines of the L3", 815, Level.L3),
            _lone_load("16 lines of DRAM", 1347.5, Level.MEMORY),
            _lone_load("one line of DRAM", 321.5, Level.MEMORY, lines=1),
        ]
    ),
]


# Where the minions start: at how many places, and how far apart those are.
STARTS = {
    "": (1, LINE),
    "4 banks": (4, LINE),
    "4 sub-banks": (4, 4 * LINE),
    "16 sub-banks": (16, LINE),
}


def _strided(
    stride: int, minions: int, measured: float, where: str = "", *, l2: bool = False
) -> Benchmark:
    starts, spacing = STARTS[where]
    stream = Stream(
        minions=minions, stride=stride, step=16 * stride, starts=starts, spacing=spacing
    )
    if l2:
        stream = stream._replace(memory=Scratch(MB), slice_bytes=8 * KB, warm_ups=8)

    def run(rig: Rig) -> float:
        return float(stream.rates(rig, {0: 0}).sum())

    name = f"{'L2, ' * l2}{stride} B, {minions} minions{where and f' in {where}'}"
    return Benchmark(name, "B/cycle", measured, run, ONE_SHIRE)


STRIDES = set_a_third_aside(
    [
        _strided(64, 16, 99.84),
        _strided(64, 24, 128.0),
        _strided(256, 8, 37.2),
        _strided(256, 16, 63.98),
        _strided(256, 32, 63.99),
        _strided(KB, 8, 32.0),
        _strided(KB, 32, 32.0),
        _strided(256, 8, 51.17, "4 banks"),
        _strided(256, 32, 128.0, "4 banks"),
        _strided(KB, 32, 128.0, "4 banks"),
        _strided(256, 32, 64.0, l2=True),
    ]
) + set_all_aside(
    [
        _strided(256, 32, 63.99, "4 sub-banks"),
        _strided(KB, 32, 63.99, "4 sub-banks"),
        _strided(KB, 32, 128.0, "16 sub-banks"),
    ]
)

# Data flows from the first shire of each pair to the second.
FLOWS = {
    "2 up a column": [(17, 25), (14, 9)],
    "3 up a column": [(17, 25), (14, 9), (22, 2)],
    "5 up a column": [(17, 25), (14, 9), (22, 2), (30, 24), (6, 11)],
    "5 apart": [(4, 3), (9, 25), (29, 5), (10, 19), (18, 26)],
    "4 apart": [(13, 8), (21, 28), (17, 11), (14, 19)],
    "2 along a row": [(10, 19), (17, 11)],
    "3 along a row": [(10, 19), (17, 11), (1, 27)],
    "5 along a row": [(10, 19), (17, 11), (1, 27), (16, 23), (8, 31)],
}


def _flows(name: str, measured: float, *, stores: bool = False) -> Benchmark:
    stream = _STORES if stores else Stream()
    partners = dict(FLOWS[name]) if stores else {end: start for start, end in FLOWS[name]}

    def run(rig: Rig) -> float:
        return rig.per_ns(stream.rates(rig, partners).sum(), 1)

    return Benchmark(f"{'stores' if stores else 'loads'}, {name}", "GB/s", measured, run)


LINKS = set_a_third_aside(
    [
        _flows("2 up a column", 85.5),
        _flows("5 up a column", 96.0),
        _flows("5 apart", 233.2),
        _flows("4 apart", 152.0),
        _flows("2 along a row", 84.7),
        _flows("3 along a row", 119.4),
        _flows("5 along a row", 171.5),
        _flows("2 up a column", 85.1, stores=True),
        _flows("3 up a column", 122.8, stores=True),
        _flows("5 up a column", 187.9, stores=True),
        _flows("5 apart", 225.4, stores=True),
        _flows("4 apart", 160.1, stores=True),
        _flows("5 along a row", 96.0, stores=True),
    ]
)
