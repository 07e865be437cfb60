"""Replays a run with probes, and reads what each instruction and each hart has cost."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from etdist.debug.probed import ProbedEngine
from etdist.driver.options import LaunchOptions, OnProgress
from etdist.driver.replay import (
    Replay,
    Source,
    only_launch,
    pick_launch,
    record_of,
    recording_of,
    repeat,
)
from etdist.driver.run import Run
from etdist.elf.frames import Stack
from etdist.engines.local import LocalEngine
from etdist.errors import KernelError
from etdist.jobs.recording import Recording
from etdist.views.critical_path import CriticalPath, Samples, follow
from memsys.state import MAX_HARTS
from memsys.timing.bills import CAUSE_BITS, SAMPLES, Account, Issue
from memsys.timing.costs import CYCLE
from memsys.timing.records import Spent
from noc.native.structs import borrow, dtype_of, size_of
from shires.calls import callers_at
from shires.isa import decode
from shires.isa.table import InstructionSpec
from shires.timing.billing import bill_end

CAUSES = [cause.name.lower() for cause in (*Spent, *Issue)]
BANK_TIMES = re.compile(r"(bank|sub_bank|home)_.*cycles|dram_row_")  # keys of a config


@dataclass
class Instruction:
    """Sums over all harts. Those from `cycles` on are known only in a timed run."""

    pc: int
    bits: int
    stack: Stack
    runs: int
    l1_misses: int
    l2_misses: int
    l1_bytes: int
    cycles: Counter[str] = field(default_factory=Counter)  # by cause
    path: Counter[str] = field(default_factory=Counter)  # its samples of the critical path
    lines: int = 0  # the rest are those of a `Bill`
    far_lines: int = 0
    operations: int = 0
    multiplying: int = 0
    stride: int = 0

    @property
    def spec(self) -> InstructionSpec | None:
        decoded = decode(self.bits)
        return decoded.instruction if decoded else None

    @property
    def mnemonic(self) -> str:
        return self.spec.mnemonic if self.spec else ""


class Harts(NamedTuple):
    """Each array has a row for each hart of the launch."""

    numbers: NDArray[np.int64]
    cycles: NDArray[np.int64]  # by cause
    queued: NDArray[np.int64]  # those of them that are spent in queues of the L3 and the mesh
    samples: Samples

    @property
    def work(self) -> NDArray[np.int64]:
        """The cycles in which each did not wait for another."""
        work: NDArray[np.int64] = self.cycles.sum(axis=1) - self.cycles[:, Spent.BARRIER]
        return work


class Costs(NamedTuple):
    run: Run
    failure: KernelError | None
    instructions: list[Instruction]
    harts: Harts | None  # these two are None unless the run was timed
    path: CriticalPath | None


def run_of(source: Source) -> Run:
    if isinstance(source, Run):
        return source
    run = repeat(pick_launch(record_of(source), None), only_launch, LaunchOptions()).run
    assert run
    return run


def timed(run: Run, progress: OnProgress | None = None) -> Run:
    """Return the run if it was timed, and else a timed one from the same memory."""
    if run.timing:
        return run
    return _afresh(run.record().recording.with_schedules(is_timed=True), progress)


def gain_without_conflicts(run: Run, progress: OnProgress | None) -> float:
    """Time the run again, on a chip where one bank, link or controller is as fast as all."""
    config = run.job.config
    timing = {key: 0 if BANK_TIMES.match(key) else value for key, value in config.timing.items()}
    timing |= {key: min(16 * timing[key], 100_000) for key in ("link_gbps", "dram_gbps")}
    plan = run.record().recording.with_jobs(config=replace(config, timing=timing))
    before, after = run.timing, _afresh(plan, progress).timing
    assert before and after
    return before.kernel_cycles / after.kernel_cycles


def _afresh(plan: Recording, progress: OnProgress | None) -> Run:
    with closing(LocalEngine(plan.job.config, "hot")) as engine:
        again = only_launch(Replay(plan, engine, LaunchOptions(progress=progress), is_fresh=True))
    assert again.run
    return again.run


def measure(source: Source, progress: OnProgress | None = None) -> Costs:
    recording = recording_of(source)
    timing = run_of(source).timing if recording.job.schedule.is_timed else None
    with closing(ProbedEngine(recording)) as engine:
        if timing and engine.program.bills:
            engine.program.bills.period = -(-timing.kernel_cycles * CYCLE // SAMPLES)
        run, failure = engine.run(progress)
        harts = _read_harts(engine) if timing else None
    instructions = dict(_read_instructions(engine))
    path = follow(harts.samples, int(harts.cycles.sum(axis=1).argmax())) if harts else None
    for sample in path.samples.tolist() if path else ():
        instructions[sample >> CAUSE_BITS].path[CAUSES[sample & (1 << CAUSE_BITS) - 1]] += 1
    return Costs(run, failure, list(instructions.values()), harts, path)


def _read_harts(engine: ProbedEngine) -> Harts:
    for number in engine.harts:
        bill_end(engine.hart(number))
    assert engine.program.bills
    memory = borrow(engine.program.bills.accounts.pointer, MAX_HARTS * size_of(Account))
    accounts, numbers = memory.view(dtype_of(Account)), np.array(engine.harts)
    rows = np.full(MAX_HARTS + 1, -1)  # by a hart's number plus 1
    rows[numbers + 1] = range(len(numbers))
    awaited = rows[accounts["awaited"][numbers]]
    samples = Samples(accounts["samples"][numbers], awaited, accounts["sampled"][numbers])
    queued = accounts["lags"][numbers][:, [Spent.L3, Spent.MESH]].sum(axis=1)
    return Harts(numbers, accounts["totals"][numbers] // CYCLE, queued // CYCLE, samples)


def _read_instructions(engine: ProbedEngine) -> Iterator[tuple[int, Instruction]]:
    program = engine.program
    is_used = (program.tallies["runs"] > 0) | program.item_bills["time"].any(axis=1)
    for item in np.flatnonzero(is_used).tolist():
        tally, pc = program.tallies[item], program.code.start + 2 * item
        site = int(tally["site"]) or pc
        stack = engine.job.kernel.stack_at(site, callers_at(site))
        runs, l1_misses, l2_misses, l1_bytes = tally.tolist()[:4]
        time, *rest = program.item_bills[item].tolist()
        cycles = +Counter(dict(zip(CAUSES, (time // CYCLE).tolist(), strict=True)))
        bits = program.text.fetch(pc) or 0
        counts = runs, l1_misses, l2_misses, l1_bytes
        yield item, Instruction(pc, bits, stack, *counts, cycles, Counter(), *rest)
