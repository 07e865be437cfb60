"""Whole kernels that saturate the mesh, the L3 or DRAM."""

from etdist.api.calls import Scratch
from etdist.bench.silicon.rig import KB, MB, Benchmark, Rig, set_a_third_aside
from etdist.bench.silicon.sync import Kind, messages
from etdist.bench.silicon.whole import relay

Q8_BLOCK, Q8_BLOCK_BYTES = 32, 34


def _q8_matvec(rig: Rig, m: int = 2048, k: int = 16384) -> float:
    buffers = Scratch(m * k // Q8_BLOCK * Q8_BLOCK_BYTES), Scratch(4 * k), Scratch(4 * m)
    return rig.run("q8_matvec", *buffers, m, k, warm_ups=1).seconds * 1e6


def _fill(megabytes: int, lines: int, most_in_flight: int, measured: float) -> Benchmark:
    nbytes = megabytes * 10**6

    def run(rig: Rig) -> float:
        # An earlier pass leaves nothing of use in the L3, if the buffer is far larger.
        shape, warm_ups = (nbytes, lines, most_in_flight), int(nbytes < 64 * MB)
        return rig.per_ns(
            nbytes, rig.run("fill", Scratch(nbytes), *shape, warm_ups=warm_ups).cycles
        )

    name = f"fill {megabytes} MB, {lines} lines, CacheOpMax {most_in_flight}"
    return Benchmark(name, "GB/s", measured, run)


def _strided_matvec(rig: Rig) -> float:
    buffers = Scratch(64 * MB), Scratch(16 * KB), Scratch(16 * KB)
    return rig.per_ns(2 * 4096 * 4096, rig.run("strided_matvec", *buffers, warm_ups=1).cycles)


SATURATION = set_a_third_aside(
    [
        messages("to the next shire", 124, Kind.SHIRE_RING, 32),
        messages("2 shires on", 87, Kind.SHIRE_RING, 2 * 32),
        messages("16 shires on", 156, Kind.SHIRE_RING, 16 * 32),
        relay("the L3, 128 KB a shire", 412, 128 * KB),
        relay("the L3, 256 KB a shire", 409, 256 * KB),
        relay("the L3, 1 MB on 16 shires", 292, shires=16),
        Benchmark("Q8_0 matvec, 2048 x 16384", "us", 1544, _q8_matvec),
        _fill(25, 16, 0, 83),
        _fill(269, 16, 0, 54),
        _fill(25, 15, 4, 127),
        _fill(269, 15, 4, 66),
        Benchmark("fp32 matvec, rows 16 KB apart", "GFLOP/s", 10, _strided_matvec),
    ]
)
# These predict nothing. The rate at which a shire sends registers is read from the first. How fills
# flood a bank, and how a DRAM bank jams the mesh, were chosen with the other two in view.
for _fitted in (2, 8, 11):
    SATURATION[_fitted] = SATURATION[_fitted]._replace(is_set_aside=False)
