"""What a timed kernel gets out of each part of the chip, against that part's peak."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from etdist.report.timing import Timing
from etdist.views.costs import Instruction
from memsys.addresses import LINE
from memsys.state import BANKS, LANES
from memsys.timing.costs import CYCLE
from memsys.timing.records import HOMES
from noc.config import Config
from shires.csrs.table import rule_of
from shires.isa.csrs import Csr
from shires.translate.regions import csr_of

ISSUE, VECTOR, TENSOR = "issue slots", "vector unit", "tensor unit"
L1, MISSES, L2, L3, MESH, DRAM = "L1", "L1 miss handlers", "L2", "L3", "mesh", "DRAM"
FLOP_EACH = {
    **dict.fromkeys(("fadd", "fsub", "fmul", "fmin", "fmax", "fexp", "flog", "frcp"), 1),
    **dict.fromkeys(("fmadd", "fmsub", "fnmadd", "fnmsub"), 2),
}


class Limit(NamedTuple):
    name: str
    achieved: float
    peak: float
    unit: str

    @property
    def share(self) -> float:
        return min(1, self.achieved / self.peak)


def is_vector(each: Instruction) -> bool:
    """Tell whether the vector unit computes it, as it does scalar floats too."""
    return bool(each.spec and not each.spec.access and each.mnemonic.endswith((".s", ".ps", ".pi")))


def needs_first_hart(each: Instruction) -> bool:
    """Tell whether it is a tensor operation, which the second hart of a minion cannot do."""
    return rule_of(csr_of(each.bits)).is_for_hart_0


def is_evict(each: Instruction) -> bool:
    """A flush counts too. Most lines that they name are clean or absent, and so do not move."""
    return csr_of(each.bits) in (Csr.EVICT_VA, Csr.FLUSH_VA)


def lanes_of(each: Instruction) -> int:
    return each.runs if each.mnemonic.endswith(".s") else each.operations


def flop_of(each: Instruction) -> int:
    """A tensor multiply counts with its integers too."""
    if csr_of(each.bits) == Csr.TENSOR_FMA:
        return each.operations
    name, _, kind = each.mnemonic.partition(".")
    return FLOP_EACH.get(name, 0) * lanes_of(each) * (kind in ("s", "ps"))


@dataclass(frozen=True)
class Limits:
    by_name: dict[str, Limit]
    gflops: float
    peak_gflops: float  # of the vector units, or of the tensor units if that is more

    def share(self, *names: str) -> float:
        """Return that of the busiest."""
        return max(self.by_name[name].share for name in names)

    def __str__(self) -> str:
        rows = [f"{'of peak':>7}{'achieved':>12}{'peak':>12}"]
        for name, achieved, peak, unit in self.by_name.values():
            share = self.share(name)
            rows.append(f"{share:>7.0%}{achieved:>12,.1f}{peak:>12,.1f}  {name}, in {unit}")
        return "\n".join(rows)


def find_limits(config: Config, timing: Timing, instructions: list[Instruction]) -> Limits:
    """The peaks within shires are those of the launch's own."""

    def rate(count_of: Callable[[Instruction], float]) -> float:
        return sum(map(count_of, instructions)) / timing.kernel_seconds / 1e9

    minions, ghz, nanoseconds = timing.harts // 2, config.mhz / 1e3, timing.kernel_seconds * 1e9
    slots = minions * ghz
    l2_line = (max(config.timing["bank_cycles"], config.timing["ram_cycles"]) or 1) / BANKS
    l3_line = (config.timing["home_read_cycles"] or 1) / BANKS
    tensor_flop = rate(lambda each: flop_of(each) * bool(each.multiplying))
    tensor_share = rate(lambda each: each.multiplying / CYCLE) / slots
    # What the tensor units would do if they never paused, which depends on types and shapes.
    tensor_peak = tensor_flop / tensor_share if tensor_flop else 2 * LANES * slots
    busiest_link = max(timing.links.values(), default=0) / nanoseconds
    quickest_miss = config.timing["l2_cycles"] - config.timing["read_buffer_saves_cycles"]
    quickest_miss += config.timing["l1_fill_cycles"]
    miss_peak = slots * LINE * config.timing["misses_in_flight"] / max(1, quickest_miss)
    l2_rate = rate(lambda each: 0 if is_evict(each) else each.lines * LINE)
    limits = [
        Limit(ISSUE, rate(lambda each: slots_of(each, config)), slots, "G slots/s"),
        Limit(VECTOR, rate(lambda e: lanes_of(e) * is_vector(e)), LANES * slots, "G lanes/s"),
        Limit(TENSOR, tensor_flop, tensor_peak, "GFLOP/s"),
        Limit(L1, rate(lambda each: each.l1_bytes), 4 * LANES * slots, "GB/s"),
        Limit(MISSES, rate(lambda each: each.l1_misses * LINE), miss_peak, "GB/s"),
        Limit(L2, l2_rate, slots / 32 * LINE / l2_line, "GB/s"),
        Limit(L3, timing.l3_bytes / nanoseconds, HOMES * LINE * ghz / l3_line, "GB/s"),
        Limit(MESH, busiest_link, config.timing["link_gbps"], "GB/s on its busiest link"),
        Limit(DRAM, timing.dram_bytes / nanoseconds, config.timing["dram_gbps"], "GB/s"),
    ]
    peak = max(2 * LANES * slots, tensor_peak)
    return Limits({each.name: each for each in limits}, rate(flop_of), peak)


def slots_of(each: Instruction, config: Config) -> int:
    key = each.spec.cost.value.slots if each.spec else ""
    return each.runs * int(config.timing[key] if key else 1)


def busy_slots_of(each: Instruction, config: Config) -> int:
    """Count the slots in which it has the multiplier too."""
    key = each.spec.cost.value.multiplier if each.spec else ""
    return each.runs * int(config.timing[key]) if key else slots_of(each, config)
