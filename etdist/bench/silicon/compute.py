"""Rates of instructions and of tensor multiplies."""

from collections.abc import Iterator

from etdist.api.calls import Scratch
from etdist.bench.silicon.rig import KB, Figure, Rig
from memsys.addresses import LINE
from memsys.state import MAX_HARTS

# In the order of rates.c: operations per hart and cycle, with the loop's overhead.
RATES = {
    "addi": 0.37,
    "fmadd.ps": 0.37,
    "flw.ps from the L1": 0.361,
    "mul": 0.045,
    "mulw": 0.070,
    "div": 0.007,
    "divw": 0.013,
    "taken jump": 0.058,
    "flt.s": 0.133,
    "fmv.x.w": 0.148,
    "fexp.ps": 0.093,
    "frcp.ps": 0.146,
    "compare into a mask": 0.094,
    "csrr fccnb": 0.151,
    "flwl.ps": 0.022,
    "fswl.ps": 0.017,
    "local atomic": 0.011,
    "global atomic": 0.002,
}
TYPES = {"fp32": 0, "fp16": 1, "int8": 3}
MULTIPLIES = {
    "A and B resident": (546, 546, 318),
    "B through TenB": (529, 529, 270),
    "mmbench": (529, 529, 280),
}


def instructions(rig: Rig) -> Iterator[Figure]:
    def pass_cycles(number: int, passes: int, threads: int = 2, shires: int | None = 1) -> float:
        cycles = rig.probe(
            "rates", Scratch(MAX_HARTS * LINE), number, threads, passes, shires=shires
        )
        return float(cycles.mean() / passes)

    for number, (name, measured) in enumerate(RATES.items()):
        cycles = (
            pass_cycles(number, 2, shires=None) if "global" in name else pass_cycles(number, 50)
        )
        yield Figure(name, "per cycle", measured, 64 / cycles)
    yield Figure("addi, hart 0 only", "per cycle", 0.62, 64 / pass_cycles(0, 50, threads=1))
    model = rig.per_ns(MAX_HARTS * 8 * 32, pass_cycles(len(RATES), 200))
    yield Figure("flw.ps, 8 in a loop", "GB/s", 6200, model)


def multiplies(rig: Rig) -> Iterator[Figure]:
    for operands, (name, measurements) in enumerate(MULTIPLIES.items()):
        for (kind, number), measured in zip(TYPES.items(), measurements, strict=True):
            cycles = rig.probe("multiply", Scratch(32 * KB), number, operands, 128, shires=1)
            yield Figure(f"{kind}, {name}", "cycles", measured, cycles.mean() / 128)
