"""Launches and copies on one clock."""

import pickle
import time

import pytest
from pytest import approx

import etdist
from etdist import configs
from etdist.driver.clock import MOST_BOOKINGS, ProgramClock
from etdist.driver.commands import Command, Queue
from etdist.driver.memory import Transfer
from etdist.examples.problem import KERNELS

MB = 1 << 20
LATENCY = configs.load().timing["pcie_ns"] / 1e9
UPLOAD, DOWNLOAD = MB / 12.5e9 + LATENCY, MB / 10.4e9 + LATENCY


class Timed:
    """A Device whose commands a clock hears of."""

    def __init__(self, device):
        self.device, self.clock = device, ProgramClock(device.config)
        self.kernel, self.buffer = device.load(KERNELS / "hello.c"), device.alloc(MB)
        device._dispatcher.queues.watchers.append(self.clock)

    def start(self, shires, stream=None):
        return (stream or self.device.stream()).launch(self.kernel, shires=shires, timing=True)


@pytest.fixture
def timed():
    with etdist.Device() as device:
        yield Timed(device)


def test_blocking_commands_follow_each_other(timed):
    timed.device.write(timed.buffer, bytes(MB))
    assert timed.clock.last == approx((0, UPLOAD))
    run = timed.device.launch(timed.kernel, shires=1, timing=True)
    assert timed.clock.last == approx((UPLOAD, UPLOAD + run.seconds))
    timed.device.download(timed.buffer)
    assert timed.clock.seconds == approx(UPLOAD + run.seconds + DOWNLOAD)


def test_an_alloc_and_an_untimed_launch_take_no_time(timed):
    timed.device.alloc(MB)
    assert timed.clock.last is None
    timed.device.launch(timed.kernel, shires=1)
    assert (timed.clock.last, timed.clock.seconds) == (None, 0)


@pytest.mark.parametrize(("masks", "turns"), [([1, 2], 1), ([1, 1], 2), ([1, 2, 4, 8, 16], 2)])
def test_launches_overlap_if_they_have_shires_and_slots(timed, masks, turns):
    runs = [event.wait() for event in [timed.start(mask) for mask in masks]]
    assert timed.clock.seconds == approx(turns * runs[0].seconds, rel=0.1)


def test_a_launch_comes_after_what_the_host_has_seen(timed):
    runs = timed.start(1).wait(), timed.start(2).wait()
    assert timed.clock.seconds == approx(sum(run.seconds for run in runs))


def test_waiting_for_a_stream_that_is_already_done_still_orders_what_follows(timed):
    with timed.device.stream() as stream:
        stream.write(timed.buffer, bytes(MB))
        while timed.device._dispatcher.queues.active:
            time.sleep(0.001)
    timed.device.download(timed.buffer)
    assert timed.clock.seconds == approx(UPLOAD + DOWNLOAD)


def test_a_copy_hides_behind_a_launch_unless_that_waits_for_it(timed):
    copy = timed.device.stream().write(timed.buffer, bytes(MB))
    with timed.device.stream() as stream:
        beside = timed.start(1)
        stream.wait_for(copy)
        behind = timed.start(2, stream)
    assert timed.clock.seconds == approx(max(beside.wait().seconds, UPLOAD + behind.wait().seconds))


def copy_on(clock, queue, *, is_write):
    command = Command(queue=queue, transfers=[Transfer(0, MB, is_write)])
    clock.given(command)
    clock.ended(command)
    return clock.last


def test_copies_share_the_link_only_in_one_direction():
    clock, stream = ProgramClock(configs.load()), Queue()
    assert copy_on(clock, stream, is_write=False) == approx((0, DOWNLOAD))
    assert copy_on(clock, stream, is_write=True) == approx((DOWNLOAD, DOWNLOAD + UPLOAD))
    assert copy_on(clock, Queue(), is_write=True) == approx((0, UPLOAD))
    assert copy_on(clock, Queue(), is_write=False).start == approx(DOWNLOAD - LATENCY)


@pytest.mark.parametrize("count", [2, 5])
def test_uploads_that_overlap_in_one_queue_halve_their_rate(count):
    clock, queue = ProgramClock(configs.load()), Queue(is_cards=True)
    for _ in range(count):
        command = Command(queue=queue, is_barrier=False, transfers=[Transfer(0, MB, True)])
        clock.given(command)
        clock.ended(command)
    assert clock.seconds == approx(count * MB / 6.1e9 + LATENCY)


def test_the_clock_forgets_old_commands_but_not_that_the_link_was_busy():
    clock, sizes = ProgramClock(configs.load()), []
    for count in range(1, 4 * MOST_BOOKINGS):
        assert copy_on(clock, Queue(), is_write=True).end == approx(count * MB / 12.5e9 + LATENCY)
        sizes.append(len(pickle.dumps(clock._pcie)) + len(clock._ends) + len(clock._given))
    assert max(sizes) < 1.1 * max(sizes[:MOST_BOOKINGS])
