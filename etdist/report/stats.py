"""What a run cost the host, step by step, and what more cores could make of it."""

import functools
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from etdist.jobs.schedules import columns
from noc.messages import EVERY_SHIRE, NODES, SERVICE, Status
from noc.native.structs import LAYOUTS
from noc.noc import Schedule
from noc.router import LogEvent
from noc.tally import Step

CORES = (8, 32, 128)


class Stats:
    def __init__(self, schedule: Schedule, tally: bytes, noc_nanoseconds: int) -> None:
        self.steps = np.frombuffer(tally, [(name, np.int64) for name in LAYOUTS[Step]])
        self._schedule = schedule
        self._noc = noc_nanoseconds
        self._work = int(self.steps["nanoseconds"].sum())
        self._noc_per_step = self._noc / max(len(self.steps), 1)

    def projected_speed_up(self, cores: int) -> float:
        """At best, over one core that does nothing but the steps. It knows no network."""
        return self._work / max((self._work + self._noc) / cores, self._noc, self._chain, 1)

    @property
    def bottleneck(self) -> str:
        """What limits the run once there are cores enough."""
        service = self.steps["nanoseconds"][self.steps["node"] == SERVICE] + self._noc_per_step
        if self._noc > self._chain:
            return "the NoC"
        if service.sum() > self._chain / 2:
            return "the memory service"
        return "the longest chain of steps that wait for each other"

    def __str__(self) -> str:
        is_service = self.steps["node"] == SERVICE
        speed_ups = ", ".join(f"{self.projected_speed_up(n):.1f}x on {n} cores" for n in CORES)
        lines = [
            f"{'measured':<15}{'steps':>11}{'CPU ms':>13}{'messages':>14}{'bytes':>17}",
            *_rows("shires", self.steps[~is_service]),
            *_rows("memory service", self.steps[is_service]),
            f"{'NoC':<26}{self._noc / 1e6:>13,.2f}",
            f"projected, not measured: at best {speed_ups}",
            f"serial bottleneck: {self.bottleneck}",
        ]
        return "\n".join(lines)

    @functools.cached_property
    def _chain(self) -> float:
        """How long the steps would take if each began as soon as what it waited for had ended."""
        events, nodes, _ = columns(self._schedule.log or b"")
        steps = iter(self.steps[["nanoseconds", "addressed", "status", "was_held"]].tolist())
        clocks, arrivals, statuses = [0.0] * NODES, [0.0] * (EVERY_SHIRE + 1), [Status.IDLE] * NODES
        latest, in_rounds = 0.0, self._schedule.seed is not None or self._schedule.is_timed
        for event, node in zip(events.tolist(), nodes.tolist(), strict=True):
            if event == LogEvent.POST:
                nanoseconds, addressed, statuses[node], was_held = next(steps)
                clocks[node] += nanoseconds + self._noc_per_step
                latest = max(latest, clocks[node])
                clocks[node] = latest if was_held else clocks[node]
                addressed &= (2 << EVERY_SHIRE) - 1
                while addressed:
                    to = addressed.bit_length() - 1
                    addressed ^= 1 << to
                    arrivals[to] = max(arrivals[to], clocks[node])
            elif event == LogEvent.ABORT or in_rounds:
                clocks[node] = latest  # a round waits for all of the one before
            elif statuses[node] not in (Status.BUSY, Status.EAGER):
                notice = arrivals[EVERY_SHIRE] if statuses[node] == Status.WATCHING else 0
                clocks[node] = max(clocks[node], arrivals[node], notice)
        return latest


def _rows(name: str, steps: NDArray[np.void]) -> Iterator[str]:
    sums = np.array([steps[field].sum() for field in ("nanoseconds", "messages", "nbytes")])
    for head, divisor in (f"{name:<15}{len(steps):>11,}", 1), ("  per step", len(steps) or 1):
        nanoseconds, messages, nbytes = sums / divisor
        yield f"{head:<26}{nanoseconds / 1e6:>13,.2f}{messages:>14,.0f}{nbytes:>17,.0f}"
