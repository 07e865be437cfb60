"""How long a timed run would take on the chip, and where the time goes."""

import functools
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from etdist.engines.base import Engine
from etdist.jobs.job import Job
from memsys.addresses import LINE
from memsys.service import MemoryService
from memsys.timing.costs import BACK, CYCLE, OUT
from memsys.timing.records import Spent
from noc.config import Config
from noc.mesh import NODES, Hop, Mesh, Stop
from shires.shire import Shire


@dataclass(frozen=True)
class Timing:
    cycles: int  # the launch's overhead included
    seconds: float
    awaited_seconds: float  # what a host that awaits this launch alone sees, on average
    breakdown: dict[str, int]  # the cycles of the hart that ends last, by cause
    links: dict[Hop, int] = field(repr=False)  # bytes from one stop of the mesh to the next
    stops: dict[str, Stop] = field(repr=False)  # x and y of shires 0 to 32, and of m0 to m7

    @property
    def kernel_cycles(self) -> int:
        return self.cycles - self.breakdown["launch"]

    def __str__(self) -> str:
        parts = sorted(self.breakdown.items(), key=lambda part: -part[1])
        shares = [f"{name} {n / self.cycles:.0%}" for name, n in parts if 200 * n > self.cycles]
        total = f"{self.cycles:,} cycles, {self.seconds * 1e6:,.1f} us on the chip"
        return f"{total}: {', '.join(shares)}"


def _awaited(config: Config, seconds: float) -> float:
    """The launch comes at any moment of the host's idle sleep, after which it polls faster."""
    sleep, poll = config.timing["host_idle_poll_ns"] / 1e9, config.timing["host_poll_ns"] / 1e9
    asleep = 1 - seconds / sleep if seconds < sleep else 0  # the chance, as the launch ends
    return float(seconds + asleep * (sleep - seconds) / 2 + (1 - asleep) * poll / 2)


@functools.lru_cache(maxsize=4)
def _crossings(rows: tuple[str, ...]) -> tuple[list[Hop], NDArray[np.int64], NDArray[np.int64]]:
    """The mesh's links. Then, for each hop of each route, its route's index and its link's."""
    mesh, links, found = Mesh(rows), dict[Hop, int](), []
    for pair in range(NODES * NODES):
        for start, end in mesh.route(*divmod(pair, NODES)):
            for direction, hop in (OUT, (start, end)), (BACK, (end, start)):
                found.append((2 * pair + direction, links.setdefault(hop, len(links))))
    routes, crossed = np.array(found).T
    return list(links), routes, crossed


def _bytes_on_links(config: Config, traffic: NDArray[np.int64]) -> dict[Hop, int]:
    links, routes, crossed = _crossings(config.timing["mesh"])
    lines = np.bincount(crossed, traffic.ravel()[routes]).tolist()
    return {link: int(count) * LINE for link, count in zip(links, lines, strict=True) if count}


def launch_cycles(job: Job) -> int:
    """What the host and the firmware spend on it, if it is queued behind another."""
    timing = job.config.timing
    nanoseconds: float = timing["launch_ns"] + len(job.shires) * timing["launch_per_shire_ns"]
    return round(nanoseconds * job.config.mhz / 1000)


def read_timing(job: Job, engine: Engine, began: int) -> Timing:
    """`began` is the instant at which its kernel began."""
    config, mesh = job.config, Mesh(job.config.timing["mesh"])
    chip = engine.on_service(MemoryService.times, job.shires[0])
    last_done = int(chip.last_done[job.shires].max())
    last = max(
        engine.on_shires(job.entry.shire_mask, Shire.last_hart),
        key=lambda hart: hart.time + hart.lag,
    )

    # A wait is charged as it begins, so it may outlast the hart.
    own = np.array(last.spent) * min(1, last.time / max(1, sum(last.spent)))
    spent = own + chip.spent[last.id]
    spent[Spent.L3] += max(0, last_done - last.time - last.lag)  # the last write-backs
    breakdown = {cause.name.lower(): int(spent[cause]) // CYCLE for cause in Spent}
    kernel_cycles = max(1, (max(last_done, last.time + last.lag) - began) // CYCLE)
    breakdown = {
        "launch": launch_cycles(job),
        "issue": max(0, kernel_cycles - sum(breakdown.values())),
        **breakdown,
    }

    cycles = sum(breakdown.values())
    seconds = cycles / (config.mhz * 1e6)
    links = _bytes_on_links(config, chip.traffic)
    return Timing(cycles, seconds, _awaited(config, seconds), breakdown, links, mesh.stops)
