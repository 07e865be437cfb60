"""The `ray` engine on a Ray of its own, against the `local` engine."""

import functools
import math
import os
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

import etdist
from etdist.api.calls import call
from etdist.engines.ray_session import import_ray
from etdist.examples import problems
from etdist.examples.problem import KERNELS
from etdist.jobs.schedules import columns
from noc.dice import NEVER
from noc.messages import NODES, SERVICE
from noc.noc import Schedule
from noc.router import LogEvent
from tests.etdist.engines.faults import freeze, freeze_in_a_step, once_begun, pid_of

BARRIERS, FAULT, HANG, SPIN, COUNT = range(5)

PROBLEMS = {
    "barriers": problems.exchange(256, rounds=3),
    "race": problems.race(256, padded=False),
    "tensors": problems.tensor_matmul(128),
}


@pytest.fixture(scope="module")
def on_ray():
    with etdist.Device("small", engine="ray") as device:
        yield device


@pytest.fixture(scope="module")
def on_threads():
    with etdist.Device("small") as device:
        yield device
    load.cache_clear()


@functools.cache
def load(device, path, *flags):
    return device.load(path, flags)


def outcome(device, problem, **options):
    kernel = load(device, KERNELS / problem.source, *problem.flags)
    run, outputs = call(device, kernel, problem.arguments, **options)
    return run.schedule.log, run.instructions, run.prints, [each.tobytes() for each in outputs]


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_seed_gives_the_same_run_on_both_engines(on_ray, on_threads, name):
    assert outcome(on_ray, PROBLEMS[name], seed=5) == outcome(on_threads, PROBLEMS[name], seed=5)


@pytest.mark.parametrize("name", PROBLEMS)
def test_a_free_run_replays_on_the_other_engine(on_ray, on_threads, name):
    for first, second in (on_ray, on_threads), (on_threads, on_ray):
        original = outcome(first, PROBLEMS[name])
        assert outcome(second, PROBLEMS[name], replay=Schedule(log=original[0])) == original


def test_prints_agree_in_a_mask_with_holes(on_ray, on_threads):
    first, second = (
        device.launch(device.load(KERNELS / "hello.c"), shires=0b1010, seed=1)
        for device in (on_ray, on_threads)
    )
    assert len(first.prints) == 128
    assert first.prints == second.prints


def launch(device, what, count=0, **options):
    return device.launch(
        load(device, Path(__file__).with_name("kernels.c")),
        struct.pack("<2Q", what, count),
        **options,
    )


@pytest.mark.parametrize("what", [FAULT, HANG, SPIN])
def test_failures_read_the_same_on_both_engines(on_ray, on_threads, what):
    messages = []
    for device in on_ray, on_threads:
        with pytest.raises(etdist.KernelError) as caught:
            launch(device, what, (what == SPIN) << 60, seed=2, max_instructions=1 << 20)
        messages.append((caught.type, str(caught.value)))
    assert messages[0] == messages[1]


def test_races_read_the_same_on_both_engines(on_ray, on_threads):
    problem = PROBLEMS["race"]
    first, second = (
        call(device, problem.load(device), problem.arguments, seed=3, check=True).run.races
        for device in (on_ray, on_threads)
    )
    assert first
    assert list(map(str, first)) == list(map(str, second))


def test_both_engines_count_the_same_traffic(on_ray, on_threads):
    first, second = (
        launch(device, BARRIERS, 3, seed=1, stats=True).stats.steps
        for device in (on_ray, on_threads)
    )
    traffic = ["node", "messages", "nbytes"]
    assert first[traffic].tolist() == second[traffic].tolist()
    assert min(first["nanoseconds"].min(), second["nanoseconds"].min()) > 0


def test_a_chip_barrier_takes_two_round_trips(chip):
    lockstep = Schedule(seed=0, windows=dict.fromkeys(range(NODES), NEVER))

    def rounds(barriers):
        events, nodes, _ = columns(launch(chip, BARRIERS, barriers, replay=lockstep).schedule.log)
        events = events[nodes != SERVICE]  # it is on the NoC's machine, so it costs no round trip
        return np.count_nonzero((events[:-1] == LogEvent.START) & (events[1:] == LogEvent.POST))

    assert rounds(40) - rounds(20) <= 2 * 20


