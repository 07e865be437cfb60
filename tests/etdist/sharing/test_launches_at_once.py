"""Launches on disjoint masks, and the host beside them, share one chip."""

import threading
import time
from collections import Counter

import numpy as np
import pytest

import etdist
from etdist import views
from etdist.api.calls import placed
from etdist.examples import problems
from tests.etdist.records.test_file import Parts, fields
from tests.etdist.records.test_file import ending as outcome_of
from tests.etdist.sharing.rig import (
    AWAIT,
    AWAIT_CACHED,
    AWAIT_COUNTING,
    GIVE_CREDIT,
    PLAY,
    SET,
    TAKE_CREDIT,
    TRAP,
    Rig,
    assert_replays,
    ending,
    in_scratchpad,
)

SEEDS = [None, 1]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("job", [AWAIT, AWAIT_COUNTING])
@pytest.mark.parametrize("at", [None, *map(in_scratchpad, range(3))])
def test_a_kernel_sees_the_flag_that_a_later_one_sets(rig, job, at, seed, tmp_path):
    waiter = rig.start(0, job, at=at, seed=seed)
    setter = rig.start(1, SET, at=at, seed=seed)
    runs = waiter.wait(), setter.wait()
    assert runs[0].prints == [(0, "a begins"), (0, f"job {job} ends on 1")]
    assert runs[1].prints == [(64, "b begins"), (64, f"job {SET} ends on 2")]
    for run in runs:
        assert_replays(run, tmp_path)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("pause", [0, 0.1])
def test_two_kernels_play_ping_pong(rig, seed, pause, tmp_path):
    for run in rig.ping_pong(seed, pause):
        assert_replays(run, tmp_path)
    assert rig.value() == 40


@pytest.mark.parametrize("seed", SEEDS)
def test_a_credit_reaches_another_launch(rig, seed):
    giver = rig.start(2, GIVE_CREDIT, 1, seed=seed)
    assert len(rig.launch(1, TAKE_CREDIT, seed=seed).prints) == 2
    assert len(giver.wait().prints) == 2


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("job", [AWAIT, AWAIT_COUNTING])
def test_a_kernel_and_the_host_answer_each_other(rig, job, seed, tmp_path):
    player, waiter = rig.start(0, PLAY, 1, seed=seed), rig.start(1, job, 40, seed=seed)
    with rig.device.stream() as copies:
        for turn in range(1, 40, 2):
            copies.write(rig.flag, np.uint32(turn)).wait()
            while rig.value() == turn:
                pass
    for event in player, waiter:
        assert_replays(event.wait(), tmp_path)


def test_shires_are_reused_beside_a_kernel_that_goes_on(rig, tmp_path):
    resident = rig.start(0, AWAIT, 9, at=in_scratchpad(1))
    for value in range(1, 10):
        assert not resident.done()
        run = rig.launch(1 + value % 3, SET, value, at=in_scratchpad(1))
    assert_replays(run, tmp_path)
    assert_replays(resident.wait(), tmp_path)


def test_seeded_launches_do_not_depend_on_the_hosts_pace():
    def play(seed, pause, threads):
        with etdist.Device("small", threads=threads) as device:
            rig = Rig(device)
            counter = rig.start(2, AWAIT_COUNTING, 40, seed=seed)
            return [*map(ending, rig.ping_pong(seed, pause)), ending(counter.wait())]

    assert play(1, 0, 1) == play(1, 0.2, 2) != play(2, 0, 2)


def test_a_seed_gives_the_same_run_on_a_stream(rig, monkeypatch):
    monkeypatch.setattr("noc.noc.SLICE_STEPS", 3)
    blocking = rig.launch(0, SET, seed=4)
    with etdist.Device("small") as device:
        assert ending(Rig(device).start(0, SET, seed=4).wait()) == ending(blocking)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ("small", problems.exchange(256, 10)),
        ("small", problems.lock(256)),
        ("small", problems.relay(256, 4)),
        ("small", problems.attention(4, 64, 128, 2)),
        ("et-soc1", problems.tree(2048, 3)),
    ],
    ids=range(5),
)
def test_pauses_for_the_host_change_no_answer(config, problem, seed, tmp_path, monkeypatch):
    monkeypatch.setattr("noc.noc.SLICE_STEPS", 20)
    with etdist.Device(config) as device, placed(device, problem.arguments) as (args, outputs):
        (buffer, output), *_ = outputs
        event = device.stream().launch(problem.load(device), args, seed=seed)
        while not event.done():
            device.upload(b"a pause").free()
        problem.check(device.download(buffer, output.dtype).reshape(output.shape))
    assert event.wait().recording.is_shared or seed is None
    assert_replays(event.wait(), tmp_path)


def test_a_copy_does_not_refresh_a_cached_flag(rig):
    waiter = rig.start(0, AWAIT_CACHED)
    rig.let_it_fall_asleep(waiter)
    rig.set(1)
    with pytest.raises(etdist.Deadlock, match="that is stale: L3 holds 1") as caught:
        waiter.wait()
    with pytest.raises(etdist.Deadlock) as again:
        etdist.replay(caught.value.run)
    assert str(again.value) == str(caught.value)


