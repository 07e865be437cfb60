"""Checked launches share the chip, and what the program leaves unordered is reported."""

import time
from pathlib import Path

import numpy as np
import pytest

import etdist

SOURCE = Path(__file__).with_name("racing.c")
WRITE, READ, ADD, PUBLISH, PUBLISH_UNEVICTED, CONSUME, SERVE = range(7)


class Racers:
    def __init__(self, device):
        self.device, self.kernel = device, device.load(SOURCE)
        self.data = device.upload(np.zeros(64, np.uint32), name="data")
        self.flag, self.out = (device.upload(np.zeros(32, np.uint32)) for _ in range(2))

    def start(self, role, shires, stream=None, offset=0, **options):
        args = [role, self.data.address + offset, self.flag, self.out]
        stream = stream or self.device.stream()
        return stream.launch(self.kernel, args, shires, **{"check": True} | options)


@pytest.fixture
def racers():
    with etdist.Device("small") as device:
        yield Racers(device)


def kinds(*events):
    runs = [event.wait() for event in events]
    return [race.kind for run in runs for race in run.races]


@pytest.mark.parametrize("seed", [None, 1])
@pytest.mark.parametrize("pause", [0, 0.3])
@pytest.mark.parametrize("shires", [0b01, 0b10], ids=["the same shire", "another shire"])
@pytest.mark.parametrize("roles", [(WRITE, WRITE), (WRITE, READ), (READ, WRITE), (ADD, READ)])
def test_unordered_launches_race_whether_or_not_they_meet(racers, roles, shires, pause, seed):
    first = racers.start(roles[0], 0b01, seed=seed)
    time.sleep(pause * (roles == (WRITE, READ)))
    second = racers.start(roles[1], shires, seed=seed)
    [race] = second.wait().races + first.wait().races
    assert race.kind == "data race"
    assert "'data'" in race.subject
    assert "two launches" in race.explanation
    assert [site.location.partition(":")[0] for site in race.sites] == ["racing.c"] * 2


def test_launches_that_write_one_line_share_it_falsely(racers):
    assert kinds(racers.start(WRITE, 1), racers.start(WRITE, 2, offset=4)) == ["false sharing"]


@pytest.mark.parametrize(
    ("roles", "offset"),
    [((READ, ADD), 64), ((WRITE, WRITE), 64), ((ADD, ADD), 0), ((WRITE, READ), 4)],
)
def test_launches_that_do_not_conflict_are_clean(racers, roles, offset):
    assert kinds(racers.start(roles[0], 1), racers.start(roles[1], 2, offset=offset)) == []


@pytest.mark.parametrize("order", ["one stream", "wait_for", "a wait", "a chain of events"])
def test_ordered_launches_are_clean_beside_one_that_goes_on(racers, order):
    device = racers.device
    gate, spare = device.upload(np.uint32(0)), device.upload(np.zeros(32, np.uint32))
    resident = device.stream().launch(racers.kernel, [CONSUME, spare, gate, spare], 8, check=True)
    one, two, three = (device.stream() for _ in range(3))
    first = racers.start(WRITE, 1, one)
    if order == "a wait":
        first.wait()
    elif order != "one stream":
        two.wait_for(first if order == "wait_for" else three.wait_for(first))
    second = racers.start(READ, 2, one if order == "one stream" else two)
    assert kinds(second) == []
    device.write(gate, np.uint32(1))
    assert kinds(resident, first, second) == []


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_a_flag_orders_two_launches(racers, seed):
    assert kinds(racers.start(CONSUME, 1, seed=seed), racers.start(PUBLISH, 2, seed=seed)) == []
    assert np.asarray(racers.out)[0] == 7


def test_a_flag_orders_launches_that_never_meet(racers):
    assert kinds(racers.start(PUBLISH, 1), racers.start(CONSUME, 1)) == []


def test_a_flag_does_not_publish_data(racers):
    consumer = racers.start(CONSUME, 1)
    assert kinds(consumer, racers.start(PUBLISH_UNEVICTED, 2)) == ["stale read"]
    assert [race.kind for race in etdist.replay(consumer.wait(), check=True).races] == [
        "stale read"
    ]


def test_a_race_with_an_unchecked_launch_that_shares_the_chip_is_found(racers):
    consumer = racers.start(CONSUME, 1, check=False)
    assert kinds(racers.start(PUBLISH_UNEVICTED, 2), consumer) == ["stale read"]


@pytest.mark.parametrize("is_first", [False, True])
@pytest.mark.parametrize(
    ("role", "action"), [(READ, "upload"), (WRITE, "upload"), (WRITE, "download")]
)
def test_a_copy_races_with_a_launch_of_another_stream(racers, role, action, is_first):
    copies = racers.device.stream()

    def copy():
        if action == "download":
            return copies.download(racers.data)
        return copies.write(racers.data, np.ones(64, np.uint32))

    if is_first:
        copied, launch = copy(), racers.start(role, 1)
    else:
        launch, copied = racers.start(role, 1), copy()
    copied.wait()
    [race] = launch.wait().races
    assert race.kind == "data race"
    assert action in [site.action for site in race.sites]


def test_a_copy_of_other_bytes_in_the_line_is_clean(racers):
    launch = racers.start(READ, 1)
    racers.device.write(racers.data, np.ones(8, np.uint32), offset=4)
    assert kinds(launch) == []


def test_the_host_may_hand_data_over_with_flags(racers):
    server, device = racers.start(SERVE, 1), racers.device
    device.write(racers.data, np.full(64, 5, np.uint32))
    device.write(racers.flag, np.uint32(1))
    while device.download(racers.flag, np.uint32, nbytes=4)[0] != 2:
        pass
    assert np.asarray(racers.out)[0] == 5
    assert kinds(server) == []


def test_memory_that_is_used_anew_is_no_race(racers):
    device, arrays = racers.device, [np.zeros(32, np.uint32) for _ in range(3)]
    starts = [
        device.stream().launch(racers.kernel, [WRITE, a, None, None], check=True) for a in arrays
    ]
    assert kinds(*starts) == []
    assert [array[0] for array in arrays] == [7] * 3


def test_a_kernel_may_be_handed_a_buffer_that_was_made_after_its_start(racers):
    device = racers.device
    probe = device.alloc(256)
    address = probe.address
    probe.free()
    args = [CONSUME, address, racers.flag, racers.out]
    launch = device.stream().launch(racers.kernel, args, 1)
    assert device.upload(np.full(64, 9, np.uint32)).address == address
    device.write(racers.flag, np.uint32(1))
    assert (launch.wait().warnings, np.asarray(racers.out)[0]) == ([], 9)


def test_checked_launches_share_the_chip_on_ray():
    with etdist.Device("tiny", engine="ray") as device:
        racers = Racers(device)
        assert kinds(racers.start(CONSUME, 1), racers.start(PUBLISH_UNEVICTED, 2)) == ["stale read"]


def test_an_abort_hides_no_race_from_a_program(racers):
    device = racers.device
    with device.watch(check=True) as program:
        spare = [device.upload(np.zeros(32, np.uint32)) for _ in range(3)]
        endless = device.stream().launch(racers.kernel, [CONSUME, *spare], 8)
        events = racers.start(CONSUME, 1), racers.start(PUBLISH_UNEVICTED, 2)
        assert all(event.wait() for event in events)
        endless.abort()
    assert [race.kind for race in program.races] == ["stale read"]
