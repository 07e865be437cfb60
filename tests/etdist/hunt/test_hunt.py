import shlex
import struct
import threading
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist.cli import main
from etdist.examples.problem import KERNELS

BUGS = Path(__file__).with_name("bugs.c")
PATTERNS = ["bands", "neighbours", "two_partners", "early_multiply"]


@pytest.fixture
def stage():
    devices = []

    def set_up(name, *flags, **options):
        devices.append(device := etdist.Device("small", **options))
        kernel = device.load(BUGS, [f"-DKERNEL={name}", f"-I{KERNELS}", *flags])
        out, given = device.alloc(256 * 64), device.upload(np.ones(1 << 15, np.float32))
        args = struct.pack("<2Q", out.address, given.address)
        return SimpleNamespace(
            device=device,
            out=out,
            hunt=lambda **options: device.hunt(kernel, args, **options),
            launch=lambda **options: device.launch(kernel, args, **options),
        )

    yield set_up
    for device in devices:
        device.close()


def summary(hunt):
    return str(hunt), [outcome.seeds for outcome in hunt.outcomes], hunt.failure.run.schedule


@pytest.mark.parametrize("name", PATTERNS)
def test_twenty_seeds_find_a_bug_and_it_shrinks_to_one_shire(stage, name):
    failure = stage(name).hunt().failure
    assert (failure.shires, failure.is_minimal) == (0b1, True)
    assert 0 < failure.forced < failure.forced_at_first / 5
    if name == "two_partners":
        with pytest.raises(etdist.Deadlock):
            etdist.replay(failure.run)
    else:
        assert (etdist.replay(failure.run).download(0) != failure.usual.download(0)).any()


@pytest.mark.parametrize("name", PATTERNS)
def test_a_cured_kernel_has_one_outcome(stage, name):
    hunt = stage(name, "-DFIXED=1").hunt(seeds=100)
    assert hunt.failure is None
    assert [outcome.seeds for outcome in hunt.outcomes] == [[None, *range(100)]]


def test_each_seed_ends_as_its_launch_does_and_buffers_stay(stage):
    bug = stage("two_partners")
    passing, hanging = bug.hunt(seeds=range(3, 23), shrink_seconds=0).outcomes
    assert not bug.device.download(bug.out).any()
    assert sorted(passing.seeds[1:] + hanging.seeds) == list(range(3, 23))
    for seed in passing.seeds[1:]:
        bug.launch(seed=seed)
    for seed in hanging.seeds:
        with pytest.raises(etdist.Deadlock):
            bug.launch(seed=seed)


def test_a_predicate_decides_what_is_wrong(stage):
    bug = stage("bands")

    def has_edges(run):
        return (run.download(bug.out, np.uint32)[:16] == np.arange(1, 9).repeat(2)).all()

    hunt = bug.hunt(is_right=has_edges)
    assert "the answer is wrong" in str(hunt)
    assert has_edges(hunt.failure.usual)
    assert not has_edges(hunt.failure.run)
    lenient = bug.hunt(is_right=lambda _: True)
    assert lenient.failure is None
    assert len(lenient.outcomes) > 1


def test_only_the_named_outputs_are_compared(stage):
    assert stage("neighbours").hunt(outputs=[]).failure is None


def test_a_kernel_that_needs_its_shires_keeps_them(stage):
    failure = stage("needs_four").hunt().failure
    assert (failure.shires, failure.is_minimal) == (0xF, True)
    assert failure.forced < failure.forced_at_first


def test_a_race_between_two_shires_keeps_both(stage):
    """Without the writer's shire, the reader returns the same error under every seed."""
    assert stage("overtaking").hunt().failure.shires == 0b1010


def test_shrinking_keeps_to_its_time(stage):
    failure = stage("neighbours").hunt(shrink_seconds=0).failure
    assert (failure.shires, failure.forced) == (0xF, failure.forced_at_first)
    assert not failure.is_minimal


def test_the_result_does_not_depend_on_the_cores(stage):
    hunts = [
        stage("bands", **options).hunt()
        for options in ({"threads": 1}, {"threads": 3}, {"engine": "ray"})
    ]
    assert summary(hunts[0]) == summary(hunts[1]) == summary(hunts[2])


def test_an_interrupted_hunt_leaves_nothing_running(stage):
    def interrupt(_):
        raise KeyboardInterrupt

    bug, threads = stage("neighbours"), set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        bug.hunt(seeds=10_000, progress=interrupt)
    assert set(threading.enumerate()) <= threads


def test_a_limit_ends_every_run(stage):
    hunt = stage("needs_four").hunt(shires=0b11, seeds=3, max_instructions=1_000_000)
    assert "instruction limit" in hunt.outcomes[0].error
    assert hunt.failure.shires == 0b11


@pytest.mark.parametrize(
    "options",
    [
        {"seeds": 0},
        {"seeds": []},
        {"seeds": [-1]},
        {"seeds": range(1 << 70)},
        {"is_right": True},
        {"outputs": 5},
        {"outputs": [9]},
        {"shrink_seconds": -1},
    ],
)
def test_a_bad_option_is_refused(stage, options):
    with pytest.raises(etdist.InputError):
        stage("neighbours").hunt(**options)


def test_the_command_leaves_a_record_of_what_it_found(tmp_path, monkeypatch):
    def etdist_command(*words):
        return CliRunner().invoke(main, words, catch_exceptions=False)

    monkeypatch.chdir(tmp_path)
    words = ["hunt", str(BUGS), "-DKERNEL=two_partners", f"-I{KERNELS}", "--config", "small"]
    words += ["out:out.npy:u32:64", "zeros:64"]
    cured = etdist_command(*words, "-DFIXED=1", "--seeds", "5")
    assert cured.exit_code == 0
    assert "5 seeds: 1 outcome\n" in cured.stdout

    found = etdist_command(*words)
    assert found.exit_code == 1
    assert "smallest failure: shires 0x1," in found.stdout
    assert [path.name for path in Path().iterdir()] == ["bugs.etrun"]
    again = etdist_command(*shlex.split(found.stdout.splitlines()[-1])[2:])
    assert again.exit_code == 1
    assert "hangs" in again.stderr


def test_outcomes_that_read_alike_share_a_row(stage):
    hunt = stage("neighbours").hunt(shrink_seconds=0)
    assert f"differs in 'out' (buffer 0), in {len(hunt.outcomes) - 1} ways" in str(hunt)
