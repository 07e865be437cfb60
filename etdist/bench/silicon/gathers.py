"""Gathers, scatters and atomics on tables of each size, from the L1's to far beyond the L3's."""

import numpy as np
from numpy.typing import NDArray

from etdist.api.calls import Scratch
from etdist.bench.silicon.rig import (
    KB,
    MB,
    ONE_SHIRE,
    SHIRES,
    Benchmark,
    Rig,
    set_a_third_aside,
    set_all_aside,
)
from memsys.addresses import LINE, SCP_BASE, SCP_BITS
from noc.config import Config
from noc.mesh import Mesh

# In the order of gather.c, with how many of each a visit to a tile makes.
OPERATIONS = {
    "amoaddg.w": 64,
    "amoaddl.w": 64,
    "famoaddg.pi": 8,
    "famoaddl.pi": 8,
    "fgw.ps": 8,
    "fgwg.ps": 8,
    "fgwl.ps": 8,
    "flw": 64,
    "flw hit": 64,
    "fsc32w.ps": 8,
    "fscw.ps": 8,
    "fscwg.ps": 8,
    "fscwl.ps": 8,
    "fsw": 64,
    "update": 8,
    "fg32w.ps": 8,
}
_LANE = np.arange(64)
# The order that the card ran. It decides which lines hit, where a table nearly fits in the L1.
_RANDOM_LINES = """
27 45 33 14 25 28 4 31 1 41 43 12 16 61 32 47 11 58 49 9 29 55 48 42 63 17 50 51 30 20 36 57
3 13 21 24 26 6 8 39 53 10 40 56 60 2 44 0 38 19 52 7 59 22 54 15 34 46 62 5 37 18 35 23
"""
# The bytes of a tile, and the offsets of a visit's lanes in it.
PATTERNS = {
    "unit": (256, 4 * _LANE),
    "stride 4": (KB, 16 * _LANE),
    "stride 16": (4 * KB, LINE * _LANE),
    "line": (512, 8 * _LANE),
    "word": (512, _LANE // 8 * LINE),
    "random": (4 * KB, np.array(_RANDOM_LINES.split(), int) * LINE),
}
# How many shires take part, how many minions of each, and how many harts of each of those.
TEAMS = {
    "chip": (32, 32, 2),
    "harts 0": (32, 32, 1),
    "shire": (1, 32, 2),
    "minion": (1, 1, 2),
    "hart": (1, 1, 1),
}


def _scratchpads(config: Config) -> NDArray[np.uint64]:
    """Shires choose in turn one that is two hops away, and has the fewest readers."""
    mesh, readers, starts = Mesh(config.timing["mesh"]), [0] * SHIRES, []
    for shire in range(SHIRES):
        near = (each for each in range(SHIRES) if len(mesh.route(shire, each)) == 2)
        owner = min(near, key=readers.__getitem__)
        starts.append(SCP_BASE + (owner << SCP_BITS) + 256 * KB + readers[owner] * MB)
        readers[owner] += 1
    return np.array(starts, np.uint64)


def _walk(
    operation: str,
    table_bytes: int,
    pattern: str,
    team: str,
    measured: float,
    sharers: int = 1,
    lanes: int = 8,
    *,
    is_remote: bool = False,
) -> Benchmark:
    """The figure is the median of the harts' cycles for each operation."""
    (shires, minions, threads), (tile_bytes, offsets) = TEAMS[team], PATTERNS[pattern]
    is_global = operation.split(".")[0].endswith("g")
    fits_l2 = minions * threads * table_bytes // sharers <= 256 * KB
    stays_in_shire = fits_l2 and not is_global and not is_remote
    sample = ONE_SHIRE * (stays_in_shire and shires > 1)
    shires = 1 if sample else shires
    passes = 4 * KB // tile_bytes if table_bytes > 16 * KB else 1
    passes = passes if shires > 1 else 8 if table_bytes > KB else 128
    tile_bits, stride = min(tile_bytes, table_bytes).bit_length() - 1, max(table_bytes, 4 * KB)
    # A random walk goes through its tiles in odd steps, near the golden ratio of their number.
    step = int(0.309 * (table_bytes >> tile_bits)) * 2 + 1 if pattern == "random" else 1
    walk = list(OPERATIONS).index(operation), table_bytes, tile_bits, stride, step, sharers
    work = shires, minions, threads, passes, (1 << lanes) - 1

    def run(rig: Rig) -> float:
        nbytes = shires * minions * threads // sharers * stride
        # An upload leaves them in the L3 if they fit, as the card's long run does.
        tables = np.zeros(nbytes, np.uint8) if nbytes <= 32 * MB else Scratch(nbytes)
        where = _scratchpads(rig.device.config), 0 if is_remote else tables
        lane_offsets = (offsets % table_bytes).astype(np.int32)
        cycles = rig.probe("gather", lane_offsets, *where, *walk, *work, shires=(1 << shires) - 1)
        return float(np.median(cycles) / (8 * passes * OPERATIONS[operation]))

    size = f"{table_bytes / KB:g} KB" + " shared" * (sharers > 1) + " remote" * is_remote
    name = f"{operation}, {size}, {pattern}, {team}" + f", {lanes} of 8 lanes" * (lanes < 8)
    return Benchmark(name, "cycles", measured, run, sample)


GATHERS = set_a_third_aside(
    [
        _walk("amoaddg.w", 8 * MB, "random", "chip", 448.6, sharers=2048),
        _walk("amoaddl.w", 256 * KB, "random", "chip", 95.88, sharers=64),
        _walk("famoaddg.pi", 8 * MB, "random", "chip", 3580, sharers=2048),
        _walk("famoaddg.pi", 512, "word", "chip", 7260),
        _walk("famoaddl.pi", 512, "word", "chip", 931.4),
        _walk("famoaddl.pi", 256 * KB, "random", "chip", 774.8, sharers=64),
        _walk("fgw.ps", 16 * KB, "random", "chip", 1166),
        _walk("fgw.ps", 256 * KB, "random", "harts 0", 4120),
        _walk("fgw.ps", 256 * KB, "random", "chip", 8232),
        _walk("fgw.ps", 4 * KB, "line", "chip", 106.0),
        _walk("fgw.ps", 4 * KB, "random", "chip", 359.3),
        _walk("fgw.ps", 4 * KB, "stride 4", "chip", 99.42),
        _walk("fgw.ps", 4 * KB, "unit", "chip", 63.83),
        _walk("fgw.ps", 512, "random", "chip", 21.78),
        _walk("fgwg.ps", 256 * KB, "random", "chip", 8419),
        _walk("fgwg.ps", 4 * KB, "random", "chip", 1520),
        _walk("fgwl.ps", 4 * KB, "random", "chip", 502.2),
        _walk("fgwl.ps", 4 * KB, "unit", "chip", 469.6),
        _walk("flw", 4 * KB, "random", "chip", 44.72),
        _walk("flw hit", 512, "random", "chip", 3.082),
        _walk("fsc32w.ps", 4 * KB, "unit", "chip", 31.57),
        _walk("fsc32w.ps", 512, "unit", "chip", 5.345),
        _walk("fscw.ps", 16 * KB, "random", "chip", 1200),
        _walk("fscw.ps", 256 * KB, "random", "chip", 24_599),
        _walk("fscw.ps", 4 * KB, "line", "chip", 109.5),
        _walk("fscw.ps", 4 * KB, "random", "chip", 417.6),
        _walk("fscw.ps", 4 * KB, "unit", "chip", 65.31),
        _walk("fscwg.ps", 256 * KB, "random", "chip", 19_694),
        _walk("fscwg.ps", 4 * KB, "random", "chip", 2177),
        _walk("fscwl.ps", 4 * KB, "random", "chip", 680.2),
        _walk("fsw", 4 * KB, "random", "chip", 52.04),
        _walk("update", 256 * KB, "random", "chip", 24_533),
        _walk("update", 4 * KB, "random", "chip", 539.0),
        _walk("update", 512, "random", "chip", 70.52),
        _walk("famoaddg.pi", 8 * MB, "random", "hart", 1297),
        _walk("famoaddg.pi", 8 * MB, "random", "shire", 2530, sharers=64),
        _walk("famoaddl.pi", 256 * KB, "random", "hart", 370.3),
        _walk("fgw.ps", 256 * KB, "random", "shire", 1302),
        _walk("fgw.ps", 4 * KB, "line", "hart", 53.09),
        _walk("fgw.ps", 4 * KB, "random", "hart", 176.0),
        _walk("fgw.ps", 4 * KB, "unit", "hart", 32.70),
        _walk("fgwg.ps", 4 * KB, "random", "hart", 1259),
        _walk("fgwg.ps", 4 * KB, "random", "shire", 1716),
        _walk("fgwl.ps", 4 * KB, "random", "hart", 360.0),
        _walk("fgwl.ps", 4 * KB, "random", "minion", 699.1),
        _walk("fscw.ps", 256 * KB, "random", "shire", 1322),
    ]
)
# These showed that hits go ahead of a miss that has no handler, so they predict nothing.
GATHERS += [
    _walk("fgw.ps", KB, "random", "chip", 151.9),
    _walk("fgw.ps", 4 * KB, "random", "chip", 26.90, lanes=1),
]
# The rest of the source's figures are all set aside, but for those that repeat another's value.
GATHERS += set_all_aside(
    [
        _walk("fg32w.ps", 256 * KB, "unit", "chip", 519.6),
        _walk("fg32w.ps", 4 * KB, "unit", "chip", 23.30),
        _walk("fg32w.ps", 512, "unit", "chip", 5.594),
        _walk("fgw.ps", 256 * KB, "stride 16", "chip", 8218),
        _walk("fgw.ps", 256 * KB, "unit", "chip", 588.5),
        _walk("fgw.ps", 4 * KB, "stride 16", "chip", 352.2),
        _walk("fgw.ps", 4 * KB, "random", "chip", 180.4, lanes=4),
        _walk("fgw.ps", 512, "random", "harts 0", 11.20),
        _walk("fgw.ps", 8 * KB, "random", "harts 0", 179.8),
        _walk("fgw.ps", 4 * KB, "random", "minion", 352.0),
        _walk("fgw.ps", 256 * KB, "random", "hart", 176.2),
        _walk("fgw.ps", 256 * KB, "random", "minion", 352.8),
        _walk("fgwg.ps", 256 * KB, "random", "hart", 1266),
        _walk("flw", 256 * KB, "random", "chip", 1035),
        _walk("flw", 4 * KB, "random", "hart", 22.0),
        _walk("fscw.ps", 256 * KB, "unit", "chip", 1448),
        _walk("fscw.ps", 4 * KB, "stride 16", "chip", 446.5),
        _walk("fscw.ps", 8 * KB, "random", "harts 0", 210.7),
        _walk("fscw.ps", 4 * KB, "random", "hart", 180.0),
        _walk("fgw.ps", 16 * KB, "random", "chip", 968.9, is_remote=True),
        _walk("fgw.ps", 16 * KB, "unit", "chip", 138.3, is_remote=True),
        _walk("fgwg.ps", 16 * KB, "random", "chip", 1325, is_remote=True),
        _walk("fscw.ps", 16 * KB, "random", "chip", 958.2, is_remote=True),
        _walk("fscwg.ps", 16 * KB, "random", "chip", 1897, is_remote=True),
        _walk("fgw.ps", 16 * KB, "random", "hart", 485.5, is_remote=True),
    ]
)
