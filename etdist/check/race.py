"""Findings as people read them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from etdist.check import state
from etdist.check.regions import Regions
from etdist.check.state import Finding, Problem
from etdist.job import Job
from memsys.addresses import DRAM_PLACE, LINE, address_of
from memsys.observation import FENCE, Act, Path
from memsys.state import HARTS
from noc.native.structs import pointer_to, size_of
from shires.isa.csrs import Csr
from shires.tensor.queue import Event

KINDS = {
    Problem.STACK_OVERFLOW: "stack overflow",
    Problem.MIXED_ATOMICS: "mixed atomics",
    Problem.FALSE_SHARING: "false sharing",
    Problem.MISSING_FENCE: "missing fence",
    Problem.MISSING_WAIT: "missing wait",
    Problem.UNAWAITED_EVICT: "missing wait",
    Problem.COALESCING: "stuck in the coalescing buffer",
    Problem.STALE_READ: "stale read",
    Problem.DATA_RACE: "data race",
    Problem.LOST_WRITE: "lost write",
    Problem.OUT_OF_BOUNDS: "out of bounds",
    Problem.NEVER_WRITTEN: "uninitialised read",
    Problem.UNAWAITED_LOAD: "L1SCP hazard",
    Problem.SCRATCHPAD_IN_USE: "L1SCP hazard",
    Problem.MISALIGNED: "misaligned tensor access",
    Problem.BARRIER_COUNTS: "barrier misuse",
    Problem.BARRIER_REJOINED: "barrier misuse",
    Problem.TRANSFER_CONFLICT: "tensor transfer conflict",
}
HOW_TO_REPLAY = 'run.save("bug.etrun"), then: etdist replay bug.etrun --check'


@dataclass(frozen=True)
class Site:
    action: str
    hart: int
    pc: int
    location: str

    def __str__(self) -> str:
        who = f"shire {self.hart // HARTS}, hart {self.hart}"
        return f"{self.action:<14} {who:<20} {self.location}"


@dataclass
class Race:
    """One finding, however many harts hit it. `str()` gives the report."""

    kind: str
    subject: str
    address: int | None
    sites: list[Site]
    explanation: str
    missing: str
    times: int
    replay: str = HOW_TO_REPLAY

    def __str__(self) -> str:
        repeats = f" Seen {self.times:,} times." if self.times > 1 else ""
        lines = [*map(str, self.sites), "", self.explanation + repeats, ""]
        lines += [f"missing: {self.missing}", f"replay:  {self.replay}"]
        return "\n".join(
            [f"race: {self.kind}: {self.subject}", "", *(line and f"  {line}" for line in lines)]
        )

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def _action(act: int) -> str:
    path = act & 3
    if act & Act.TENSOR:
        return "tensor store" if act & Act.WRITE else "tensor load"
    verb = "atomic" if act & Act.ATOMIC else "write" if act & Act.WRITE else "read"
    return ("", "local ", "global ")[path] + verb


def _wait(event: int) -> str:
    return "fence" if event == FENCE else f"tensor_wait {event}"


class _Writer:
    """Puts one finding into words."""

    def __init__(self, job: Job, regions: Regions, finding: Finding) -> None:
        self.finding, self.problem = finding, Problem(finding.problem)
        self.locate, self.regions = job.kernel.locate, regions
        self.first, self.second = self.locate(finding.first.pc), self.locate(finding.second.pc)
        is_dram = finding.place >= DRAM_PLACE
        self.level = "L3" if finding.needed == Path.HOME and is_dram else "L2"

    def race(self) -> Race:
        finding, problem = self.finding, self.problem
        address: int | None = None
        if problem <= Problem.NEVER_WRITTEN:
            mask = (
                finding.first.mask if finding.first.act & Act.WRITE else finding.second.mask
            ) % (1 << 64)
            place = finding.place + (mask & -mask).bit_length() - 1
            address = address_of(place)
            subject = f"{self.regions.describe(place)} ({mask.bit_count()} bytes at {address:#_x})"
            actions = _action(finding.first.act), _action(finding.second.act)
            explanation, missing = self._about_memory()
        else:
            subject, actions, explanation, missing = self._about_units()
        accesses = finding.first, finding.second
        sites = [
            Site(action, each.hart, each.pc, self.locate(each.pc))
            for action, each in zip(actions, accesses, strict=True)
        ]
        if sites[0] == sites[1]:
            del sites[0]
        return Race(KINDS[problem], subject, address, sites, explanation, missing, finding.times)

    def _values(self) -> str:
        finding = self.finding
        if not finding.has_values or finding.second.act & Act.WRITE:
            return ""
        if finding.got == finding.written:
            return f" This time the read got the written value, {number(finding.got)}."
        return f" The read got {number(finding.got)}; the write was {number(finding.written)}."

    def _ordering(self) -> str:
        finding = self.finding
        if finding.first.hart == finding.second.hart or not finding.ordered_at:
            return "Program order puts the write first"
        return f"The synchronisation at {self.locate(finding.ordered_at)} orders them"

    def _stale_read(self) -> tuple[str, str]:
        finding, level = self.finding, self.level
        wait = f"a wait for it ({_wait(Event.CACHE_OP)})"
        if finding.level < finding.needed:
            where = (
                "the writer's L1" if finding.level == Path.L1 else "the L2 of the writer's shire"
            )
            return (
                f"{self._ordering()}, but the line was still dirty in {where}.{self._values()}",
                f"fence, evict_va or flush_va to {level}, then {wait}, after the write at {self.first}",
            )
        if finding.second.act & 3 >= finding.needed:
            return (
                f"{self._ordering()}, but the write was still on its way.{self._values()}",
                f"evict_va to {level}, then {wait}, after the write at {self.first}",
            )
        return (
            f"{self._ordering()}, but the reader still had an old copy of the line.{self._values()}",
            f"evict_va to {level} by the reader, then {wait}, before the read at {self.second}",
        )

    def _about_memory(self) -> tuple[str, str]:
        finding, level = self.finding, self.level
        op = self.locate(finding.op_pc)
        match self.problem:
            case Problem.STALE_READ:
                return self._stale_read()
            case Problem.MISSING_FENCE:
                return (
                    f"The cache operation at {op} can overtake the write.{self._values()}",
                    f"a fence between the write at {self.first} and the cache operation at {op}",
                )
            case Problem.MISSING_WAIT:
                return (
                    f"{self._ordering()}, but nothing waited for the operation at {op} to finish, "
                    f"so the read can be stale.{self._values()}",
                    f"a wait ({_wait(finding.needed)}) after {op}, before the data is handed on",
                )
            case Problem.UNAWAITED_EVICT:
                return (
                    f"The read can overtake the evict at {op} and be stale.{self._values()}",
                    f"a wait ({_wait(finding.needed)}) between {op} and {self.second}",
                )
            case Problem.COALESCING:
                return (
                    f"{self._ordering()}, but the store filled only part of a line, so it stayed in "
                    f"the coalescing buffer of the writer's shire and the read was stale.{self._values()}",
                    f"a drain of the coalescing buffer, or evict_va to {level}, after {self.first}",
                )
            case Problem.FALSE_SHARING:
                return (
                    f"Both write to one {LINE}-byte line, with nothing to order them. A cache writes "
                    "its whole copy back, so one of the writes can be lost.",
                    f"padding to {LINE} bytes, so that each line has one writer; or global stores; "
                    f"or evict_va to {level} and a barrier between the writers",
                )
            case Problem.LOST_WRITE:
                value = f" of {number(finding.written)}" if finding.has_values else ""
                return (
                    f"The two writes went to different copies of the line. The write{value} at "
                    f"{self.first} and the other overwrite each other when the copies are written back.",
                    f"evict_va to {level} and a wait: after the first write, and before the second",
                )
            case Problem.MIXED_ATOMICS:
                return (
                    "A local atomic acts on the copy in its own shire's L2. It is not atomic against "
                    "another shire, or against a global atomic, so updates are lost.",
                    "global atomics (amo...g), which act at L3, in both places",
                )
            case Problem.DATA_RACE:
                return (
                    f"Nothing orders the two accesses.{self._values()}",
                    f"a barrier, credit or atomic flag between them, with the data awaited at {level}",
                )
            case Problem.STACK_OVERFLOW:
                return (
                    f"The hart has run past the end of its own stack into that of hart {finding.needed}.",
                    "stack space: move large local arrays to a buffer or to L2SCP",
                )
            case Problem.OUT_OF_BOUNDS:
                return "The access lies outside every buffer.", "a bounds check, or a larger buffer"
        return (
            "Nothing has written these bytes. They are zero here, but anything on the chip.",
            "a write before the read, or an upload",
        )

    def _about_units(self) -> tuple[str, tuple[str, str], str, str]:
        finding, first, second = self.finding, self.finding.first, self.finding.second
        between = f"between {self.first} and {self.second}"
        match self.problem:
            case Problem.UNAWAITED_LOAD:
                return (
                    f"L1SCP line {finding.place}",
                    ("tensor load", _operation(second)),
                    "The operation does not wait for the load, so it can use the line's old data.",
                    f"a wait for the load ({_wait(finding.needed)}) {between}",
                )
            case Problem.SCRATCHPAD_IN_USE:
                return (
                    f"L1SCP line {finding.place}",
                    ("tensor op", "tensor load"),
                    "The load can overwrite the line while the earlier operation still reads it.",
                    f"a wait ({_wait(finding.needed)}) {between}",
                )
            case Problem.MISALIGNED:
                what = "address" if finding.needed > 0 else "stride"
                return (
                    f"{what} {finding.place:#_x}",
                    (_operation(second), _operation(second)),
                    f"The chip silently rounds the {what} down to {abs(finding.needed)} bytes.",
                    f"alignment of the {what} to {abs(finding.needed)} bytes",
                )
            case Problem.TRANSFER_CONFLICT:
                return (
                    f"minion {finding.place}",
                    ("tensor receive", "tensor receive"),
                    "A minion has one ready bit for all its TensorSend partners. Two receivers that "
                    "are ready at once hang it.",
                    "a barrier between the two transfers",
                )
        is_rejoined = self.problem == Problem.BARRIER_REJOINED
        return (
            f"fast local barrier {finding.place}",
            (f"join, of {first.act}", f"join, of {second.act}"),
            "A hart joined again before the barrier was complete."
            if is_rejoined
            else f"One counter is in use for {first.act} harts and for {second.act} at once.",
            "a wait for a credit after each join"
            if is_rejoined
            else "a barrier of its own for each group",
        )


def number(value: int) -> str:
    value %= 1 << 64
    return str(value) if value < 1 << 24 else f"{value:#x}"


def _operation(access: state.Access) -> str:
    return Csr(access.act).name.lower().replace("_", " ")


def describe(job: Job, regions: Regions, found: bytes) -> list[Race]:
    """One race for each pair of source lines."""
    memory = np.frombuffer(found, np.uint8)
    findings = [Finding(pointer_to(memory) + at) for at in range(0, len(found), size_of(Finding))]
    races: dict[object, Race] = {}
    for finding in sorted(findings, key=lambda each: each.problem):
        race = _Writer(job, regions, finding).race()
        locations = frozenset(site.location for site in race.sites)
        key = locations, race.kind if finding.problem > Problem.LOST_WRITE else None
        if key not in races:
            races[key] = race
        elif races[key].kind == race.kind:
            races[key].times += race.times
    return list(races.values())
