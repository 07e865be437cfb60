import itertools
import json
import re

import pytest
from click.testing import CliRunner

import etdist
from etdist import views
from etdist.cli import main
from etdist.examples import problems


def timeline(run, path, **masks):
    """By the name of each track, its events."""
    assert views.save_timeline(run, path, **masks)
    events = json.loads(path.read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    return {
        name: [each for each in events if each.get("tid") == tid and each["ph"] != "M"]
        for tid, name in names.items()
    }


def named(events, name):
    return [each for each in events if each["name"] == name]


@pytest.mark.parametrize("options", [{}, {"seed": 1}, {"timing": True}])
@pytest.mark.parametrize(
    "problem",
    [problems.exchange(256, 3), problems.lock(64), problems.q8_matmul(16, 64, 16)],
    ids=lambda problem: problem.source,
)
def test_probes_do_not_change_a_run(device, problem, options):
    """A replay that differed in any message would raise Divergence."""
    run = problem.solve(device, **options).run
    assert sum(line.instructions for line in views.profile(run).lines) == run.instructions


def test_profile_counts_each_level_of_miss(launch, line_of):
    lines = {line.place: line for line in views.profile(launch("stream")).lines}
    assert lines[line_of("stream")][2:5] == (200, 100, None)


def test_timed_profile_charges_a_wait_to_its_line(launch):
    run = launch("stream", timing=True)
    profile = views.profile(run)
    assert sum(line.cycles for line in profile.lines) >= 0.9 * run.timing.kernel_cycles
    assert "cycles" in str(profile)


def test_log_shows_results_of_the_chosen_hart(launch, line_of):
    lines = []
    views.log(launch("count"), [1], lines.append)
    assert all(line.startswith("hart 1 ") for line in lines)
    loads = [line for line in lines if line_of("add") in line and "lw" in line]
    assert [re.search(r"= (\w+), at 0x", line)[1] for line in loads] == ["0x0", "0xa", "0x1e"]
    assert any(line.endswith("m3 = 0x5a") for line in lines)
    assert any(line.endswith(f"f3 = [{' '.join(['00000007'] * 8)}]") for line in lines)
    assert lines[-1].endswith("ecall")


def test_log_ends_at_a_fault_and_passes_on_the_writers_error(launch, line_of):
    run, lines = launch("fault"), []
    views.log(run, [2], lines.append)
    assert line_of("fault") in lines[-1]
    with pytest.raises(ZeroDivisionError):
        views.log(run, [2], lambda line: 1 / 0)
    with pytest.raises(etdist.InputError, match="hart 64 is not in"):
        views.log(run, [64])


@pytest.mark.parametrize("timing", [False, True])
def test_timeline_shows_waits_prints_and_trace_events(launch, timing, tmp_path):
    tracks = timeline(launch("signal", timing=timing), tmp_path / "t.json", harts=0b11)
    assert list(tracks) == ["hart 0", "hart 1"]
    [wait] = named(tracks["hart 0"], "waiting for a credit")
    [woken], [value] = named(tracks["hart 0"], "woken"), named(tracks["hart 1"], "value 5")
    begin, end = named(tracks["hart 1"], "hart 1: region 4")
    assert begin["ts"] < end["ts"] < value["ts"] < wait["ts"] + wait["dur"] < woken["ts"]
    assert (begin["args"]["name"], begin["args"]["function"]) == ("work", "signal")
    assert value["args"] == {"value": "77"}


@pytest.mark.parametrize("timing", [False, True])
def test_timeline_shows_tensor_operations_without_overlap(device, timing, tmp_path):
    run = problems.tensor_matmul(64).solve(device, shires=3, timing=timing).run
    tracks = timeline(run, tmp_path / "t.json", shires=1)
    assert len(tracks) == 64
    names = {each["name"] for each in tracks["hart 0"]}
    assert names >= {"running", "tensor_load", "tensor_fma", "tensor_store"}
    for first, second in itertools.pairwise(tracks["hart 0"]):
        assert round(first["ts"] + first["dur"], 3) <= second["ts"]


def test_a_failed_run_and_its_record_are_shown_alike(kernels, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shown = ["--profile", "--log", "2", "--trace-harts", "0x4", "--trace"]
    launch = ["run", str(kernels), "-DKERNEL=hang", "zeros:64", "--config=tiny", "--shires=1"]
    first = CliRunner().invoke(main, [*launch, *shown, "a.json"])
    second = CliRunner().invoke(main, ["replay", "kernels.etrun", *shown, "b.json"])
    assert first.exit_code == second.exit_code == 1
    assert first.stdout == second.stdout and "L1 misses" in first.stdout
    assert (tmp_path / "a.json").read_text() == (tmp_path / "b.json").read_text()
    assert "waiting for a credit" in (tmp_path / "a.json").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "k.c", "--log", "3-1"], "give hart numbers"),
        (["run", "k.c", "--trace-harts", "1"], "need --trace"),
        (["run", "k.c", "--trace", "t", "--trace-harts", "0"], "give a mask"),
        (["replay", "k.etrun", "--trace", "k.etrun"], "is an input"),
        (["debug", "k.etrun", "--seed", "1"], "only --port"),
        (["debug", "missing.c"], "cannot read"),
    ],
)
def test_bad_options(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.etrun").touch()
    result = CliRunner().invoke(main, words)
    assert result.exit_code == 2 and cause in result.stderr
