"""Says what bounds a timed kernel, at which line, what to change, and the most that could give.

Each rule looks at one group of causes on the critical path. Its bound is Amdahl's, or else the
peak of a part of the chip whose load the change would leave as it is.
"""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from etdist.errors import printable
from etdist.report.timing import Timing
from etdist.views.balance import Balance
from etdist.views.costs import Instruction
from etdist.views.limits import (
    DRAM,
    ISSUE,
    L2,
    L3,
    MESH,
    MISSES,
    TENSOR,
    VECTOR,
    Limits,
    busy_slots_of,
    flop_of,
    is_evict,
    is_vector,
)
from memsys.addresses import LINE
from memsys.state import HARTS_PER_SHIRE, LANES
from memsys.timing.banks import SUB_BANKS
from memsys.timing.bills import SAMPLES
from noc.config import Config
from shires.isa.csrs import Csr
from shires.translate.regions import csr_of

MEMORY = ("l1_miss", "l2", "l3", "dram", "mesh")
STALLS = ("branch", "dependency")
CORE = ("issue", "sibling", *STALLS)
LEVELS = (L2, L3, MESH, DRAM)
BELOW = (MISSES, *LEVELS)  # the L1
INT8_RATE = 8  # of the tensor unit, over the vector unit's for floats
SATURATED = 0.6  # of a peak
WORTH_SAYING, VERY_UNEVEN = 1.2, 2.5  # as gains
ALL_THAT_MATTERS = 0.9  # of the time
LOOP_SLOTS = 3  # for each taken branch: itself, a counter and a pointer
FIRST_LINES = 8  # of a hart, such as its arguments, its stack and the launch's environment
WIDTH = 100


@dataclass(frozen=True)
class Bottleneck:
    kind: str
    place: str  # the line that costs most of it, if any does
    finding: str
    advice: str
    gain: float  # the most by which that change could speed the kernel up


@dataclass(frozen=True)
class Verdict:
    bottlenecks: list[Bottleneck]  # the first is what bounds the kernel
    timing: Timing

    @property
    def gain_with_launch(self) -> float:
        saved = self.timing.kernel_cycles * (1 - 1 / self.bottlenecks[0].gain)
        return self.timing.cycles / (self.timing.cycles - saved)

    def lines(self) -> dict[str, str]:
        """Return its sentences, by their labels."""
        first, *others = self.bottlenecks
        launch = 1 - self.timing.kernel_cycles / self.timing.cycles
        gains = f"{first.gain:,.1f}x for the kernel, and {self.gain_with_launch:,.1f}x"
        lines = {
            "verdict": first.finding,
            "change": first.advice,
            "gain": f"At most {gains} with its launch.",
        }
        if others:
            lines["next"] = others[0].finding
        overhead = {
            "launch": f"The launch itself is {launch:.0%} of the time. Fuse launches, or give each "
            f"more work: at most {1 / (1 - launch):,.1f}x."
        }
        if launch > ALL_THAT_MATTERS:
            return overhead | lines
        return lines | overhead if launch > 0.5 else lines

    def __str__(self) -> str:
        wrapped = (
            textwrap.fill(
                text,
                WIDTH,
                initial_indent=f"{label + ':':<9}",
                subsequent_indent=" " * 9,
                break_on_hyphens=False,
            )
            for label, text in self.lines().items()
        )
        return printable("\n".join(wrapped))


