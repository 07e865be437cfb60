"""Puts the checker's findings into words."""

import itertools
from collections.abc import Callable, Sequence

import numpy as np

from etdist.check.observer import SeenAccess
from etdist.check.race import HOST, Race, Site
from etdist.check.state import TENB_READ, Access, Finding, Problem
from etdist.elf.frames import Stack
from etdist.jobs.job import Job
from etdist.jobs.regions import Regions
from memsys.addresses import DRAM_PLACE, LINE, address_of
from memsys.observation import Act, Path, is_update
from noc.native.structs import pointer_to, size_of
from shires.float_checks import Misuse
from shires.isa.csrs import Csr
from shires.tensor.queue import TensorEvent

# Gives the return addresses that a site stands for.
CallersAt = Callable[[int], Sequence[int]]

ORDER_THEM = "an order between the commands: one stream for both, wait_for, or a wait on the host"
KINDS = {
    Problem.STACK_OVERFLOW: "stack overflow",
    Problem.MIXED_ATOMICS: "mixed atomics",
    Problem.FALSE_SHARING: "false sharing",
    Problem.MISSING_FENCE: "missing fence",
    Problem.UNFENCED_STORE: "missing fence",
    Problem.MISSING_WAIT: "missing wait",
    Problem.UNAWAITED_EVICT: "missing wait",
    Problem.UNAWAITED_READ: "missing wait",
    Problem.COALESCING: "stuck in the coalescing buffer",
    Problem.STALE_READ: "stale read",
    Problem.STALE_POLL: "stale read",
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
    Problem.STARVED_HOME: "starved shire",
    Problem.FEW_ROWS: "erratum",
    Problem.MISUSE: "float register hazard",
}


def describe(jobs: Sequence[Job], found: bytes, callers_at: CallersAt) -> list[list[Race]]:
    """For each job, one race for each pair of call stacks in the user's own source.

    A race between launches goes to that of its later access, unless only the other is checked.
    """
    memory = np.frombuffer(found, np.uint8)
    findings = [Finding(pointer_to(memory) + at) for at in range(0, len(found), size_of(Finding))]
    races: list[dict[object, Race]] = [{} for _ in jobs]
    for finding in sorted(findings, key=lambda each: each.problem):
        if not finding.times:
            continue
        first, second = finding.first.launch, finding.second.launch
        owner = first if jobs[first].watch and not jobs[second].watch else second
        race, known = _Writer(jobs, finding, callers_at).race(), races[owner]
        key = race.places, race.kind if finding.problem > Problem.LOST_WRITE else None
        if key not in known:
            known[key] = race
        elif known[key].kind == race.kind:
            known[key].times += race.times
    return [list(each.values()) for each in races]


def describe_unordered(
    job: Job, firsts: Sequence[tuple[SeenAccess, Site]], seconds: Sequence[tuple[SeenAccess, Site]]
) -> list[Race]:
    """The races between two commands' uses of some lines. `job` is one of the two."""
    races: dict[object, Race] = {}
    for (one, first), (other, second) in itertools.product(firsts, seconds):
        if one.place != other.place or not (one.act | other.act) & Act.WRITE:
            continue
        is_cached = min(one.act & 3, other.act & 3) < Path.HOME
        if mask := one.mask & other.mask:
            kind, what = "data race", "Nothing orders the two accesses."
        elif one.act & other.act & Act.WRITE and is_cached:
            kind, what, mask = "false sharing", "A cache writes its whole line back.", other.mask
        else:
            continue
        address, subject = _subject(Regions(job), one.place, mask)
        whose = "a copy and a launch" if HOST in (one.hart, other.hart) else "two launches"
        explanation = f"{what} They belong to {whose}, which a card may run in any order."
        race = Race(kind, subject, address, [first, second], explanation, ORDER_THEM, 1)
        races.setdefault((first.key, second.key), race)
    return list(races.values())


def _subject(regions: Regions, line: int, mask: int) -> tuple[int, str]:
    """The address and the name of some bytes of a line."""
    place = line + (mask & -mask).bit_length() - 1
    size = f"{mask.bit_count()} byte{'s' * (mask.bit_count() > 1)}"
    return address_of(place), f"{regions.describe(place)} ({size} at {address_of(place):#_x})"


def number(value: int) -> str:
    value %= 1 << 64
    return str(value) if value < 1 << 24 else f"{value:#x}"


def action_of(act: int) -> str:
    if act & Act.TENSOR:
        return "tensor store" if act & Act.WRITE else "tensor load"
    is_atomic = is_update(act) or (act & (Act.SWAP | Act.ADD) and not act & Act.WRITE)
    verb = "atomic" if is_atomic else "write" if act & Act.WRITE else "read"
    return ("", "local ", "global ")[act & 3] + verb


