"""A run as a timeline in the Trace Event format, which Perfetto opens.

Each shire is a process and each hart a thread. A timed run is drawn in the chip's time. Any other
is drawn in the order in which it was simulated, at a nanosecond for each instruction.
"""

import bisect
import functools
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from etdist.debug.probed import ProbedEngine
from etdist.debug.waits import WAITS
from etdist.driver.options import OnProgress
from etdist.driver.replay import Source, recording_of
from etdist.driver.run import Run
from etdist.errors import InputError
from etdist.firmware import trace
from etdist.firmware.layout import trace_memory
from etdist.host.files import replacing
from etdist.host.values import whole_number
from etdist.views import events
from etdist.views.trace_events import Event, write_events
from memsys.state import HARTS_PER_SHIRE, Wait
from memsys.timing.costs import CYCLE
from shires.isa import decode
from shires.isa.csrs import Csr
from shires.probes.state import MOST_SLICES, Mark
from shires.translate.regions import csr_of

EVERY = (1 << 64) - 1
SHORTEST_STALL = 64 * CYCLE
OPERATIONS = {
    **{csr: csr.name.lower() for csr in Csr if csr.name.endswith(("_VA", "_L2"))},
    **{
        Csr[f"TENSOR_{name.upper()}"]: f"tensor_{name}"
        for name in ("load", "store", "fma", "quant", "reduce", "wait")
    },
    Csr.FLB: "barrier",
}


class _Slice(NamedTuple):
    hart: int
    pc: int
    start: int
    end: int
    waited_for: int
    retired: int


def require_any_shire(shires: int, launched: int) -> None:
    if not shires & launched:
        raise InputError(f"the mask {shires:#x} has none of the run's shires, {launched:#x}")


def save_timeline(
    source: Source,
    path: str | os.PathLike[str],
    shires: int = EVERY,
    harts: int = EVERY,
    progress: OnProgress | None = None,
) -> bool:
    """`harts` is a mask of the 64 in each shire. Returns whether the whole run fitted."""
    recording = recording_of(source)
    job = recording.job
    shires, harts = whole_number("shires", shires, 1, EVERY), whole_number("harts", harts, 1, EVERY)
    require_any_shire(shires, job.entry.shire_mask)
    with replacing(Path(path)) as file, closing(ProbedEngine(recording)) as engine:
        chosen = [
            n
            for n in engine.harts
            if shires >> n // HARTS_PER_SHIRE & harts >> n % HARTS_PER_SHIRE & 1
        ]
        for number in chosen:
            engine.probes.harts[number].is_traced = True
        engine.probes.longest_unsliced = SHORTEST_STALL if job.schedule.is_timed else 1
        for pc, bits in engine.program.text.instructions:
            if csr_of(bits) in OPERATIONS:
                engine.program.mark(pc, Mark.SLICE)
        timeline = _Timeline(engine, engine.run(progress)[0])
        write_events(timeline.events(chosen), file)
    return timeline.is_whole


