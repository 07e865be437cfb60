"""How long a timed run would take on the chip, and where the time goes."""

import functools
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from etdist.engines.base import Engine
from etdist.jobs.job import Job
from memsys.addresses import LINE
from memsys.service import MemoryService
from memsys.state import HARTS_PER_SHIRE
from memsys.timing.costs import BACK, CYCLE, OUT
from memsys.timing.records import Spent
from noc.config import Config
from noc.mesh import FIRST_MEMORY_SHIRE, NODES, Hop, Mesh, Stop
from shires.shire import Shire
from shires.timing.shire import IN_FLIGHT, SPENT

# A hart that is busy for under half as long as another has work only if it does this share of it.
LITTLE_WORK = 0.1


@dataclass(frozen=True)
class Timing:
    cycles: int  # the launch's overhead included
    seconds: float
    awaited_seconds: float  # what a host that awaits this launch alone sees, on average
    breakdown: dict[str, int]  # the cycles of the hart that works longest, by cause
    harts: int
    working_harts: int
    l3_bytes: int  # to and from the L3 and other shires' scratchpads
    dram_bytes: int
    links: dict[Hop, int] = field(repr=False)  # bytes from one stop of the mesh to the next
    stops: dict[str, Stop] = field(repr=False)  # x and y of shires 0 to 32, and of m0 to m7

    @property
    def kernel_cycles(self) -> int:
        return self.cycles - self.breakdown["launch"]

    @property
    def kernel_seconds(self) -> float:
        return self.seconds * self.kernel_cycles / self.cycles

    @property
    def kernel_shares(self) -> dict[str, float]:
        """The breakdown without the launch, as shares of the kernel's time, the greatest first."""
        parts = sorted(self.breakdown.items(), key=lambda part: -part[1])
        return {cause: n / self.kernel_cycles for cause, n in parts if n and cause != "launch"}

    @property
    def headline(self) -> str:
        whole, kernel = self.seconds * 1e6, self.kernel_seconds * 1e6
        parts = f"launch {whole - kernel:,.1f} us, kernel {kernel:,.1f} us"
        return f"{self.cycles:,} cycles, {whole:,.1f} us on the chip: {parts}"

    @property
    def who_works(self) -> str:
        verb = "has" if self.working_harts == 1 else "have"
        return f"{self.working_harts:,} of {self.harts:,} harts {verb} work"

    def __str__(self) -> str:
        rates = [nbytes / self.kernel_seconds / 1e9 for nbytes in (self.l3_bytes, self.dram_bytes)]
        return (
            f"{self.headline}\n  the kernel's time: {list_shares(self.kernel_shares)}\n"
            f"  {self.who_works}; L3 {rates[0]:,.1f} GB/s, DRAM {rates[1]:,.1f} GB/s"
        )


def list_shares(shares: dict[str, float], most: int | None = None) -> str:
    """List the greatest first, and leave out those that would read 0%."""
    ranked = sorted(shares.items(), key=lambda part: -part[1])[:most]
    return ", ".join(f"{name} {share:.0%}" for name, share in ranked if share > 0.005)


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


def _by_cause(totals: NDArray[np.int64], lags: NDArray[np.int64]) -> NDArray[np.float64]:
    """Return each hart's stalls. Those for a register are split as its values in flight were."""
    now, _, issued = totals.T[:3]
    stalls, in_flight = totals[:, SPENT], totals[:, IN_FLIGHT]
    share = (now - issued - stalls.sum(axis=1)) / np.maximum(1, in_flight.sum(axis=1))
    spent: NDArray[np.float64] = stalls + in_flight * share.clip(0, 1)[:, None]
    spent[:, : lags.shape[1]] += lags
    return spent


def read_timing(job: Job, engine: Engine, began: int) -> Timing:
    """`began` is the instant at which its kernel began."""
    config, mesh = job.config, Mesh(job.config.timing["mesh"])
    chip = engine.on_service(MemoryService.times, job.shires[0])
    harts = np.add.outer(np.array(job.shires) * HARTS_PER_SHIRE, range(HARTS_PER_SHIRE)).ravel()
    totals = np.concatenate(engine.on_shires(job.entry.shire_mask, Shire.totals))
    stalls, ends = _by_cause(totals, chip.spent[harts]), totals[:, 0] + totals[:, 1] - began
    work = ends - stalls[:, Spent.BARRIER]
    slowest, end = work.argmax(), max(ends.max(), chip.last_done[job.shires].max() - began)

    spent = stalls[slowest]
    spent[Spent.BARRIER] += ends.max() - ends[slowest]
    spent[Spent.L3] += end - ends.max()  # the last write-backs
    breakdown = {cause.name.lower(): int(spent[cause]) // CYCLE for cause in Spent}
    breakdown = {
        "launch": launch_cycles(job),
        "issue": max(0, max(1, int(end) // CYCLE) - sum(breakdown.values())),
        **breakdown,
    }

    cycles = sum(breakdown.values())
    seconds = cycles / (config.mhz * 1e6)
    issued = totals[:, 2]
    has_work = 2 * work >= work.max()
    has_work |= (issued >= issued.max() * LITTLE_WORK) & (work >= work.max() * LITTLE_WORK)
    from_l3, from_dram = np.split(chip.traffic.sum(axis=(0, 2)) * LINE, [FIRST_MEMORY_SHIRE])
    return Timing(
        cycles,
        seconds,
        _awaited(config, seconds),
        breakdown,
        len(harts),
        int(has_work.sum()),
        int(from_l3.sum()),
        int(from_dram.sum()),
        _bytes_on_links(config, chip.traffic),
        mesh.stops,
    )