def test_an_interrupted_launch_leaves_the_device_usable(on_ray, on_threads):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        launch(on_ray, SPIN, 1 << 60, progress=interrupt)
    with pytest.raises(etdist.KernelError, match="time limit"):
        launch(on_ray, SPIN, 1 << 60, timeout=0.01)
    assert launch(on_ray, SPIN, 5).instructions == launch(on_threads, SPIN, 5).instructions


def test_a_frozen_shire_is_replaced(on_ray, on_threads, monkeypatch, caplog):
    monkeypatch.setattr("etdist.engines.cluster.actor_pool.SILENT_SECONDS", 8)
    with once_begun(on_ray, lambda: freeze(pid_of(on_ray, "shire 0"))):
        run = launch(on_ray, BARRIERS, 100, seed=4)
    assert "shire 0 does not answer" in caplog.text
    assert run.schedule.log == launch(on_threads, BARRIERS, 100, seed=4).schedule.log


def test_a_shire_that_is_killed_with_its_mailbox_in_hand_is_replaced(on_ray, on_threads, caplog):
    launch(on_ray, SPIN)
    pid = pid_of(on_ray, "shire 1")

    def kill():
        freeze_in_a_step(on_ray, pid, 1)
        os.kill(pid, signal.SIGKILL)

    with once_begun(on_ray, kill):
        run = launch(on_ray, SPIN, 1 << 20, seed=4)
    assert "shire 1 died" in caplog.text
    assert run.schedule.log == launch(on_threads, SPIN, 1 << 20, seed=4).schedule.log


def test_a_loss_in_a_long_program_repeats_only_the_launch_in_flight(on_ray, monkeypatch, caplog):
    engine, begun = on_ray._engine, []

    def begin(*arguments):
        begun.append(None)
        type(engine).begin(engine, *arguments)
        if len(begun) == 500:
            os.kill(pid_of(on_ray, "the NoC"), signal.SIGKILL)

    counter = on_ray.upload(np.zeros(1, np.uint64))
    monkeypatch.setattr(engine, "begin", begin)
    for _ in range(1000):
        launch(on_ray, COUNT, counter.address, shires=0b11)
    assert "the NoC died" in caplog.text
    assert len(begun) == 1001
    assert on_ray.download(counter, np.uint64).tolist() == [1000 * 128]
    counter.free()


def test_losing_the_memory_service_costs_one_launch_and_no_memory(on_ray, on_threads):
    def kill():
        os.kill(pid_of(on_ray, "the memory service"), signal.SIGKILL)

    problem = PROBLEMS["tensors"]
    kept = on_ray.upload(b"still here")
    with once_begun(on_ray, kill), pytest.raises(etdist.ClusterError, match="memory service died"):
        launch(on_ray, BARRIERS, 1 << 60)
    assert bytes(on_ray.download(kept)) == b"still here"
    kept.free()
    assert outcome(on_ray, problem, seed=6) == outcome(on_threads, problem, seed=6)


def test_a_warm_launch_makes_no_ray_call(on_ray, monkeypatch):
    for _ in range(2):
        expected = launch(on_ray, BARRIERS, 3, seed=1).instructions
    monkeypatch.setattr("etdist.engines.cluster.actor_pool.BEAT_SECONDS", math.inf)
    monkeypatch.setattr(import_ray().actor.ActorMethod, "_remote", None)
    monkeypatch.setattr(import_ray(), "put", None)
    assert launch(on_ray, BARRIERS, 3, seed=1).instructions == expected


@pytest.mark.parametrize("name", PROBLEMS)
def test_the_check_finds_the_same_on_both_engines(on_ray, on_threads, name):
    first, second = (
        call(device, PROBLEMS[name].load(device), PROBLEMS[name].arguments, seed=5, check=True).run
        for device in (on_ray, on_threads)
    )
    assert [race.kind for race in first.races] == ["false sharing"] * (name == "race")
    assert first.races == second.races
