"""Records that earlier simulators made of old_kernel.c. Buffer 0 has a count and a flag."""

import warnings
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist import views
from etdist.cli import main
from etdist.debug.player import Player
from etdist.driver.replay import recording_of
from etdist.record import file
from noc.router import LogEvent
from tests.etdist.records.test_file import Parts, fields
from tests.etdist.records.test_file import ending as outcome_of

OLD = Path(__file__).parent
ENDS = {"1-plain": (128, 0), "2-seeded": (128, 0), "2-timed": (128, 0), "2-shared": (128, 7)}
ENDS["2-copy"] = 64, 7
FAILURES = {
    "1-failed": "load access fault",
    "2-failed": "load access fault",
    "2-hung": "hangs",
    "1-timeout": "time limit",
}
NEW_ORDER = "the order is new"


@pytest.fixture
def parts_of(tmp_path):
    def copy(name):
        (tmp_path / "r.etrun").write_bytes((OLD / f"format-{name}.etrun").read_bytes())
        return Parts(tmp_path / "r.etrun")

    return copy


@pytest.fixture
def unfit(parts_of):
    """The record with other digests, as if the simulator had changed, whether or not it has."""

    def change(name):
        parts = parts_of(name)
        table = parts.header["legs"][-1] if "legs" in parts.header else parts.header["schedule"]
        log = np.frombuffer(table["log"], "<i8").reshape(-1, 2).copy()
        log[log[:, 0] & 255 == LogEvent.POST, 1] ^= 1 << 40
        is_start = log[:, 0] & 255 == LogEvent.START
        log[is_start, 1] = np.minimum(log[is_start, 1] % (1 << 32), 100_000)
        table["log"] = log.tobytes()
        return parts.write()

    return change


def words_of(run):
    assert run.download(1).tobytes() == b"an old record"
    return tuple(run.download(0, np.uint32)[[0, 16]])


@pytest.mark.parametrize("name", ENDS)
def test_an_old_record_gives_its_result(name):
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{NEW_ORDER}")
        assert words_of(etdist.replay(OLD / f"format-{name}.etrun")) == ENDS[name]


@pytest.mark.parametrize("name", ENDS)
def test_a_schedule_that_no_longer_fits_runs_afresh(unfit, name, tmp_path):
    with pytest.warns(UserWarning, match=NEW_ORDER):
        run = etdist.replay(path := unfit(name), check=True)
    assert (words_of(run), run.races) == (ENDS[name], [])
    assert run.schedule.seed == file.load(path).recording.job.schedule.seed
    assert bool(run.timing) == (name == "2-timed")
    run.save(tmp_path / "new")
    assert etdist.replay(tmp_path / "new").schedule == run.schedule


@pytest.mark.parametrize("name", FAILURES)
def test_an_old_failure_fails_afresh_too(unfit, name):
    with (
        pytest.warns(UserWarning, match=NEW_ORDER),
        pytest.raises(etdist.KernelError, match=FAILURES[name]),
    ):
        etdist.replay(unfit(name))


@pytest.mark.parametrize("name", ["2-timed", "2-shared"])
def test_the_views_and_the_debugger_take_the_new_order(unfit, name):
    with pytest.warns(UserWarning, match=NEW_ORDER):
        profile, recording = views.profile(unfit(name)), recording_of(unfit(name))
    assert any(line.place.startswith("k.c:") for line in profile.lines)
    player = Player(recording)
    assert words_of(player.play_out()[0]) == ENDS[name]
    player.close()


def test_the_command_warns_once(unfit):
    result = CliRunner().invoke(main, ["replay", str(unfit("2-copy")), "--profile"])
    assert (result.exit_code, result.stderr.count(NEW_ORDER)) == (0, 1)


def test_a_timing_constant_that_is_gone_does_not_keep_a_record_shut(parts_of):
    path = parts_of("2-timed").changed(["config", "timing", "of_an_earlier_model"], 5)
    assert file.load(path).recording.job.schedule.is_timed


@pytest.mark.filterwarnings(f"ignore:.*{NEW_ORDER}", "ignore::etdist.KernelWarning")
def test_any_value_in_an_old_record_ends_in_a_run_or_an_error(parts_of):
    parts = parts_of("2-shared")
    endings = {
        outcome_of(parts.changed(keys, value))
        for keys in fields({key: parts.header[key] for key in ("legs", "buffers")})
        for value in [None, 1, b"", []]
    }
    assert {"InputError", "Run"} <= endings