def _operation(access: Access) -> str:
    return Csr(access.act).name.lower().replace("_", " ")


def _wait(event: int) -> str:
    return f"a wait (tensor_wait {event})"


class _Writer:
    """Each problem has an explanation, and says what is missing."""

    def __init__(self, jobs: Sequence[Job], finding: Finding, callers_at: CallersAt) -> None:
        self._callers_at = callers_at
        self.finding, self.problem = finding, Problem(finding.problem)
        self.jobs = jobs[finding.first.launch], jobs[finding.second.launch]
        self.regions = Regions(self.jobs[1])
        self.first, self.second = self.locate(finding.first.pc), self.locate(finding.second.pc)
        is_dram = finding.place >= DRAM_PLACE
        self.level = "L3" if finding.needed == Path.HOME and is_dram else "L2"

    def locate(self, site: int) -> str:
        return self.stack_at(site).brief

    def stack_at(self, site: int) -> Stack:
        """Kernels that run at once lie at different addresses, unless they are the same."""
        first, second = (job.kernel for job in self.jobs)
        return (second if second.holds(site) else first).stack_at(site, self._callers_at(site))

    def race(self) -> Race:
        finding, problem = self.finding, self.problem
        accesses = finding.first, finding.second
        address: int | None = None
        if problem <= Problem.NEVER_WRITTEN:
            named = finding.first if finding.first.act & Act.WRITE else finding.second
            address, subject = _subject(self.regions, finding.place, named.mask % (1 << 64))
            actions = action_of(finding.first.act), action_of(finding.second.act)
            explanation, missing = self._about_visibility() or self._about_memory()
        elif problem == Problem.MISUSE:
            subject, actions, explanation, missing = self._about_floats()
        else:
            subject, actions, explanation, missing = self._about_units()
        if finding.first.launch != finding.second.launch:
            explanation += " They belong to two launches that ran at once."
            missing += f"; or {ORDER_THEM}"
        sites = [
            Site.of(action, each.hart, each.pc, self.stack_at(each.pc))
            for action, each in zip(actions, accesses, strict=True)
        ]
        if sites[0] == sites[1]:
            del sites[0]
        is_erratum = problem == Problem.MISUSE and finding.needed == Misuse.MASKED_STORE
        kind = "erratum" if is_erratum else KINDS[problem]
        return Race(kind, subject, address, sites, explanation, missing, finding.times)

    def _value(self, value: int) -> str:
        """It has up to 8 bytes, from the first of the finding's on. They may be several numbers."""
        mask = self.finding.first.mask % (1 << 64)
        skip, size = (mask & -mask).bit_length() - 1, mask.bit_count()
        dtype = self.regions.number_type(self.finding.place + skip)
        is_run = mask >> skip == (1 << size) - 1
        if dtype is None or dtype.kind not in "fiu" or not is_run or size % dtype.itemsize:
            return number(value)
        numbers = np.frombuffer((value % (1 << 64)).to_bytes(8, "little")[:size], dtype)
        words = [number(int(each)) if dtype.kind == "u" else str(each) for each in numbers]
        return (
            words[0] if size == dtype.itemsize else f"[{', '.join(words + ['...'] * (size > 8))}]"
        )

    def _values(self) -> str:
        finding = self.finding
        if not finding.has_values:
            return ""
        written, got = self._value(finding.written), self._value(finding.got)
        if finding.second.act & Act.WRITE:
            return f" They wrote {written} and {got}."
        if finding.got == finding.written:
            return f" This time the read got the written value, {got}."
        return f" The read got {got}; the write was {written}."

    def _ordering(self) -> str:
        finding = self.finding
        if self.problem == Problem.STALE_POLL:
            return "The loop waited for this write" + " and never saw it" * (not finding.is_luck)
        if finding.first.hart == finding.second.hart or not finding.ordered_at:
            return "Program order puts the write first"
        return f"The synchronisation at {self.locate(finding.ordered_at)} orders them"

    def _stale_read(self) -> tuple[str, str]:
        finding, level, wait = self.finding, self.level, _wait(TensorEvent.CACHE_OP)
        is_poll = self.problem == Problem.STALE_POLL
        lead = self._ordering() + (":" if is_poll else ", but")
        after = f"then {wait}, after the write at {self.first}"
        before = "in the loop" if is_poll else "before the read"
        refresh = f"evict_va to {level} by the reader, then {wait}, {before} at {self.second}"
        is_reader_cached = finding.second.act & 3 < finding.needed
        luck = " It did so only because the line happened to be displaced."
        values = self._values() + luck * bool(finding.is_luck and self._values())
        if finding.level < finding.needed:
            where = "L1" if finding.level == Path.L1 else "L2"
            how = (
                "nothing sent the line on from" if finding.is_luck else "the line was left dirty in"
            )
            return (
                f"{lead} {how} the writer's {where}.{values}",
                f"fence, flush_va or evict_va to {level}, {after}"
                + f"; and {refresh}" * (is_poll and is_reader_cached),
            )
        if not is_reader_cached or finding.is_on_its_way:
            return (
                f"{lead} the write was still on its way.{self._values()}",
                f"evict_va to {level}, {after}",
            )
        how = "never evicted its" if finding.is_luck else "still had an"
        return f"{lead} the reader {how} old copy of the line.{values}", refresh

    def _about_visibility(self) -> tuple[str, str] | None:
        finding, op, values = self.finding, self.locate(self.finding.op_pc), self._values()
        match self.problem:
            case Problem.STALE_READ | Problem.STALE_POLL:
                return self._stale_read()
            case Problem.MISSING_FENCE:
                return (
                    f"The cache operation at {op} can overtake the write, so the read can be "
                    f"stale.{values}",
                    f"a fence between the write at {self.first} and the cache operation at {op}",
                )
            case Problem.UNFENCED_STORE:
                return (
                    f"{self._ordering()}, but the signal can overtake the write, so the read can "
                    f"be stale.{values}",
                    f"a fence after the write at {self.first}, before the data is handed on",
                )
            case Problem.MISSING_WAIT:
                return (
                    f"{self._ordering()}, but nothing waited for the operation at {op} to finish, "
                    f"so the read can be stale.{values}",
                    f"{_wait(finding.needed)} after {op}, before the data is handed on",
                )
            case Problem.UNAWAITED_EVICT:
                return (
                    f"The read can overtake the evict at {op} and be stale.{values}",
                    f"{_wait(finding.needed)} between {op} and {self.second}",
                )
            case Problem.UNAWAITED_READ if finding.needed == TENB_READ:
                return (
                    "A load into TenB goes on while its FMA runs, so the write can overtake it.",
                    f"{_wait(TensorEvent.MULTIPLY)} for the FMA that takes the load at "
                    f"{self.first}, before the write",
                )
            case Problem.UNAWAITED_READ:
                return (
                    "Nothing waited for the tensor load to finish, so the write can overtake it.",
                    f"a wait (tensor_wait) for the load at {self.first}, before the write",
                )
            case Problem.COALESCING:
                return (
                    f"{self._ordering()}, but the store filled only part of a line, so it stayed "
                    f"in its shire's coalescing buffer and the read can be stale.{values}",
                    f"a drain of the coalescing buffer, or evict_va to {self.level}, "
                    f"after {self.first}",
                )
        return None

    def _about_memory(self) -> tuple[str, str]:
        finding, level = self.finding, self.level
        match self.problem:
            case Problem.FALSE_SHARING:
                return (
                    f"Both write to one {LINE}-byte line, with nothing to order them. A cache "
                    "writes its whole copy back, so one of the writes can be lost.",
                    f"padding to {LINE} bytes, so that each line has one writer; or global stores; "
                    f"or evict_va to {level} and a barrier between the writers",
                )
            case Problem.LOST_WRITE:
                value = f" of {self._value(finding.written)}" if finding.has_values else ""
                return (
                    f"The two writes went to different copies of the line. When those are written "
                    f"back, one overwrites the other, and the write{value} at {self.first} or the "
                    "later one is lost.",
                    f"evict_va to {level} and a wait: after the first write, and before the second",
                )
            case Problem.MIXED_ATOMICS:
                return (
                    "A local atomic acts on the copy in its own shire's L2. It is not atomic "
                    "against another shire, or against a global atomic, so updates are lost.",
                    "global atomics (amo...g), which act at L3, in both places",
                )
            case Problem.DATA_RACE:
                return f"Nothing orders the two accesses.{self._values()}", self._cure_for_race()
            case Problem.STACK_OVERFLOW:
                return (
                    f"The hart has run past the end of its stack, into hart {finding.needed}'s.",
                    "stack space: move large local arrays to a buffer or to L2SCP",
                )
            case Problem.OUT_OF_BOUNDS:
                return "The access lies outside every buffer.", "a bounds check, or a larger buffer"
        return (
            "Nothing has written these bytes. On a card they hold anything.",
            "a write before the read, or an upload",
        )

    def _cure_for_race(self) -> str:
        first, second = self.finding.first.act, self.finding.second.act
        is_cached = min(first & 3, second & 3) < self.finding.needed
        if (first | second) & Act.TENSOR:
            lead = "a wait (tensor_wait) for the tensor operation, then "
        else:
            lead = "" if is_cached else "a fence, then "
        cure = f"{lead}a barrier, credit or atomic flag between them"
        if is_cached:
            return f"{cure}, with the data evicted to {self.level}"
        is_counter = (first ^ second) & Act.WRITE and not (is_update(first) or is_update(second))
        return cure + "; or, for a counter, one atomic addition" * bool(is_counter)

    def _about_floats(self) -> tuple[str, tuple[str, str], str, str]:
        register, misuse = f"f{self.finding.place}", self.finding.needed
        match misuse:
            case Misuse.MASKED_STORE:
                return (
                    "a masked store that goes round the L1",
                    ("packed store", "packed store"),
                    "The chip ignores the mask of fswl.ps and fswg.ps, and writes all eight lanes "
                    "(erratum 1.8).",
                    "a scatter (fscwl.ps or fscwg.ps), which obeys the mask; or a full mask",
                )
            case Misuse.CLEARED_LANES:
                return (
                    register,
                    ("scalar write", "vector use"),
                    "A scalar instruction clears lanes 1 to 7 of the register that it writes. "
                    "Those lanes, or what came from them, are then used as part of a vector. "
                    "A compiler that takes a vector for a float copies and spills it in this way.",
                    "a broadcast (fbcx.ps or fbc.ps) or a packed move (fsgnj.ps) in place of the "
                    f"scalar write at {self.first}; or one asm statement for all the vector's uses",
                )
            case Misuse.OVERWRITTEN:
                return (
                    register,
                    ("tensor op", "read"),
                    "The tensor unit overwrote the register while it held a value that the code "
                    "reads later. The compiler does not know that the unit writes registers.",
                    f"a clobber of f0 to f31 (GIVE_UP_FLOAT_REGISTERS) after {self.first} and its "
                    "wait, so that the compiler keeps no value there",
                )
        return (
            register,
            ("tensor op", "use"),
            "The instruction does not wait for the tensor operation, which may still be using the "
            "register.",
            f"{_wait(TensorEvent.MULTIPLY + misuse)} between {self.first} and {self.second}",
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
                    f"{_wait(finding.needed)} for the load, {between}",
                )
            case Problem.SCRATCHPAD_IN_USE:
                return (
                    f"L1SCP line {finding.place}",
                    ("tensor op", "tensor load"),
                    "The load can overwrite the line while the earlier operation still reads it.",
                    f"{_wait(finding.needed)} {between}",
                )
            case Problem.MISALIGNED:
                what = "address" if finding.needed > 0 else "stride"
                return (
                    f"{what} {finding.place:#_x}",
                    (_operation(second), _operation(second)),
                    f"The chip silently rounds the {what} down to {abs(finding.needed)} bytes.",
                    f"alignment of the {what} to {abs(finding.needed)} bytes",
                )
            case Problem.FEW_ROWS:
                return (
                    f"a float FMA with {finding.place} row{'s' * (finding.place > 1)} of A",
                    ("tensor fma", "tensor fma"),
                    "With four rows, or up to four when B comes through TenB, the FMA can read a "
                    "register just after writing it, and get the old value (erratum 1.29, type D).",
                    "five rows of A, with the results of the extra ones left unused",
                )
            case Problem.STARVED_HOME:
                return (
                    self.regions.describe(finding.place),
                    ("poll", "poll"),
                    f"{finding.got} harts poll this line at once from other shires. Its home, "
                    f"shire {finding.needed}, serves them first, so its own harts get no memory "
                    "until they stop (erratum 4.1). If they wait for that shire, a card hangs.",
                    "a wait for a credit; or a flag in each shire's own L2SCP; or a pause of "
                    f"{12 * finding.got:,} cycles between polls",
                )
            case Problem.TRANSFER_CONFLICT:
                return (
                    f"minion {finding.place}",
                    ("tensor receive", "tensor receive"),
                    "A minion has one ready bit for all its TensorSend partners. Two receivers "
                    "that are ready at once hang it.",
                    "a barrier between the two transfers",
                )
        barrier = f"fast local barrier {finding.place}"
        joins = f"join, of {first.act}", f"join, of {second.act}"
        if self.problem == Problem.BARRIER_REJOINED:
            explanation = "A hart joined again before the barrier was complete."
            return barrier, joins, explanation, "a wait for a credit after each join"
        explanation = f"One counter is in use for {first.act} harts and for {second.act} at once."
        return barrier, joins, explanation, "a barrier of its own for each group"
