"""Changing a parameter of the chip moves the figures that depend on it, by as much as it should."""

from pathlib import Path

import numpy as np
import pytest

from etdist.api.calls import Output, Scratch, call
from etdist.bench.silicon.rig import KB, KERNELS, MB, Rig
from etdist.bench.silicon.table import GROUPS, Figure
from etdist.examples import problems
from memsys.access import Level

PROBES = Path(__file__).with_name("probes.c")


def figures(group, device, *names):
    """Only those that the model is fitted to. A test of the others would fit it to them too."""
    rig = Rig(device)
    chosen = [each for each in GROUPS[group] if each.name in names or not names]
    return {
        each.name: Figure(group, each, each.run(rig)) for each in chosen if not each.is_set_aside
    }


@pytest.mark.parametrize(
    ("group", "most"),
    [
        ("latency", 0.1),
        ("bandwidth", 0.15),
        ("tensor-load", 0.1),
        ("tensor-multiply", 0.15),
        ("instruction", 0.25),  # one figure has a single digit
        ("sync", 0.2),
        ("kernel", 0.2),
        ("stride", 0.1),
        ("link", 0.2),
    ],
)
def test_the_model_is_calibrated(chip, group, most):
    errors = {name: each.error for name, each in figures(group, chip).items()}
    assert errors == pytest.approx(dict.fromkeys(errors, 0), abs=most)


def test_a_hop_costs_its_nanoseconds_at_any_clock(chip_with):
    with chip_with("et-soc1", {"hop_ns": 50}, mhz=800) as device:
        latencies = figures("latency", device)
    assert latencies["L2"].model == pytest.approx(47, abs=1)
    further = latencies["L3, 10 hops"].model - latencies["L3, 4 hops"].model
    assert further == pytest.approx(6 * 50 * 0.8, abs=1)


@pytest.mark.parametrize(("l2_bytes", "is_l2_hit"), [(512 << 10, False), (2 << 20, True)])
def test_lines_that_share_a_set_miss_until_the_l2_is_bigger(chip_with, l2_bytes, is_l2_hit):
    with chip_with(l2_bytes=l2_bytes) as device:
        ring = np.zeros(MB, np.uint8)
        cycles = Rig(device).probe("chase", ring, 0, 8, 128 << 10, Level.L1, shires=1)[0] / 64
    assert (cycles < 50) == is_l2_hit


@pytest.mark.parametrize(("key", "cause"), [("dram_gbps", "dram"), ("link_gbps", "mesh")])
def test_a_narrow_path_sets_the_pace(chip_with, key, cause):
    def run(gbps):
        with chip_with(timing={key: gbps}) as device:
            return problems.vecadd(100_000).solve(device, timing=True).run

    slow, slower = run(4), run(2)
    assert slower.timing.kernel_cycles / slow.timing.kernel_cycles == pytest.approx(2, rel=0.1)
    assert max(slower.breakdown, key=slower.breakdown.get) == cause


def test_rows_a_power_of_two_apart_slow_a_matmul(chip):
    def cycles_per_step(k):
        w, x = np.zeros((2048, k), np.float32), np.zeros((128, k), np.float32)
        run = Rig(chip).run("naive_matmul", w, x, Scratch(2048 * 512), 2048, k, 128)
        return run.timing.kernel_cycles / k

    assert cycles_per_step(512) > 1.15 * max(cycles_per_step(496), cycles_per_step(528))


@pytest.mark.parametrize(("scope", "most"), [("l", 10), ("g", 12)])
@pytest.mark.parametrize("result", ["zero", "t0"])
def test_atomics_on_one_line_overlap_their_trips(device, tmp_path, scope, most, result):
    source = tmp_path / "hot.c"
    source.write_text(
        f"""int word;
        long entry_point(void) {{
            _Pragma("nounroll") for (int n = 0; n < 50; n++)
                asm volatile("amoadd{scope}.w {result}, %0, (%0); mv t0, t0" :: "r"(&word) : "t0");
            return 0;
        }}"""
    )
    run = device.launch(device.load(source), shires=1, timing=True)
    assert 2 <= run.timing.kernel_cycles / (64 * 50) < most


