"""Without a seed, a race between shires ends as on a card, where they stay about level."""

import struct
from pathlib import Path

import numpy as np
import pytest

import etdist

HERE = Path(__file__).parent
BEFORE = [
    "nothing",
    "a barrier alone",
    "a chip barrier",
    "a polled barrier",
    "long work",
    "a fence",
]


def doubles(device, words=1024, before="nothing", skew=0, flags=(), **options):
    row = device.upload(np.arange(words, dtype=np.uint32))
    args = struct.pack("<4Q", row.address, words, BEFORE.index(before), skew)
    run = device.launch(device.load(HERE / "in_place.c", flags), args, **options)
    return (run.download(row, np.uint32) == 2 * np.arange(words)).all(), run


@pytest.mark.parametrize("flags", [[], ["-DEVICTS"], ["-DGLOBAL_STORES"]], ids=str)
@pytest.mark.parametrize("before", BEFORE)
def test_every_shire_reads_before_any_writes_back(chip, before, flags):
    for skew in (0, 30, 3000) if "barrier" in before else (0,):
        assert doubles(chip, before=before, skew=skew, flags=flags)[0], skew


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_a_row_that_outgrows_the_l2_stays_right_on_any_number_of_threads(threads):
    with etdist.Device("small", threads=threads) as device:
        assert doubles(device, words=1 << 20)[0]


def test_shires_stay_level_on_ray():
    with etdist.Device("small", engine="ray") as device:
        for before in BEFORE:
            assert doubles(device, before=before, skew=30)[0], before


def test_shires_stay_level_while_the_host_copies(chip):
    row, other = chip.upload(np.arange(1024, dtype=np.uint32)), chip.alloc(64)
    kernel, args = chip.load(HERE / "in_place.c"), struct.pack("<4Q", row.address, 1024, 4, 0)
    with chip.stream() as stream:
        launch = stream.launch(kernel, args)
        while not launch.done():
            chip.write(other, b"busy")
    assert (chip.download(row, np.uint32) == 2 * np.arange(1024)).all()


def test_seeds_still_break_the_race_and_the_checker_reports_it(device):
    assert not all(doubles(device, seed=seed)[0] for seed in range(20))
    is_right, run = doubles(device, check=True)
    assert is_right
    assert {race.kind for race in run.races} & {"data race", "false sharing"}


@pytest.mark.parametrize("readers", [1, 64])
@pytest.mark.parametrize("writer", [0, 17, 31])
def test_a_late_read_sees_an_early_write(chip, writer, readers):
    word, seen = chip.alloc(4), chip.alloc(32 * 64)
    args = struct.pack("<4Q", word.address, seen.address, writer, readers)
    chip.launch(chip.load(HERE / "late_reader.c"), args)
    assert chip.download(seen, np.uint32)[::16].tolist() == [7] * 32


def test_harts_that_leave_a_barrier_together_read_before_any_publishes(device):
    sums = device.alloc(256 * 64)
    device.launch(device.load(HERE / "reused_slots.c"), struct.pack("<Q", sums.address))
    assert (device.download(sums, np.uint64)[::8] == sum(range(64))).all()


def test_a_timed_shire_writes_back_no_earlier_than_it_would_end(chip):
    assert doubles(chip, words=4096, timing=True)[0]
