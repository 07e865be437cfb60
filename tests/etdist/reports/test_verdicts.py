"""Each kind of verdict names its line, and its advice gives a gain that its bound allows."""

import numpy as np
import pytest

from etdist import views
from etdist.examples import problems
from etdist.examples.problem import KERNELS as DEMOS
from etdist.views import limits
from etdist.views.program_report import judge

# What the change in bottlenecks.c gives at least.
GAINS = {
    "idle": 6,
    "imbalance": 2.5,
    "barrier": 3,
    "atomics": 10,
    "scalar": 5,
    "branch": 3,
    "dependency": 2.5,
    "slow instruction": 20,
    "instructions": 3,
    "stride": 4,
    "reuse": 3,
    "hot spot": 2,
    "latency": 1.5,
    "bandwidth": 1.5,
    "banks": 1.5,
    "tensor": 1.7,
    "arithmetic": 1.7,
    "fetch": 2,
    "evicts": 5,
}


@pytest.mark.parametrize("kind", GAINS)
def test_the_advice_helps_but_not_beyond_its_bound(launch, line_of, kind):
    run = launch(kind)
    first = views.profile(run).verdict.bottlenecks[0]
    assert (first.kind, first.place) == (kind, line_of(kind))
    gain = run.timing.kernel_cycles / launch(kind, fixed=True).timing.kernel_cycles
    # The path is sampled, and the cure is other code with a start of its own.
    assert gain > GAINS[kind] and 1 / gain > 1 / first.gain - 0.02


def test_harts_that_stride_over_one_dram_bank_gain_by_padding(launch, line_of):
    run = launch("dram bank")
    first = views.profile(run).verdict.bottlenecks[0]
    assert (first.kind, first.place) == ("hot spot", line_of("dram bank"))
    assert "banks of DRAM" in first.finding
    gain = run.timing.kernel_cycles / launch("dram bank", fixed=True).timing.kernel_cycles
    assert 1.5 < gain < first.gain


def test_a_starved_home_gains_by_fewer_pollers(launch):
    run = launch("pollers")
    first = views.profile(run).verdict.bottlenecks[0]
    gain = run.timing.kernel_cycles / launch("pollers", fixed=True).timing.kernel_cycles
    assert first.kind == "pollers" and 2 < gain == pytest.approx(first.gain, rel=0.2)


def test_a_short_kernel_gains_by_more_work_in_a_launch(launch):
    short, long = launch("cold start"), launch("cold start", fixed=True)
    verdict = views.profile(short).verdict
    assert verdict.bottlenecks[0].kind == "cold start"
    assert 8 * short.timing.kernel_cycles > 2 * long.timing.kernel_cycles
    assert "The launch itself is 9" in verdict.lines()["launch"]
    assert 7 < 8 * short.cycles / long.cycles < short.cycles / short.timing.kernel_cycles


def test_the_hart_that_others_wait_for_is_blamed(launch, line_of):
    profile = views.profile(launch("imbalance"))
    hart, share = profile.balance.path[0]
    assert hart == 77 and share > 0.9
    assert profile.lines[0].place == line_of("imbalance")
    assert max(profile.lines, key=lambda line: line.cycles).place == line_of("waits")
    assert f"the others wait at {line_of('waits')}" in profile.verdict.bottlenecks[0].finding


@pytest.mark.parametrize(("kind", "waiter"), [("flag", 3), ("transfer", 4)])
def test_the_critical_path_follows_a_signal(launch, kind, waiter):
    run = launch(kind)
    path = dict(views.profile(run).balance.path)
    assert path == pytest.approx({70: 0.75, waiter: 0.25}, abs=0.04)
    assert run.timing.working_harts == 2


def test_the_summary_says_how_many_harts_have_work(launch):
    assert "8 of 128 harts have work" in str(launch("idle").timing)


@pytest.mark.parametrize("kind", ["stride", "reuse", "latency"])
def test_a_loop_that_waits_for_loads_is_not_billed_as_issue(launch, line_of, kind):
    run = launch(kind)
    profile = views.profile(run)
    assert run.timing.kernel_shares["issue"] < 0.3
    assert profile.lines[0].place == line_of(kind) and profile.lines[0].share > 0.7


def test_a_loop_does_not_pay_for_the_queue_of_an_earlier_load(chip, tmp_path):
    source = tmp_path / "queue.c"
    source.write_text(
        """long entry_point(const long *passes) {
            long count = *passes;
            for (long i = 0; i < count; i++) asm volatile("nop");
            return 0;
        }"""
    )
    run = chip.launch(chip.load(source), np.int64(200).tobytes(), timing=True)
    causes = {line.place: line.causes for line in views.profile(run).lines}
    assert causes["queue.c:3"].keys() <= {"issue", "sibling", "branch", "dependency", "fetch"}
    assert max(causes["queue.c:2"], key=causes["queue.c:2"].get) in ("l3", "mesh")


@pytest.mark.parametrize(
    ("kind", "part", "least"),
    [
        ("instructions", limits.ISSUE, 0.65),
        ("arithmetic", limits.VECTOR, 0.8),
        ("tensor", limits.TENSOR, 0.85),
        ("stride", limits.MISSES, 0.6),
        ("bandwidth", limits.DRAM, 0.6),
    ],
)
def test_the_part_that_bounds_a_kernel_is_near_its_peak(launch, kind, part, least):
    limit = views.profile(launch(kind)).limits.by_name[part]
    assert least < limit.achieved / limit.peak <= 1


def test_the_arithmetic_of_a_matmul_is_counted(device):
    run = problems.matmul(128).solve(device, timing=True).run
    flop = views.profile(run).limits.gflops * 1e9 * run.timing.kernel_seconds
    assert flop == pytest.approx(2 * 128**3, rel=0.01)


@pytest.mark.parametrize(
    ("advice", "before", "after"),
    [("Keep data", (20, 1, 64), (1, 1, 64)), ("Fuse", (1, 20, 64), (1, 1, 20 * 64))],
)
def test_the_advice_for_a_program_helps_within_its_bound(device, advice, before, after):
    kernel, words = device.load(DEMOS / "vecadd.c"), device.alloc(2048, np.uint32)

    def watch(copies, launches, count):
        with device.watch(timing=True) as program:
            for _ in range(copies):
                device.write(words, np.zeros(count, np.uint32))
            for _ in range(launches):
                device.launch(kernel, [words, words, words, count], 1)
        return program

    slow = watch(*before)
    verdict = judge(slow.ledger, slow.kernels, slow.runs.launch_cycles)
    assert verdict["change"].startswith(advice)
    assert 5 < slow.seconds / watch(*after).seconds < float(verdict["gain"].split()[-1][:-2])
