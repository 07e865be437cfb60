import json
import os

import pytest
from click.testing import CliRunner

from etdist.bench.measure import Measurement, mean_speedup
from etdist.bench.workloads import COMPUTE, WORKLOADS
from etdist.cli import main


def bench(*words, **environment):
    return CliRunner().invoke(main, ["bench", *words], env=environment, catch_exceptions=False)


def test_every_workload_is_right_on_the_full_chip():
    result = bench("--scale", "0.002", "--repeat", "2", "--json", SYS_EMU=None)
    assert result.exit_code == 0, result.output
    report = json.loads(result.stdout)
    assert [each["name"] for each in report["workloads"]] == [*WORKLOADS, "decoder"]
    assert {len(each["warm_seconds"]) for each in report["workloads"]} == {2}
    assert report["mean_speedup"] is report["overall_speedup"] is None


@pytest.mark.skipif(not os.environ.get("SYS_EMU"), reason="SYS_EMU is not set")
def test_the_table_compares_with_sys_emu():
    _, *rows, mean = bench(*COMPUTE, "--scale", "0.002", "--repeat", "1").stdout.splitlines()
    assert [row.split()[0] for row in rows if row.endswith("x")] == list(COMPUTE)
    assert mean.startswith("geometric mean")


def test_the_mean_takes_the_median_of_each_named_workload_and_nothing_else():
    baselines = dict(zip([*COMPUTE, "barrier"], [2, 4, 8, 16, 32, 1000], strict=True))
    measured = [
        Measurement(name, "", 1, 9, [1, 7, 2], slow, {}) for name, slow in baselines.items()
    ]
    assert mean_speedup(measured, COMPUTE) == pytest.approx(4)
    assert mean_speedup(measured, baselines) == pytest.approx((4**5 * 500) ** (1 / 6))
    assert mean_speedup(measured[1:], COMPUTE) is None


@pytest.mark.parametrize("scale", ["0", "nan", "1e9"])
def test_a_bad_scale_is_refused(scale):
    result = bench("--scale", scale)
    assert result.exit_code == 2
    assert "--scale" in result.stderr


def test_the_cost_of_timing_is_a_ratio_of_times_in_the_same_run():
    words = "tree", "--timing", "--scale", "0.01", "--repeat", "1", "--json"
    report = json.loads(bench(*words, SYS_EMU=None).stdout)
    (tree,) = report["workloads"]
    ratio = tree["seconds_with"]["timing"] / tree["seconds"]
    assert report["mean_costs"] == {"timing": pytest.approx(ratio)}