@dataclass(frozen=True)
class Rules:
    config: Config
    timing: Timing
    instructions: list[Instruction]
    limits: Limits
    balance: Balance
    queued: float  # the share of the time that busy harts spend in queues of the L3 and mesh
    gain_without_conflicts: Callable[[], float]  # it takes another run

    def verdict(self) -> Verdict:
        found = [self._memory(), self._core(), self._tensor(), self._barrier(), *self._others()]
        # Spreading the work comes before tuning it, since it changes what is worth tuning.
        uneven = list(self._balance())
        first, *others = sorted(
            [*uneven, *found], key=lambda e: (e not in uneven or e.gain < VERY_UNEVEN, -e.gain)
        )
        return Verdict([first, *(e for e in others if e.gain >= WORTH_SAYING)], self.timing)

    def _share(self, causes: Sequence[str]) -> float:
        return self._total(lambda each: _on_path(each, causes)) / SAMPLES

    def _total(self, count_of: Callable[[Instruction], float]) -> float:
        return sum(map(count_of, self.instructions))

    def _worst(self, causes: Sequence[str], among: Sequence[Instruction] = ()) -> Instruction:
        """Return the costliest instruction of the costliest line."""
        lines, among = Counter[object](), among or self.instructions
        for each in among:
            lines[each.stack.key] += _on_path(each, causes)
        return max(among, key=lambda e: (lines[e.stack.key], _on_path(e, causes)))

    def _gain(self, share: float, *unchanged: str, floor: float = 0) -> float:
        """Return the gain if this share of the time went away, and those loads stayed."""
        return 1 / max(1 - share, self.limits.share(*unchanged), floor, 1 / SAMPLES)

    def _balance(self) -> Iterator[Bottleneck]:
        balance, timing = self.balance, self.timing
        spare = self._share([*CORE, *MEMORY, "tensor", "fetch"]) - balance.mean_work
        gain = self._gain(spare, ISSUE, TENSOR, MISSES, L2, L3, DRAM)
        place = self._worst([*CORE, *MEMORY, "tensor"]).stack.brief
        if gain < WORTH_SAYING:
            return
        if timing.working_harts < 0.75 * balance.able:
            finding = f"Only {timing.who_works}. They spend most on {place}."
            advice = "Split the work finer, so that every hart has a part."
            yield Bottleneck("idle", place, finding, advice, gain)
        else:
            waits = max(self.instructions, key=lambda each: each.cycles["barrier"])
            is_awaited = waits.cycles["barrier"] > timing.harts * timing.kernel_cycles * spare / 4
            others = f"wait at {waits.stack.brief}" if is_awaited else "have ended"
            hart, share = balance.path[0]
            count = f"{balance.busiest:,}" if balance.busiest > 1 else "A few"
            is_alone = balance.busiest == 1 and share > 0.5
            who = f"Hart {hart} works" if is_alone else f"{count} harts, such as {hart}, work"
            finding = f"{who} on at {place} while the others {others}."
            finding += f" The mean hart works for {balance.mean_work:.0%} of the time."
            yield Bottleneck("imbalance", place, finding, "Share that work out evenly.", gain)

    def _memory(self) -> Bottleneck:
        share, worst = self._share(MEMORY) + self.balance.write_back, self._worst(MEMORY)
        place, gain = worst.stack.brief, self._gain(share, ISSUE, TENSOR)
        waits = f"Waits for memory are {share:.0%} of the time, above all for {place}."
        busiest = max(LEVELS, key=self.limits.share)
        is_saturated = self.limits.share(busiest) >= SATURATED
        fetched = LINE * self._total(lambda each: each.l1_misses)
        used = self._total(lambda each: each.l1_bytes)
        if worst.spec and worst.spec.access and worst.spec.access.is_atomic:
            finding = f"The atomics at {place} take {share:.0%} of the time."
            advice = "Combine in each hart or shire first, and do one atomic with the result."
            return Bottleneck("atomics", place, finding, advice, gain)
        if is_evict(worst) and worst.lines > FIRST_LINES * self.timing.working_harts:
            each_hart = worst.lines // self.timing.working_harts
            finding = f"{waits} It evicts or flushes {each_hart:,} lines for each hart with work."
            advice = "Evict only the lines that the hart itself shares, and each of them once."
            gain = self._gain(share + self._share(CORE), VECTOR, TENSOR, MISSES)  # its loop too
            return Bottleneck("evicts", place, finding, advice, gain)
        first_lines = FIRST_LINES * self.timing.working_harts
        if self._total(_lines_moved) <= first_lines and not is_saturated:
            finding = f"{waits} Each hart needs only a few lines, and waits for those as it starts."
            advice = "Give each launch more work. This kernel ends before its caches are warm."
            return Bottleneck("cold start", place, finding, advice, gain)
        is_aligned = worst.stride and worst.stride % (SUB_BANKS * LINE) == 0
        has_room = self.limits.share(L2, DRAM) < SATURATED
        if is_aligned and has_room and self.gain_without_conflicts() >= WORTH_SAYING:
            finding = f"{waits} Its rows are {worst.stride:,} bytes apart, and so share a bank."
            advice = "Pad the rows by 64 bytes, or store the matrix in tiles."
            gain = self._gain(share, ISSUE, TENSOR, L2, L3, DRAM, floor=self._least_for_rows())
            return Bottleneck("banks", place, finding, advice, gain)
        if worst.l1_misses > first_lines and fetched > 3 * used:
            finding = f"{waits} The L1 fetches {fetched / used:.0f} bytes for each that is used."
            advice = "Walk memory in order, so that each 64-byte line is used whole."
            return Bottleneck("stride", place, finding, advice, gain)
        if worst.l1_misses and self._share(["l1_miss"]) > share / 2:
            finding = f"{waits} The lines are in the shire, but not in the small L1."
            advice = "Use each load for more work, such as for several rows at once."
            return Bottleneck("reuse", place, finding, advice, gain)
        at_homes = self.queued > share / 3 and (not is_saturated or self._has_hot_link())
        if at_homes or (self._queued_at_dram() > share / 3 and not is_saturated):
            few = "homes of the L3" if at_homes else "banks of DRAM"
            finding = f"{waits} Harts queue at a few {few}, while the rest have room."
            advice = "Spread the addresses: pad a stride that is a power of two, or stagger harts."
            gain = self._gain(share, ISSUE, TENSOR, MISSES, L2, L3, DRAM)
            return Bottleneck("hot spot", place, finding, advice, gain)
        if is_saturated:
            finding = f"{self._at_peak(busiest)} {waits}"
            keeper = {L2: "registers", DRAM: "the L3 or scratchpads"}.get(busiest, "the shire")
            advice = f"Move fewer bytes: use narrower types, or keep what is reused in {keeper}."
            return Bottleneck("bandwidth", place, finding, advice + self._only(busiest), gain)
        finding = f"{waits} No level is near its peak, so too few lines are in flight."
        advice = "Prefetch the lines into the L2 a few passes ahead, with prefetch_va."
        if any(each.lines and csr_of(each.bits) == Csr.PREFETCH_VA for each in self.instructions):
            advice = "Prefetch further ahead, or fetch fewer lines, as with narrower types."
        if not worst.l1_misses:
            advice = "Start the next transfer before waiting for this one, in a second buffer."
        gain = self._gain(share, ISSUE, TENSOR, MISSES, busiest)
        return Bottleneck("latency", place, finding, advice, gain)

    def _has_hot_link(self) -> bool:
        """Tell whether one link carries much more than the traffic of a few shires."""
        shires, links = self.timing.harts // HARTS_PER_SHIRE, self.timing.links.values()
        return max(links, default=0) > self.timing.l3_bytes * max(0.25, 4 / shires)

    def _queued_at_dram(self) -> float:
        """Return the share of the time in DRAM, less what it would be if no line met a queue."""
        trip = self.config.timing["dram_ns"] + self.config.timing["dram_row_conflict_ns"]
        lines = self._total(lambda each: each.far_lines) / self.timing.working_harts
        return float(self._share(["dram"]) - lines * trip * 1e-9 / self.timing.kernel_seconds)

    def _least_for_rows(self) -> float:
        """Return the share of the time that tensor loads would take if they met no queue."""
        timing, loads = self.config.timing, [each for each in self.instructions if each.stride]
        to_l3 = timing["l3_ns"] * self.config.mhz / 1000
        cycles = sum(each.lines * timing["l2_cycles"] + each.far_lines * to_l3 for each in loads)
        in_flight = self.timing.harts * timing["tensor_lines_in_flight"]  # two units to a minion
        return float(cycles / in_flight / self.timing.kernel_cycles)

    def _at_peak(self, part: str) -> str:
        return f"{'The ' * (part != DRAM)}{part} is at {self.limits.share(part):.0%} of its peak."

    def _only(self, part: str) -> str:
        share = self.limits.share(part)
        return f" Nothing else can give more than {1 / share:.1f}x." if share >= SATURATED else ""

    def _core(self) -> Bottleneck:
        share, place, others = self._share(CORE), self._worst(CORE).stack.brief, (TENSOR, *BELOW)
        slots, runs = Counter[str](), Counter[str]()  # by mnemonic
        for each in self.instructions:
            slots[each.mnemonic] += busy_slots_of(each, self.config)
            runs[each.mnemonic] += each.runs
        scalar = self._total(lambda e: e.runs * bool(flop_of(e)) * e.mnemonic.endswith(".s"))
        packed = self._total(lambda e: e.runs * is_vector(e) * (not e.mnemonic.endswith(".s")))
        [(slow, extra)] = (slots - runs).most_common(1) or [("", 0)]
        if extra > slots.total() / 3:
            theirs = [each for each in self.instructions if each.mnemonic == slow]
            place = self._worst(CORE, theirs).stack.brief
            finding = f"Each {slow} takes {slots[slow] // runs[slow]} slots. Together they "
            finding += f"are {slots[slow] / slots.total():.0%} of the slots, above all at {place}."
            advice = "Move it out of the loop, or do its job with cheaper instructions."
            gain = self._gain(share, *others)
            return Bottleneck("slow instruction", place, finding, advice, gain)
        if scalar > max(2 * packed, runs.total() / 16):
            finding = f"Instructions take {share:.0%} of the time, and work on one float each"
            advice = "Use the eight lanes of f32x8, from <etdist/simd.h>."
            gain = self._gain(share, *others, floor=share / LANES)
            return Bottleneck("scalar", place, f"{finding}, above all at {place}.", advice, gain)
        if self._share(STALLS) > share / 2:
            return self._pipeline(share, slots.total())
        if self._total(lambda e: flop_of(e) * is_vector(e)) > LANES * SATURATED * slots.total():
            finding = f"Arithmetic takes {share:.0%} of the time, above all at {place}."
            advice = "Do less of it. A matrix product can go to the tensor unit, in fp16 or int8."
            gain = self._gain(share, *BELOW, floor=self._least_for_arithmetic())
            return Bottleneck("arithmetic", place, finding, advice + self._only(VECTOR), gain)
        finding = f"Instructions take {share:.0%} of the time, above all at {place}."
        advice = "Run fewer: hoist what repeats, keep values in registers, or use vectors."
        gain = self._gain(share, *others, floor=self._least_for_arithmetic() * INT8_RATE)
        return Bottleneck("instructions", place, finding, advice, gain)

    def _least_for_arithmetic(self) -> float:
        """Return the share of the time that it would take on the tensor units, in int8."""
        return self.limits.gflops / (2 * self.limits.by_name[VECTOR].peak * INT8_RATE)

    def _pipeline(self, share: float, slots: float) -> Bottleneck:
        """Unrolling cures either cause, and saves the loop's own instructions too."""
        cause = max(STALLS, key=lambda each: self._share([each]))
        own, place = self._share([cause]), self._worst([cause]).stack.brief
        each_branch = self.config.timing["taken_branch_cycles"] or 1
        taken = self._total(lambda each: each.cycles["branch"]) / each_branch
        left = self.limits.share(ISSUE) * max(0.25, 1 - LOOP_SLOTS * taken / slots)
        gain = self._gain(share, TENSOR, *BELOW, floor=left)
        if cause == "branch":
            finding = f"Taken branches cost {own:.0%} of the time, above all at {place}."
            return Bottleneck(cause, place, finding, "Unroll the loop, and inline its calls.", gain)
        finding = f"Waits for results take {own:.0%} of the time, above all for {place}."
        advice = "Interleave independent work, such as several sums, in an unrolled loop."
        return Bottleneck(cause, place, finding, advice, gain)

    def _tensor(self) -> Bottleneck:
        share, place = self._share(["tensor"]), self._worst(["tensor"]).stack.brief
        finding = f"Waits for the tensor unit are {share:.0%} of the time, above all for {place}."
        advice = "Multiply full tiles, in fp16 or int8 if the numbers allow it."
        gain = self._gain(share, ISSUE, DRAM, floor=self._least_for_arithmetic())
        return Bottleneck("tensor", place, finding, advice, gain)

    def _barrier(self) -> Bottleneck:
        """A line at which harts mostly wait is a barrier, and its instructions count with it."""
        waiting = Counter[object]()
        for each in self.instructions:
            waiting[each.stack.key] += 2 * each.cycles["barrier"] - each.cycles.total()
        samples = self._total(
            lambda each: each.path.total() if waiting[each.stack.key] > 0 else each.path["barrier"]
        )
        share, place = samples / SAMPLES, self._worst(["barrier"]).stack.brief
        finding = f"Barriers and signals take {share:.0%} of the time, above all at {place}."
        advice = "Meet less often, or only within a shire."
        return Bottleneck("barrier", place, finding, advice, self._gain(share, TENSOR, DRAM))

    def _others(self) -> Iterator[Bottleneck]:
        for cause, (finding, advice) in _OTHERS.items():
            share, place = self._share([cause]), self._worst([cause]).stack.brief
            gain = self._gain(share, ISSUE, TENSOR, MISSES, DRAM)
            yield Bottleneck(cause, place, finding.format(share=share, place=place), advice, gain)


_OTHERS = {
    "fetch": (
        "Fetching instructions takes {share:.0%} of the time, above all at {place}.",
        "Make the hot loop's code smaller: unroll and inline less.",
    ),
    "pollers": (
        "Other shires poll a line whose home is this hart's shire, which starves its own accesses"
        " for {share:.0%} of the time, above all at {place}.",
        "Wait for a credit instead, or let one hart of each shire poll.",
    ),
}


def _lines_moved(each: Instruction) -> int:
    return max(each.lines, each.l1_misses)


def _on_path(each: Instruction, causes: Sequence[str]) -> int:
    return sum(each.path[cause] for cause in causes)