@pytest.mark.parametrize("seed", SEEDS)
def test_only_the_launch_that_the_program_waits_for_has_hung(rig, seed):
    resident, hopeless = rig.start(0, AWAIT, 1, seed=seed), rig.start(1, AWAIT, 2, seed=seed)
    with pytest.raises(etdist.Deadlock, match="hart 64"), rig.device.stream() as stream:
        stream.wait_for(hopeless)
    rig.set(1)
    assert len(resident.wait().prints) == 2


def test_a_program_that_only_polls_hears_of_a_hang(rig, monkeypatch):
    monkeypatch.setattr("etdist.driver.dispatcher.PATIENCE_SECONDS", 0.01)
    polled = rig.start(0, AWAIT)
    while not polled.done():
        pass
    for event in polled, rig.start(0, AWAIT):
        with pytest.raises(etdist.Deadlock):
            event.wait(600)


def test_another_thread_may_come_to_the_rescue(rig, monkeypatch):
    monkeypatch.setattr("etdist.driver.dispatcher.PATIENCE_SECONDS", 600)
    threading.Timer(0.2, rig.launch, (1, SET)).start()
    assert len(rig.launch(0, AWAIT).prints) == 2


@pytest.mark.parametrize(
    ("shire", "options", "why"),
    [
        (0, {}, "both need the shires 0x1"),
        (1, {"stats": True}, "has the chip to itself"),
        (1, {"timing": True}, "take turns"),
    ],
)
def test_a_hang_names_the_launch_that_could_not_start(rig, shire, options, why):
    waiter = rig.start(0, AWAIT)
    rig.launch(shire, SET, **options)
    with pytest.raises(etdist.Deadlock, match=why):
        waiter.wait()


def test_a_launch_that_runs_alone_says_so_when_it_hangs(rig):
    waiter = rig.start(0, AWAIT, stats=True)
    rig.set(1)
    with pytest.raises(etdist.Deadlock, match="has the chip to itself"):
        waiter.wait()


def test_giving_up_does_not_wait_for_a_launch_that_runs_alone(rig):
    endless, stream = rig.start(0, AWAIT_COUNTING, stats=True), rig.device.stream()
    first, second = stream.download(rig.flag), stream.download(rig.flag)
    first.abort()
    with pytest.raises(etdist.Aborted, match="earlier command"):
        second.wait(60)
    assert not endless.done()


def test_a_fifth_launch_waits():
    with etdist.Device() as device:
        rig = Rig(device)
        first, *others = [rig.start(shire, AWAIT) for shire in range(4)]
        rig.launch(4, SET)
        with pytest.raises(etdist.Deadlock, match="only 4 run at once"):
            first.wait()
        assert [len(each.wait().prints) for each in others] == [2] * 3


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (TRAP, {}, "hart 64"),
        (AWAIT_COUNTING, {"max_instructions": 100_000}, "instruction limit"),
        (AWAIT_COUNTING, {"timeout": 0.05}, "time limit"),
        (AWAIT, {}, "hangs"),
    ],
)
def test_a_failure_spares_the_other_launch(rig, job, options, message, tmp_path):
    resident = rig.start(0, AWAIT, max_instructions=100_000)
    with pytest.raises(etdist.KernelError, match=message) as caught:
        rig.launch(1, job, **options)
    caught.value.run.save(tmp_path / "r")
    with pytest.raises(type(caught.value)) as again:
        etdist.replay(tmp_path / "r")
    assert str(again.value) == str(caught.value)
    rig.set(1)
    assert_replays(resident.wait(), tmp_path)


def test_a_wait_inside_progress_keeps_to_its_timeout(rig):
    def progress(_):
        with pytest.raises(TimeoutError):
            resident.wait(0.01)
        rig.set(1)

    resident = rig.start(1, AWAIT_COUNTING)
    assert rig.launch(0, AWAIT_COUNTING, progress=progress).prints


def test_progress_may_use_the_device(rig):
    assert rig.launch(0, AWAIT_COUNTING, progress=lambda _: rig.set(1)).prints
    with pytest.raises(etdist.InputError, match="from inside"):
        rig.launch(0, AWAIT_COUNTING, 2, stats=True, progress=lambda _: rig.set(2))


def test_what_needs_a_launch_alone_refuses_a_shared_run(rig):
    run, _ = rig.ping_pong()
    with pytest.raises(etdist.InputError, match="shared the chip"):
        rig.launch(0, PLAY, replay=run.schedule)


def test_views_show_one_launch_of_a_shared_run(rig):
    resident = rig.start(0, AWAIT, 2)
    for value in 1, 2:
        run = rig.launch(1, SET, value)
    for each in run, resident.wait():
        assert sum(line.instructions for line in views.profile(each).lines) == each.instructions


def test_any_value_in_a_shared_record_ends_in_a_run_or_an_error(rig, tmp_path):
    waiter = rig.start(0, AWAIT, seed=1)
    rig.launch(1, SET, seed=1)
    waiter.wait().save(tmp_path / "r")
    parts = Parts(tmp_path / "r")
    endings = Counter(
        outcome_of(parts.changed(keys, value))
        for keys in fields({key: parts.header[key] for key in ("legs", "number")})
        for value in [None, 0, 1, 2, 2**63 - 1, b"", []]
    )
    assert endings["InputError"] > 3 * endings["Run"] > 0


def test_a_timeout_stands_still_while_the_chip_waits_for_the_program(rig):
    waiter = rig.start(0, AWAIT_COUNTING, seed=1, timeout=1)
    time.sleep(1.2)
    rig.set(1)
    assert waiter.wait().prints