class _Timeline:
    def __init__(self, engine: ProbedEngine, run: Run) -> None:
        self._engine, self._job = engine, run.job
        self._is_timed, self._locate = bool(run.timing), functools.cache(run.job.kernel.locate)
        self._unit = 1 / (CYCLE * run.job.config.mhz) if run.timing else 1e-3  # in microseconds
        self._image = run.job.kernel.elf.image(run.job.kernel.start)
        self._entries = trace.read_entries(run.traces, *trace_memory(run.new_store()))
        self.is_whole = engine.probes.slice_count <= MOST_SLICES
        self._slices = defaultdict(list)
        for row in engine.program.slices[: engine.probes.slice_count].tolist():
            self._slices[row[0]].append(_Slice(*row))
        self._end = max(engine.probes.harts[number].time for number in engine.harts) + 1

    def events(self, harts: list[int]) -> Iterator[Event]:
        # The numbers start at 1, because 0 is the idle task to Perfetto.
        for shire in sorted({hart // HARTS_PER_SHIRE for hart in harts}):
            name = {"name": f"shire {shire}"}
            yield {"ph": "M", "name": "process_name", "pid": shire + 1, "args": name}
        for hart in harts:
            track = {"pid": hart // HARTS_PER_SHIRE + 1, "tid": 10_000 + hart}
            yield {"ph": "M", "name": "thread_name", **track, "args": {"name": f"hart {hart}"}}
            if self._engine.probes.harts[hart].retired:
                yield from ({**event, **track} for event in self._states(hart))
                yield from ({**event, **track} for event in self._traced(hart))

    def _states(self, hart: int) -> Iterator[Event]:
        probe, port = self._engine.probes.harts[hart], self._engine.hart(hart).port
        time = probe.first_time
        for each in self._slices[hart]:
            name, start = self._name(each), each.start
            if not self._is_timed and each.end > start + 1:
                start += 1  # the instruction itself ran, and other harts have the rest
                if operation := OPERATIONS.get(self._csr(each.pc)):
                    yield from self._span("running", time, each.start)
                    yield from self._span(operation, each.start, time := start, each.pc)
                name = WAITS.get(Wait(each.waited_for), "")
            yield from self._span("running", time, start)
            yield from self._span(name, start, time := max(time, each.end), each.pc)
        if self.is_whole:
            yield from self._span("running", time, probe.time + 1)
            name = "failed" if port.cause else WAITS.get(Wait(port.waits_for), "")
            yield from self._span(name, probe.time + 1, self._end + 1, probe.pc)

    def _csr(self, pc: int) -> Any:
        return csr_of(self._engine.program.text.fetch(pc) or 0)

    def _name(self, each: _Slice) -> str:
        csr, decoded = self._csr(each.pc), decode(self._engine.program.text.fetch(each.pc) or 0)
        if csr in OPERATIONS:
            return OPERATIONS[csr]
        if csr == Csr.FCC:
            return WAITS[Wait.CREDIT]
        if each.waited_for >= Wait.CREDIT:
            return WAITS[Wait(each.waited_for)]
        mnemonic = decoded.instruction.mnemonic if decoded else ""
        return {"fence": WAITS[Wait.ACK], "ecall": "system call"}.get(mnemonic, "stalled")

    def _span(self, name: str, start: int, end: int, pc: int = 0) -> Iterator[Event]:
        start_us, end_us = self._stamp(start), self._stamp(end)
        if name and end_us > start_us:
            details = {"args": {"at": self._locate(pc)}} if pc else {}
            length = round(end_us - start_us, 3)
            yield {"ph": "X", "name": name, "ts": start_us, "dur": length, **details}

    def _stamp(self, time: int) -> float:
        """Perfetto counts whole nanoseconds, and neighbours must not overlap there."""
        return round(time * self._unit, 3)

    def _traced(self, hart: int) -> Iterator[Event]:
        for entry in self._entries.get(hart, []):
            name, details = events.describe(entry, self._constant)
            stamp = self._stamp(self._time_of(hart, entry.cycle))
            event = {"name": name, "ts": stamp, "args": details}
            if entry.kind == events.REGION:
                phase, key = "b" if details.pop("starts") else "e", f"{hart}.{details['region']}"
                event["name"] = f"hart {hart}: region {details['region']}"
                details["name"] = name
                yield {**event, "ph": phase, "cat": "region", "id2": {"local": key}}
            else:
                yield {**event, "ph": "i", "s": "t"}

    def _time_of(self, hart: int, counter: int) -> int:
        """The cycle counter of an untimed hart counts that hart's own instructions."""
        count, slices = counter - self._job.schedule.first_cycle, self._slices[hart]
        if self._is_timed:
            return count * CYCLE
        index = bisect.bisect_left(slices, count, key=lambda each: each.retired)
        if not index:
            return self._engine.probes.harts[hart].first_time + count - 1
        return slices[index - 1].end + count - slices[index - 1].retired - 1

    def _constant(self, address: int, nbytes: int) -> bytes:
        offset = address - self._job.kernel.start
        return self._image[offset : offset + nbytes] if offset >= 0 else b""
