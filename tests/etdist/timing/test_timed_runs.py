import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist import cli
from etdist.api.calls import call
from etdist.bench.silicon import rig
from etdist.examples import problems
from etdist.examples.problem import KERNELS

PROBLEMS = {
    "stream": lambda: problems.vecadd(40_000),
    "tensor": lambda: problems.tensor_matmul(64),
    "barriers": lambda: problems.exchange(256, rounds=3),
}


def timed(problem, config="small", **device_options):
    with etdist.Device(config, **device_options) as device:
        return problem.solve(device, timing=True).run


@pytest.mark.parametrize("name", PROBLEMS)
def test_time_does_not_depend_on_the_tier_or_the_threads(name):
    problem = PROBLEMS[name]()
    cold = timed(problem, optimise="never", threads=1)
    hot = timed(problem, optimise="always", threads=3)
    assert (cold.timing, cold.schedule) == (hot.timing, hot.schedule)
    assert sum(cold.breakdown.values()) == cold.cycles
    assert min(cold.breakdown.values()) >= 0
    assert cold.seconds == cold.cycles / 600e6


def test_both_tiers_hold_up_a_load_that_looks_like_a_waiting_store(tmp_path):
    source = tmp_path / "aliases.c"
    source.write_text(
        """#include <etsoc/isa/hart.h>
        long entry_point(volatile int **args) {
            long zero = 0;
            for (long n = 1; n < 200 && !get_hart_id(); n++) {
                volatile int *near = *args + n % 8 * 32 + zero;
                near[n * 8192] = 0;
                _Pragma("nounroll") for (long at = 12; at >= 0; at -= 4)
                    zero = near[at + zero];
            }
            return 0;
        }"""
    )

    def timing(optimise):
        with etdist.Device("small", optimise=optimise) as device:
            memory = device.alloc(8 << 20)
            return device.launch(device.load(source), [memory], shires=1, timing=True).timing

    assert timing("never") == timing("always")


@pytest.fixture
def fresh(chip_with):
    """A shared Device's L3 may hold other tests' dirty lines, which a launch writes back."""
    with chip_with() as device:
        yield device


def test_a_launch_leaves_no_trace_in_the_next(fresh):
    stream, tensor = PROBLEMS["stream"](), PROBLEMS["tensor"]()
    # Loaded once: each load would move the buffers, and time depends on their addresses.
    kernels = {each.source: each.load(fresh) for each in (stream, tensor)}

    def solve(problem, **options):
        run, (output,) = call(fresh, kernels[problem.source], problem.arguments, **options)
        problem.check(output)
        return run

    first = solve(stream, timing=True)
    solve(tensor, timing=True)
    assert solve(stream).timing is None
    assert solve(stream, timing=True).timing == first.timing


def test_a_record_replays_with_its_time_and_can_be_checked(tmp_path):
    run = timed(PROBLEMS["barriers"]())
    run.save(tmp_path / "run.etrun")
    assert etdist.replay(tmp_path / "run.etrun").timing == run.timing
    assert etdist.replay(run, check=True).timing == run.timing


def test_ray_gives_the_same_time():
    problem = problems.exchange(128, rounds=2)
    local, on_ray = timed(problem, "tiny"), timed(problem, "tiny", engine="ray")
    assert (on_ray.timing, on_ray.schedule) == (local.timing, local.schedule)


def test_an_untimed_run_says_why_it_has_no_cycles(device):
    kernel = device.load(KERNELS / "hello.c")
    run = device.launch(kernel, shires=1)
    with pytest.raises(etdist.InputError, match="timing=True"):
        _ = run.cycles
    with pytest.raises(etdist.InputError, match="timed run's schedule"):
        device.launch(kernel, shires=1, replay=run.schedule, timing=True)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("fcc_consume(0);", etdist.Deadlock),
        ("static uint32_t flag; while (!atomic_load_global_32(&flag)) {}", etdist.Deadlock),
        ("*(volatile int *)8 = 1;", etdist.KernelFault),
    ],
)
def test_failures_are_found_in_timed_runs_too(device, tmp_path, body, error):
    source = tmp_path / "fails.c"
    source.write_text(
        "#include <etsoc/isa/atomic.h>\n#include <etsoc/isa/fcc.h>\n"
        f"long entry_point(void) {{ {body} return 0; }}"
    )
    with pytest.raises(error) as caught:
        device.launch(device.load(source), shires=3, timing=True, timeout=20)
    assert caught.value.run.timing.kernel_cycles > 0


def test_links_carry_what_is_read_and_written():
    words = 40_000
    timing = timed(problems.vecadd(words), "tiny").timing
    shires = {timing.stops["0"], timing.stops["1"]}
    assert all(abs(a[0] - b[0]) + abs(a[1] - b[1]) == 1 for a, b in timing.links)
    # Both inputs and the output are read, and 1 line in 32 has its home in the reader's shire.
    arriving = sum(nbytes for (_, end), nbytes in timing.links.items() if end in shires)
    assert 3 * 4 * words * 0.9 < arriving < 3 * 4 * words * 1.5


def test_the_command_prints_the_time():
    words = ["run", str(KERNELS / "hello.c"), "--config", "tiny", "--timing"]
    assert "us on the chip: launch" in CliRunner().invoke(cli.main, words).stdout
    report = json.loads(CliRunner().invoke(cli.main, [*words, "--json"]).stdout)
    assert sum(report["breakdown"].values()) == report["cycles"]


def test_a_host_that_awaits_a_short_launch_mostly_waits_for_its_own_poll(device):
    timing = device.launch(device.load(KERNELS / "hello.c"), shires=1, timing=True).timing
    moments = np.linspace(0, 560e-6, 10_001)
    seen = np.where(moments > timing.seconds, moments, timing.seconds + 25e-6)
    assert timing.awaited_seconds == pytest.approx(seen.mean(), rel=0.001)


def test_harts_that_meet_at_a_flag_act_in_order_of_time(device):
    kernel = device.load(Path(__file__).with_name("in_order.c"), [f"-I{rig.KERNELS}"])
    for passes in range(4000, 4300, 20):
        run = device.launch(kernel, args=np.uint64(passes).tobytes(), shires=1, timing=True)
        assert run.timing.kernel_cycles > 12 * (passes + 150)
