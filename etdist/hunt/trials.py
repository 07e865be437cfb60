"""One run of a hunt, boiled down to what tells it from the others."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.driver.options import LaunchOptions
from etdist.driver.playback import play
from etdist.driver.run import Run
from etdist.engines.base import ALL_SHIRES
from etdist.engines.local import LocalEngine
from etdist.errors import Deadlock, KernelError, KernelFault
from etdist.firmware.layout import Layout
from etdist.jobs.job import Span
from etdist.jobs.recording import Recording
from memsys.access import Cause
from memsys.addresses import EXTENT, place_of
from memsys.state import Wait
from memsys.storage.store import Store
from noc.dice import NEVER, DiceCount
from noc.messages import NODES, SERVICE
from noc.noc import Noc, Schedule
from shires.shire import Shire
from shires.translate.program import Optimise

# A repeatable order in which no choice is forced.
USUAL = dict.fromkeys(range(NODES), NEVER)
PRINTS = -1


class StopSite(NamedTuple):
    pc: int
    cause: Cause
    returned: int


class TrialOutput(NamedTuple):
    """A failed run is known by its error alone: what it left half done would split its group."""

    error: type[KernelError] | None = None
    sites: frozenset[StopSite] = frozenset()  # of the first fault, or of all the harts that hang
    digests: frozenset[tuple[int, bytes]] = frozenset()  # by part: a buffer's number, or PRINTS


class Trial(NamedTuple):
    output: TrialOutput
    message: str  # the error's
    shire_mask: int
    schedule: Schedule
    instructions: int
    dice: dict[int, DiceCount]

    @property
    def forced(self) -> int:
        return sum(count.forced for count in self.dice.values())


@dataclass(frozen=True)
class Rules:
    """What holds for every run of a hunt, besides its job."""

    compared: tuple[int, ...]  # the numbers of the buffers
    timeout: float | None
    optimise: Optimise


class Runner:
    """Runs schedules on a chip of its own. All of them start from the same memory."""

    def __init__(self, plan: Recording, rules: Rules, threads: int | None) -> None:
        self.plan, self.job, self._rules = plan, plan.job, rules
        self._engine = LocalEngine(self.job.config, rules.optimise, threads)
        self._before = plan.new_store()

    def close(self) -> None:
        self._engine.close()

    def work(self, item: Schedule, checkpoint: Callable[[], None]) -> Trial:
        return self.run(self.plan.under(item), checkpoint)[0]

    def run(self, plan: Recording, checkpoint: Callable[[], None]) -> tuple[Trial, Run]:
        job, message = plan.job, ""
        timeout = self._rules.timeout if plan.schedule.log is None else None
        options = LaunchOptions(timeout=timeout, progress=lambda _: checkpoint())
        try:
            run = play(plan, self._engine, options).outcome()
        except KernelError as error:
            run, message, output = (
                error.run,
                str(error),
                TrialOutput(type(error), self._sites(error)),
            )
        else:
            output = TrialOutput(digests=frozenset(self._digests(run, run.new_store())))
        mask = job.entry.shire_mask
        dice = dict(zip(job.shires, self._engine.on_shires(mask, Shire.dice_count), strict=True))
        dice[SERVICE] = self._engine.on_noc(Noc.dice_count)
        return Trial(output, message, mask, run.schedule, run.instructions, dice), run

    def plan_on(self, shire_mask: int) -> Recording:
        if shire_mask == self.job.entry.shire_mask:
            return self.plan
        store, places = self.plan.new_store(), Layout(self.job.config)
        entry = replace(self.job.entry, shire_mask=shire_mask)
        places.prepare(store, entry)
        places.begin_trace(store, places.own_parts(shire_mask))
        return replace(self.plan.under(self.job.schedule, entry=entry), memory=store.snapshot())

    def _sites(self, error: KernelError) -> frozenset[StopSite]:
        return frozenset(
            StopSite(each.pc, each.cause, each.culprit if each.cause == Cause.ERROR_RETURN else 0)
            for shire in self._engine.on_shires(ALL_SHIRES, Shire.report)
            for each in shire
            # A hart that still runs may have been stopped anywhere in its loop.
            if (isinstance(error, Deadlock) and each.waits_for >= Wait.CREDIT)
            or (isinstance(error, KernelFault) and each.hart == error.hart)
        )

    def _digests(self, run: Run, after: Store) -> Iterator[tuple[int, bytes]]:
        yield PRINTS, digest_of_prints(run)
        written = np.sort(np.concatenate([each.numbers for each in run.changes]))
        for number in self._rules.compared:
            yield number, digest_of_changes(self.job.span_of(number), written, self._before, after)


def digest_of_prints(run: Run) -> bytes:
    return hashlib.sha256(repr(run.prints).encode()).digest()


def digest_of_changes(
    buffer: Span, written: NDArray[np.int64], before: Store, after: Store
) -> bytes:
    """Empty if there are none. It reads only the `written` extents, so that inputs cost nothing."""
    start, end, digest = place_of(buffer[0]), place_of(buffer[0]) + buffer[1], b""
    first, last = written.searchsorted([start // EXTENT, -(-end // EXTENT)])
    for extent in (written[first:last] * EXTENT).tolist():
        place = max(start, extent)
        data = after.read(place, min(end, extent + EXTENT) - place)
        if not np.array_equal(data, before.read(place, data.size)):
            digest = hashlib.sha256(digest + place.to_bytes(8) + data.tobytes()).digest()
    return digest