def probe(device, kernel, *arguments, shires=1):
    fields = [np.uint64(each) if isinstance(each, int) else each for each in arguments]
    return call(device, kernel, [Output((256, 8), np.int64), *fields], shires=shires, timing=True)


def cycles_of(device, kernel, *arguments):
    """What each hart that timed itself measured."""
    (cycles,) = probe(device, kernel, *arguments).outputs
    return cycles[cycles > 0]


@pytest.fixture(scope="module")
def load_probe(device):
    return lambda name: device.load(PROBES, [f"-I{KERNELS}", f"-DPROBE={name}"])


@pytest.mark.parametrize("memory", [np.zeros(256 * KB, np.uint8), Scratch(256 * KB)])
def test_a_transposing_load_has_two_lines_in_flight_not_four(device, load_probe, memory):
    kernel = load_probe("tensor_loads")
    plain, transposed = (cycles_of(device, kernel, memory, each, 0, 0)[0] for each in (0, 7))
    assert 1.9 < transposed / plain < 2.6


@pytest.mark.parametrize("memory", [np.zeros(256 * KB, np.uint8), Scratch(256 * KB)])
def test_siblings_share_their_miss_handlers(device, load_probe, memory):
    kernel = load_probe("stream")
    alone, together = (cycles_of(device, kernel, memory, each, 0, 0).mean() for each in (1, 2))
    assert together / alone == pytest.approx(2, rel=0.15)


def test_a_multiply_holds_up_the_floats_of_the_sibling(device, load_probe):
    kernel = load_probe("floats_beside_multiplies")
    idle, busy = (cycles_of(device, kernel, 0, 2, 0, multiplies)[1] for multiplies in (0, 2))
    assert 546 < busy - idle < 2 * 546 + 50


def test_reads_from_dram_cost_the_same_after_a_long_calm(device, load_probe):
    kernel, lines = load_probe("walk_on"), 32768

    def cycles(in_l3, in_dram):
        return cycles_of(
            device, kernel, np.zeros(4 * MB, np.uint8), in_l3, Scratch(4 * MB), in_dram
        )

    apart = cycles(lines, 0) + cycles(0, lines)
    assert cycles(lines, lines)[0] == pytest.approx(apart[0], rel=0.02)


def test_a_calm_run_still_counts_its_traffic(device, load_probe):
    def traffic(lines):
        run = probe(device, load_probe("walk_on"), np.zeros(4 * MB, np.uint8), lines, 0, 0).run
        return sum(run.timing.links.values())

    assert traffic(65536) / traffic(2048) == pytest.approx(32, rel=0.05)


def test_calm_shires_that_turn_to_the_same_lines_of_dram_share_them(device, load_probe):
    arguments = np.zeros(2 * MB, np.uint8), 32768, Scratch(MB), MB // 64
    timing = probe(device, load_probe("walk_on"), *arguments, shires=0xF).run.timing
    memory_shires = {stop for name, stop in timing.stops.items() if name.startswith("m")}
    from_dram = sum(nbytes for (start, _), nbytes in timing.links.items() if start in memory_shires)
    assert 0.9 * MB < from_dram < 2 * MB


def test_dram_is_slower_when_it_turns_between_reads_and_writes(chip_with):
    def cycles(turn):
        slow = {"dram_gbps": 8, "dram_turn_ns": turn, "l3_bytes": 1024}
        with chip_with(timing=slow, l2_bytes=32 * KB) as device:
            return problems.vecadd(400_000).solve(device, timing=True).run.timing.kernel_cycles

    # A line takes 128 ns, one in four is a write, and a write turns the bus twice at most.
    assert 1.2 < cycles(128) / cycles(0) <= 1.55


def test_a_line_that_has_just_come_from_the_l3_is_not_in_the_read_buffer(chip_with):
    def cycles(**timing):
        with chip_with(timing=timing) as device:
            arguments = np.zeros(1, np.uint64), Scratch(KB), 1, 16, Level.L2
            return Rig(device).probe("lone_load", *arguments, shires=1)

    assert cycles() == cycles(read_buffer_lines=0)
