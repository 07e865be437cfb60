import os
import signal

import pytest

import etdist
from tests.etdist.engines.faults import pid_of
from tests.etdist.sharing.rig import AWAIT, AWAIT_COUNTING, SET, Rig, assert_replays, ending


@pytest.fixture(scope="module")
def on_ray():
    with etdist.Device("tiny", engine="ray") as device:
        yield Rig(device)


def test_a_seed_gives_the_same_ping_pong_on_both_engines(on_ray):
    with etdist.Device("tiny") as device:
        local = list(map(ending, Rig(device).ping_pong(seed=3)))
    assert list(map(ending, on_ray.ping_pong(seed=3, pause=0.1))) == local


def test_a_free_ping_pong_replays_on_both_engines(on_ray, tmp_path):
    on_ray.set(0)
    first, second = on_ray.ping_pong()
    assert on_ray.value() == 40
    assert_replays(first, tmp_path)
    assert_replays(second, tmp_path, engine="ray")


def test_a_copy_reaches_a_kernel_and_a_hang_is_reported(on_ray, tmp_path):
    waiter, hopeless = on_ray.start(0, AWAIT_COUNTING, 77), on_ray.start(1, AWAIT, 78)
    on_ray.device.stream().write(on_ray.flag, b"\x4d")
    assert_replays(waiter.wait(), tmp_path)
    with pytest.raises(etdist.Deadlock):
        hopeless.wait()


def test_a_lost_shire_catches_up_with_the_earlier_legs(on_ray, tmp_path, caplog):
    waiter = on_ray.start(0, AWAIT, 6)
    on_ray.launch(1, SET, 5)
    on_ray.let_it_fall_asleep(waiter)
    os.kill(pid_of(on_ray.device, "shire 0"), signal.SIGKILL)
    on_ray.launch(1, SET, 6)
    assert waiter.wait().prints == [(0, "a begins"), (0, "job 0 ends on 1")]
    assert "shire 0 died" in caplog.text
    assert_replays(waiter.wait(), tmp_path)
