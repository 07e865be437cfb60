"""Harts that spin on a flag go on when it is set, just as if they had waited for a credit."""

from enum import IntEnum
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import etdist
from etdist import views
from etdist.api.calls import Output, Scratch, call

PHASES = 6


class Flag(IntEnum):
    CREDITS = 0
    LOCAL = 1
    GLOBAL = 2
    SCRATCHPAD = 3
    THROUGH_L2 = 4
    THROUGH_L3 = 5


def run_phases(flag, has_barrier, shires, work):
    steps, fresh = (300, Scratch(1 << 20)) if work == "loads" else (3000, 0)
    # A flag that goes through the L1 would overwrite a count in its line.
    gap = 1 if flag == Flag.LOCAL else 16
    buffers = Output((256, 8), np.int64), np.zeros(32, np.uint32), fresh
    shape = int(flag), int(has_barrier), shires, 8, PHASES, steps, gap
    with etdist.Device("small") as device:
        kernel = device.load(Path(__file__).with_name("phases.c"))
        return call(device, kernel, (*buffers, *shape), shires=(1 << shires) - 1, timing=True)


@pytest.mark.parametrize("work", ["arithmetic", "loads"])
@pytest.mark.parametrize("has_barrier", [False, True])
@pytest.mark.parametrize(
    ("flag", "shires"),
    [(flag, 1) for flag in Flag if flag]
    + [(flag, 4) for flag in (Flag.GLOBAL, Flag.SCRATCHPAD, Flag.THROUGH_L3)],
)
def test_phases_take_as_long_as_with_credits(flag, shires, has_barrier, work):
    spinning, waiting = (
        run_phases(each, has_barrier, shires, work).outputs[0].max()
        for each in (flag, Flag.CREDITS)
    )
    assert spinning == approx(waiting, rel=0.02)


@pytest.mark.parametrize("flag", [Flag.LOCAL, Flag.THROUGH_L3])
def test_a_profile_bills_all_the_time_that_harts_were_parked(flag):
    run, (cycles,) = run_phases(flag, False, 1, "arithmetic")
    lines = views.profile(run).lines
    assert sum(line.causes.get("barrier", 0) for line in lines) == approx(
        cycles.sum() * 7 / 8, rel=0.05
    )


@pytest.mark.parametrize("shires", [2, 4])
def test_no_two_harts_hold_a_lock_at_the_same_time(shires):
    with etdist.Device("small") as device:
        kernel = device.load(Path(__file__).with_name("locked.c"))
        arguments = np.zeros(1, np.uint32), 10_000
        alone, contended = (
            call(device, kernel, arguments, shires=mask, timing=True).run.timing.kernel_cycles
            for mask in (1, (1 << shires) - 1)
        )
    assert contended == approx(shires * alone, rel=0.01)
