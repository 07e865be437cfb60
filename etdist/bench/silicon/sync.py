"""The cost of barriers, credits, flags, atomics and messages between harts."""

import statistics
from collections.abc import Iterator
from enum import IntEnum

from etdist.bench.silicon.memory import line_at_home
from etdist.bench.silicon.rig import KB, MINIONS, SHIRES, Figure, Rig

Kind = IntEnum(
    "Kind",
    "TRANSFER RING TREE CREDIT POLLED_CREDIT SHIRE_BARRIER CHIP_BARRIER FLAG ATOMIC HOT_LINE",
    start=0,
)
CHIP = (1 << SHIRES) - 1
NEIGHBOUR = 24  # of shire 0
# The measurement of a lone atomic does not say which home it used.
SOME_HOMES = range(0, SHIRES, 5)


def synchronisation(rig: Rig) -> Iterator[Figure]:
    def cost(
        kind: int, other: int = 0, shires: int = 0, registers: int = 1, home: int = 0
    ) -> float:
        rounds = 8 if shires == CHIP else 64
        with line_at_home(rig, home) as flags:
            mask = shires or 1 | 1 << other // 32
            cycles = rig.probe("sync", flags, kind, other, registers, rounds, shires=mask)
        return float(cycles.mean() / rounds)

    def figure(name: str, measured: float, cycles: float) -> Figure:
        return Figure(name, "cycles", measured, cycles)

    yield figure("send and receive, tree edge", 68, cost(Kind.TRANSFER, 1))
    yield figure("send and receive, in a shire", 114, cost(Kind.TRANSFER, 9))
    yield figure("credit round trip, in a shire", 120, cost(Kind.CREDIT, 9))
    for shire in (NEIGHBOUR, 31):
        hops, other = rig.hops(0, shire), 32 * shire
        yield figure(f"send and receive, {hops} hops", 150 + 12 * hops, cost(Kind.TRANSFER, other))
        cycles = cost(Kind.POLLED_CREDIT, other)
        yield figure(f"credit round trip, {hops} hops", 148 + 12 * hops, cycles)
    yield figure("reduce and broadcast, 32 minions", 444, cost(Kind.TREE, 5))
    yield figure("reduce and broadcast, 1024 minions", 1393, cost(Kind.TREE, 10, CHIP))
    yield figure("shire barrier", 233, cost(Kind.SHIRE_BARRIER))
    yield figure("chip barrier", 5018, cost(Kind.CHIP_BARRIER, 0, CHIP))
    trips = [cost(Kind.FLAG, 32 * NEIGHBOUR, home=home) for home in range(SHIRES)]
    yield figure("flag round trip, best homes", 355, min(trips))
    yield figure("flag round trip, worst homes", 690, max(trips))
    trips = [cost(Kind.ATOMIC, 32, 0b10, home=home) for home in SOME_HOMES]
    yield figure("global atomic, alone", 216, statistics.mean(trips))
    yield figure("global atomic, hot line", 10, cost(Kind.HOT_LINE, 0, CHIP) / MINIONS)
    for name, size, measured in (
        ("pairs", 2, 2992),
        ("rings of 8", 8, 1120),
        ("rings of 32", 32, 1120),
    ):
        cycles = cost(Kind.RING, size, registers=32)
        yield Figure(f"1 KB messages in {name}", "GB/s", measured, rig.per_ns(MINIONS * KB, cycles))
