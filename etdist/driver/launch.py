"""The command that launches a kernel: when it may start, the job that it becomes, and its end."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

from etdist.check.census import Census
from etdist.driver.commands import Command
from etdist.driver.l3 import L3Contents
from etdist.driver.memory import DeviceMemory
from etdist.driver.options import LaunchOptions, Tracing
from etdist.driver.run import Run
from etdist.errors import Aborted, InputError, KernelError
from etdist.firmware import layout, trace
from etdist.jobs.job import Job, LoadedElf
from etdist.jobs.labels import KEPT_ARGUMENT_BYTES
from etdist.report.timing import launch_cycles
from memsys.addresses import DRAM_BASE, place_of
from memsys.storage.store import Store
from memsys.timing.costs import CYCLE
from noc.noc import Schedule
from noc.router import MOST_TEAMS, Stop

ALONE = "a launch with stats or replay has the chip to itself"
ALL_TRACING = Tracing()


@dataclass(eq=False, kw_only=True)
class Launch(Command):
    """A command that runs a kernel. Its `act` prepares memory, just before the start."""

    kernel: LoadedElf
    arguments: bytes | int  # the struct, or its address in device memory
    shire_mask: int
    options: LaunchOptions
    # The rest is set while it runs.
    job: Job = field(init=False)
    traces: trace.Parts = field(init=False)
    l3: L3Contents | None = None  # the Device's, which a timed launch leaves changed
    began: float = 0
    replay_began: float = 0  # a replay has one timeout for all its launches
    start_instant: int = 0  # of a timed kernel, since the chip was idle
    asleep_at: float | None = None  # in modelled seconds, while a timed launch waits for the host
    rested: float = 0  # seconds for which the chip waited for the program
    retired: int = 0
    has_hung: bool = False  # every hart waits, and the host will not wake it
    failure: KernelError | None = None
    run: Run | None = None
    observed: Any = None  # these two come from the checker
    censuses: list[Census] = field(default_factory=list)

    def __post_init__(self) -> None:
        if isinstance(self.arguments, bytes) and len(self.arguments) > layout.ARGUMENT_BYTES:
            limit = layout.ARGUMENT_BYTES
            raise InputError(f"args has {len(self.arguments):,} bytes; the limit is {limit:,}")

    @classmethod
    def of(cls, job: Job, options: LaunchOptions, store: Store) -> Self:
        """For a recorded job, whose memory has all that the firmware gives it."""
        arguments, mask = job.entry.arguments, job.entry.shire_mask
        launch = cls(kernel=job.kernel, arguments=arguments, shire_mask=mask, options=options)
        launch.job, launch.traces = job, layout.Layout(job.config).trace_parts(store, mask)
        return launch

    def why_not_beside(self, running: "Launch") -> str | None:
        if self.options.is_alone:
            return ALONE
        if bool(self.options.timing) != running.job.schedule.is_timed:
            return "a timed launch and an untimed one take turns"
        if shared := running.shire_mask & self.shire_mask:
            return f"both need the shires {shared:#x}"
        return None

    def make_job(self, memory: DeviceMemory, cycle: int, running: Collection["Launch"]) -> None:
        """Do what the firmware does before a launch, and describe the rest as a job."""
        options, firmware, store = self.options, memory.layout, memory.store
        busy = sum(each.shire_mask for each in running)
        taken = {each.job.entry.environment for each in running}
        pc = self.kernel.elf.entry + self.kernel.shift
        entries = (firmware.entry(pc, self.shire_mask, slot) for slot in range(MOST_TEAMS))
        entry = next(each for each in entries if each.environment not in taken)
        if isinstance(self.arguments, int):
            entry = replace(entry, arguments=self.arguments)
        if options.stack:
            entry = layout.with_stack(entry, options.stack.address, options.stack.nbytes)
        tracing = options.tracing or ALL_TRACING
        self.traces = firmware.own_parts(self.shire_mask & tracing.shires, tracing.harts)
        if tracing.buffer:
            span = tracing.buffer.address, tracing.buffer.nbytes
            self.traces = layout.share_trace_buffer(self.traces.harts, *span)
            memory.blank_buffers.discard(span)
            memory.note_written(span)

        for brought in options.regions:
            store.clear(place_of(brought.address), brought.nbytes)
        firmware.prepare(store, entry, busy)
        if isinstance(self.arguments, bytes):
            firmware.put_arguments(store, entry, self.arguments)
        firmware.begin_trace(store, self.traces, tracing.events, tracing.filters, busy=busy)
        plan = Schedule(options.seed, first_cycle=cycle, is_timed=bool(options.timing))
        plan = replace(options.replay, log=None) if options.replay else plan
        l3 = self._prepare_l3(memory, is_timed=plan.is_timed, is_chip_idle=not running)
        self.job = Job(
            memory.config,
            self.kernel,
            entry,
            plan,
            options.max_instructions,
            dict(memory.buffers),
            frozenset(memory.blank_buffers),
            plan.l3 if options.replay else l3,
            self._first_arguments(memory),
            memory.blanks.tobytes(),
            is_counted=bool(options.stats),
        )

    def _first_arguments(self, memory: DeviceMemory) -> bytes:
        if isinstance(self.arguments, bytes):
            return self.arguments[:KEPT_ARGUMENT_BYTES]
        if not 0 <= self.arguments - DRAM_BASE <= memory.config.dram_bytes - KEPT_ARGUMENT_BYTES:
            return b""
        content = memory.store.read(place_of(self.arguments), KEPT_ARGUMENT_BYTES)
        return content.tobytes().rstrip(b"\0")

    def _prepare_l3(self, memory: DeviceMemory, *, is_timed: bool, is_chip_idle: bool) -> bytes:
        if is_timed:
            self.l3 = memory.l3
            buffers, blank = memory.buffers.keys(), memory.blank_buffers
            return memory.l3.for_job(buffers, blank, is_chip_idle=is_chip_idle)
        if isinstance(self.arguments, bytes):
            memory.l3.enter_arguments(self.arguments, memory.buffers)
        return b""

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began

    def seconds_until(self, instant: int) -> float:
        """In modelled time, with the launch's overhead."""
        cycles = launch_cycles(self.job) + (instant - self.start_instant) / CYCLE
        return cycles / (self.job.config.mhz * 1e6)

    @property
    def reason_to_stop(self) -> Stop:
        """Why the host wants it stopped, if it does."""
        if self.interruption:
            return Stop.INTERRUPTED
        if self.has_hung:
            return Stop.HUNG
        timeout = self.options.timeout
        seconds = time.perf_counter() - (self.replay_began or self.began) - self.rested
        return Stop.TIME_LIMIT if timeout and seconds > timeout else Stop.NONE

    def report_progress(self) -> None:
        """An error in the program's function stops the launch."""
        try:
            if self.options.progress and not self.interruption:
                self.options.progress(self.retired)
        except BaseException as error:
            self.interruption = error

    def outcome(self) -> Run:
        """Its run, or the error that ended it."""
        if self.interruption:
            if self.failure and isinstance(self.interruption, KeyboardInterrupt | Aborted):
                self.interruption.add_note(str(self.failure))
                vars(self.interruption)["run"] = self.run
            raise self.interruption
        assert self.run
        if self.failure:
            self.failure.run = self.run
            raise self.failure
        return self.run

    def release(self) -> None:
        super().release()
        self.observed, self.censuses, self.l3 = None, [], None
        self.options = replace(self.options, progress=None)
