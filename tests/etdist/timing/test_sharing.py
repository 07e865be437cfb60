"""Timed launches share the chip with each other, and with the host's copies."""

import threading
import time
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import etdist
from etdist.api.calls import placed
from etdist.driver.clock import ProgramClock
from etdist.examples import problems
from tests.etdist.sharing.rig import (
    AWAIT,
    AWAIT_COUNTING,
    GIVE_CREDIT,
    PLAY,
    SET,
    TAKE_CREDIT,
    TRAP,
    Rig,
    ending,
    in_scratchpad,
)
from tests.etdist.timing.test_l3 import MB, Sweeper


@pytest.fixture
def rig():
    with etdist.Device("small") as device, device.watch(timing=True):
        yield Rig(device)


def outcome(run):
    return ending(run), run.timing


def assert_replays(run, **options):
    assert outcome(etdist.replay(run, **options)) == outcome(run)


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("job", [AWAIT, AWAIT_COUNTING])
@pytest.mark.parametrize("at", [None, in_scratchpad(0), in_scratchpad(2)])
def test_a_kernel_waits_as_long_as_the_launches_before_its_flag_take(rig, job, at, seed):
    waiter = rig.start(0, job, 3, at=at, seed=seed)
    setters = [rig.launch(1, SET, value, at=at, seed=seed) for value in (1, 2, 3)]
    assert waiter.wait().cycles >= 0.9 * sum(each.cycles for each in setters)
    if job == AWAIT:
        assert waiter.wait().cycles == approx(sum(each.cycles for each in setters), rel=0.05)
    assert setters[2].cycles == approx(setters[1].cycles, rel=0.02)
    for run in waiter.wait(), setters[2]:
        assert_replays(run)


def test_a_kernel_sees_a_flag_in_the_scratchpad_of_a_later_one(rig):
    waiter = rig.start(0, AWAIT, 2, at=in_scratchpad(1))
    for value in 1, 2:
        assert not waiter.done()
        rig.launch(1, SET, value, at=in_scratchpad(1))
    assert_replays(waiter.wait())


def test_a_credit_reaches_another_launch(rig):
    giver = rig.start(2, GIVE_CREDIT, 1)
    assert rig.launch(1, TAKE_CREDIT).cycles == approx(giver.wait().cycles, rel=0.05)


@pytest.mark.parametrize("job", [AWAIT, AWAIT_COUNTING])
def test_a_kernel_and_the_host_answer_each_other(rig, job):
    player, waiter = rig.start(0, PLAY, 1), rig.start(1, job, 40)
    for turn in range(1, 40, 2):
        rig.set(turn)
        while rig.value() == turn:
            pass
    for event in player, waiter:
        assert_replays(event.wait())


@pytest.mark.parametrize("job", [AWAIT, AWAIT_COUNTING])
def test_another_thread_can_set_the_flag_of_a_blocking_launch(rig, job):
    threading.Timer(0.05, rig.set, (1,)).start()
    assert_replays(rig.launch(0, job, timeout=60))


def test_a_late_launch_counts_cycles_from_its_own_start(rig):
    resident = rig.start(0, AWAIT)
    rig.launch(1, SET, 2)
    kernel, out = rig.device.load(Path(__file__).with_name("counter.c")), rig.device.alloc(8)
    run = rig.device.launch(kernel, np.uint64(out.address).tobytes(), shires=2)
    counted = int(rig.device.download(out, np.int64)[0]) - run.schedule.first_cycle
    assert 0 < counted < run.timing.kernel_cycles < 5000
    assert not resident.done()


def test_on_the_clock_a_kernel_ends_after_the_write_that_woke_it(rig):
    intervals = []

    class Clock(ProgramClock):
        """The kernel may end before the test can look at the write's interval."""

        def ended(self, command):
            super().ended(command)
            intervals.append(self.last)

    rig.device._dispatcher.queues.watchers.append(Clock(rig.device.config))
    waiter = rig.start(0, AWAIT)
    rig.device.upload(bytes(8 * MB))
    rig.set(1)
    waiter.wait()
    *_, write, kernel = filter(None, intervals)
    assert kernel.start == 0 < write.start
    assert write.end < kernel.end < write.end + 20e-6


