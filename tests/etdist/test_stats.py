import numpy as np
import pytest
from click.testing import CliRunner

from etdist.cli import main
from etdist.report.stats import Stats
from noc.messages import SERVICE, Status
from noc.noc import Schedule
from noc.router import LogEvent


def stats_of(*waves, noc=0, seed=None, is_held=False):
    """A wave is steps that run side by side: (node, nanoseconds, whom it writes to, status)."""
    log = [
        (event | node << 8, 1)
        for wave in waves
        for event in (LogEvent.START, LogEvent.POST)
        for node, *_ in wave
    ]
    steps = [
        (node, time, 1, 24, 1 << to, status, is_held)
        for wave in waves
        for node, time, to, status in wave
    ]
    return Stats(Schedule(seed, log=np.array(log).tobytes()), np.array(steps).tobytes(), noc)


def busy(times):
    return [(shire, time, SERVICE, Status.BUSY) for shire, time in enumerate(times)]


def test_independent_shires_scale_up_to_their_number():
    stats = stats_of(busy([100] * 32))
    assert [stats.projected_speed_up(cores) for cores in (8, 32, 128)] == [8, 32, 32]


def test_shires_that_wait_for_each_other_do_not_scale():
    stats = stats_of(*([(n, 100, n + 1, Status.IDLE)] for n in range(8)))
    assert stats.projected_speed_up(8) == 1
    assert "chain" in stats.bottleneck


@pytest.mark.parametrize(("seed", "speed_up"), [(None, 2), (1, 200 / 180)])
def test_only_seeded_rounds_wait_for_their_slowest_step(seed, speed_up):
    assert stats_of(busy([90, 10]), busy([10, 90]), seed=seed).projected_speed_up(8) == speed_up


def test_a_held_outbox_waits_for_the_other_shires():
    waves = busy([90, 10]), busy([10, 90])
    assert stats_of(*waves, is_held=True).projected_speed_up(8) == 200 / 180


def test_a_serial_part_is_named():
    routed = stats_of(busy([100] * 32), noc=800)
    assert (routed.bottleneck, routed.projected_speed_up(32)) == ("the NoC", 4)
    served = stats_of(busy([100] * 32), [(SERVICE, 400, 0, Status.IDLE)])
    assert (served.bottleneck, served.projected_speed_up(32)) == ("the memory service", 3600 / 500)


def test_the_command_labels_its_projection():
    result = CliRunner().invoke(main, ["demo", "reduce", "--config", "tiny", "--stats"])
    assert result.exit_code == 0
    assert "projected, not measured" in result.stdout
