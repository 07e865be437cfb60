"""The cost of barriers, credits, atomics and messages between harts."""

from enum import IntEnum

from etdist.api.calls import Scratch
from etdist.bench.silicon.rig import KB, MINIONS, ONE_SHIRE, SHIRES, Benchmark, Rig

Kind = IntEnum(
    "Kind",
    "TRANSFER RING TREE CREDIT POLLED_CREDIT SHIRE_BARRIER CHIP_BARRIER HOT_LINE SHIRE_RING",
    start=0,
)
CHIP = (1 << SHIRES) - 1
HOPS = {24: 1, 31: 10}  # from shire 0


def _cycles(rig: Rig, kind: int, other: int = 0, shires: int = 0, registers: int = 1) -> float:
    rounds, mask = 8 if shires == CHIP else 64, shires or 1 | 1 << other // 32
    cycles = rig.probe("sync", Scratch(4), kind, other, registers, rounds, shires=mask)
    return float(cycles.mean() / rounds)


def _meeting(name: str, measured: float, kind: int, other: int = 0, shires: int = 0) -> Benchmark:
    return Benchmark(name, "cycles", measured, lambda rig: _cycles(rig, kind, other, shires))


def messages(name: str, measured: float, kind: int, other: int) -> Benchmark:
    shires, sample = (1, ONE_SHIRE) if kind == Kind.RING else (CHIP, "")

    def run(rig: Rig) -> float:
        return rig.per_ns(MINIONS * KB, _cycles(rig, kind, other, shires, registers=32))

    return Benchmark(f"1 KB messages {name}", "GB/s", measured, run, sample)


MEETINGS = [
    _meeting("send and receive, tree edge", 68, Kind.TRANSFER, 1),
    _meeting("send and receive, in a shire", 114, Kind.TRANSFER, 9),
    *(
        _meeting(f"send and receive, {hops} hops", 150 + 12 * hops, Kind.TRANSFER, 32 * shire)
        for shire, hops in HOPS.items()
    ),
    _meeting("credit round trip, in a shire", 120, Kind.CREDIT, 9),
    *(
        _meeting(f"credit round trip, {hops} hops", 148 + 12 * hops, Kind.POLLED_CREDIT, 32 * shire)
        for shire, hops in HOPS.items()
    ),
    _meeting("reduce and broadcast, 32 minions", 444, Kind.TREE, 5),
    _meeting("reduce and broadcast, 1024 minions", 1393, Kind.TREE, 10, CHIP),
    _meeting("shire barrier", 233, Kind.SHIRE_BARRIER),
    _meeting("chip barrier", 5018, Kind.CHIP_BARRIER, 0, CHIP),
    Benchmark(
        "global atomic, hot line",
        "cycles",
        10,
        lambda rig: _cycles(rig, Kind.HOT_LINE, 0, CHIP) / MINIONS,
    ),
    messages("in pairs", 2992, Kind.RING, 2),
    messages("in rings of 8", 1120, Kind.RING, 8),
    messages("in rings of 32", 1120, Kind.RING, 32),
]