def play(pause=0, **options):
    with etdist.Device("tiny", **options) as device, device.watch(timing=True):
        rig = Rig(device)
        first = rig.start(0, PLAY, 0)
        time.sleep(pause)
        device.upload(b"a pause")
        rig.launch(1, SET, at=in_scratchpad(1))
        return rig.launch(1, PLAY, 1), first.wait()


def test_time_does_not_depend_on_the_hosts_pace_or_the_engine():
    local = play(threads=1)
    for other in play(0.1, threads=2), play(engine="ray"):
        assert list(map(outcome, other)) == list(map(outcome, local))


def test_a_shared_run_replays_from_its_file(tmp_path):
    for run in play():
        run.save(tmp_path / "run.etrun")
        assert outcome(etdist.replay(tmp_path / "run.etrun")) == outcome(run)


def test_launches_compete_for_dram(chip_with):
    with chip_with(timing={"dram_gbps": 5}) as device:
        sweeper, buffers = Sweeper(device), [device.alloc(MB) for _ in range(3)]
        alone = sweeper.launch(buffers[0], shires=1).timing.kernel_cycles
        events = [sweeper.launch(buffers[n], shires=n, on=device.stream()) for n in (1, 2)]
        together = [event.wait().timing.kernel_cycles for event in events]
        both_buffers = 2 * MB / 5e9 * 600e6
        assert together == approx([both_buffers] * 2, rel=0.1) and alone < 0.6 * both_buffers
        assert [sweeper.misses(each) for each in buffers] == approx([0] * 3, abs=0.05)


def test_a_late_launch_finds_what_the_host_has_just_written_in_the_l3(rig):
    sweeper, resident = Sweeper(rig.device), rig.start(0, AWAIT)
    rig.let_it_fall_asleep(resident)
    assert sweeper.misses(rig.device.upload(bytes(MB)), shires=2) == approx(0, abs=0.05)
    assert sweeper.misses(rig.device.alloc(MB), shires=2) == approx(1, abs=0.05)


@pytest.mark.parametrize(
    "problem",
    [
        problems.exchange(256, 10),
        problems.relay(256, 4),
        problems.attention(4, 64, 128, 2),
    ],
    ids=range(3),
)
def test_pauses_for_the_host_change_no_answer_and_little_time(problem, monkeypatch):
    monkeypatch.setattr("noc.noc.SLICE_STEPS", 20)
    with etdist.Device("small") as device:
        alone = problem.solve(device, timing=True).run
    with etdist.Device("small") as device:
        kernel = problem.load(device)
        with placed(device, problem.arguments) as (args, ((buffer, output), *_)):
            event = device.stream().launch(kernel, args, timing=True)
            while not event.done():
                device.alloc(1).free()
            problem.check(device.download(buffer, output.dtype).reshape(output.shape))
    assert event.wait().recording.is_shared
    assert event.wait().timing.kernel_cycles == approx(alone.timing.kernel_cycles, rel=0.1)
    assert_replays(event.wait())


@pytest.mark.parametrize(
    ("job", "options", "message"),
    [
        (TRAP, {}, "hart 64"),
        (AWAIT_COUNTING, {"max_instructions": 100_000}, "instruction limit"),
        (AWAIT_COUNTING, {"timeout": 0.05}, "time limit"),
        (AWAIT, {}, "hangs"),
    ],
)
def test_a_failure_spares_the_other_launch(rig, job, options, message):
    resident = rig.start(0, AWAIT)
    with pytest.raises(etdist.KernelError, match=message):
        rig.launch(1, job, **options)
    rig.set(1)
    assert_replays(resident.wait())


def test_checking_finds_a_race_between_timed_launches_and_changes_no_time():
    def read_beside_a_write(check):
        with etdist.Device("tiny") as device, device.watch(check=check, timing=True) as program:
            sweeper, buffer = Sweeper(device), device.upload(np.zeros(1024, np.uint32))
            streams = device.stream(), device.stream()
            events = [sweeper.launch(buffer, writes=n, shires=n + 1, on=streams[n]) for n in (0, 1)]
            return [event.wait().timing for event in events], program.races

    (checked, races), (plain, _) = read_beside_a_write(True), read_beside_a_write(False)
    assert races
    assert checked == plain
