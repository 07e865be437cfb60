"""Rates of instructions and of tensor multiplies."""

from etdist.api.calls import Scratch
from etdist.bench.silicon.rig import KB, ONE_SHIRE, Benchmark, Rig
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
MULTIPLY_CYCLES = {
    "A and B resident": (546, 546, 318),
    "B through TenB": (529, 529, 270),
    "mmbench": (529, 529, 280),
}


def _pass_cycles(
    rig: Rig, number: int, passes: int, threads: int = 2, shires: int | None = 1
) -> float:
    lines = Scratch(MAX_HARTS * LINE)
    return float(rig.probe("rates", lines, number, threads, passes, shires=shires).mean() / passes)


def _rate(number: int, name: str) -> Benchmark:
    passes, shires, sample = (2, None, "") if "global" in name else (50, 1, ONE_SHIRE)

    def run(rig: Rig) -> float:
        return 64 / _pass_cycles(rig, number, passes, shires=shires)

    return Benchmark(name, "per cycle", RATES[name], run, sample)


def _multiply(operands: int, name: str, kind: str, measured: float) -> Benchmark:
    def run(rig: Rig) -> float:
        cycles = rig.probe("multiply", Scratch(32 * KB), TYPES[kind], operands, 128, shires=1)
        return float(cycles.mean() / 128)

    return Benchmark(f"{kind}, {name}", "cycles", measured, run, ONE_SHIRE * (name == "mmbench"))


INSTRUCTIONS = [
    *(_rate(number, name) for number, name in enumerate(RATES)),
    Benchmark(
        "addi, hart 0 only",
        "per cycle",
        0.62,
        lambda rig: 64 / _pass_cycles(rig, 0, 50, 1),
        ONE_SHIRE,
    ),
]
MULTIPLIES = [
    _multiply(operands, name, kind, measured)
    for operands, (name, cycles) in enumerate(MULTIPLY_CYCLES.items())
    for kind, measured in zip(TYPES, cycles, strict=True)
]
