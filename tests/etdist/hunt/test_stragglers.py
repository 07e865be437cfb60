from pathlib import Path

import numpy as np
import pytest

import etdist

ANYBODY, NOBODY = 8, 9
LAYOUTS = {
    "harts": {"first": 1, "stride": 1, "team": 1, "consumer": 0, "shires": 0x1},
    "minions": {"first": 64, "stride": 2, "team": 1, "consumer": 8, "shires": 0x3},
    "shires": {"first": 64, "stride": 64, "team": 64, "consumer": 0, "shires": 0x1FF},
}


@pytest.fixture(scope="module")
def hunt():
    def hunt(layout, missed, work=0, **options):
        args = LAYOUTS[layout] | {"missed": missed, "work": work, "has_barrier": work > 0}
        args |= {"sum": total, "parts": zeros[0], "flags": zeros[1]}
        shires = args.pop("shires")
        return device.hunt(kernel, args, shires, outputs=[total], **{"shrink_seconds": 0} | options)

    with etdist.Device() as device:
        kernel = device.load(Path(__file__).with_name("producers.c"))
        total, zeros = device.alloc(1, np.uint32), [device.alloc(1024) for _ in range(2)]
        yield hunt


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("work", [0, 3000])
def test_twenty_seeds_find_a_consumer_that_waits_for_seven_of_eight(hunt, layout, work):
    for missed in 0, 3, 7, ANYBODY:
        failure = hunt(layout, missed, work, seeds=range(missed, missed + 20)).failure
        lost = 36 - failure.run.download(0, np.uint32)[0]
        assert lost == missed + 1 or (missed == ANYBODY and 1 <= lost <= 8)
    assert hunt(layout, NOBODY, work).failure is None


def test_the_failure_shrinks_to_the_hold_and_replays_from_its_file(hunt, tmp_path):
    failure = hunt("harts", 3, shrink_seconds=60).failure
    assert failure.forced <= 2
    failure.run.save(tmp_path / "late.etrun")
    assert etdist.replay(tmp_path / "late.etrun").download(0, np.uint32)[0] == 32
