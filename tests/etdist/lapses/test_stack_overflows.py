import struct
from pathlib import Path

import numpy as np
import pytest

import etdist

SOURCE = Path(__file__).with_name("stacks.c")
WHO = [
    "all",
    "one alone",
    "one among busy",
    "one among waiting",
    "one afterwards",
    "last of a shire",
]
OWN = ["-DOWN_STACKS"]


@pytest.fixture(scope="module")
def launch(device):
    out = device.alloc(256 * 64)

    def launch(words, who="all", flags=(), used=None, **options):
        kernel = device.load(SOURCE, [f"-DWORDS={words}", *flags])
        args = struct.pack("<3Q", out.address, WHO.index(who), used or words)
        return device.launch(kernel, args, **options).download(out, np.uint32)[::16]

    return launch


@pytest.mark.filterwarnings("ignore::etdist.KernelWarning")  # of what the overflow garbles
@pytest.mark.parametrize("who", ["all", "one among busy", "one among waiting", "last of a shire"])
@pytest.mark.parametrize(("words", "flags"), [(1200, []), (1200, ["-O0"]), (300, OWN)])
def test_a_stack_that_runs_into_a_live_one_fails_the_launch(launch, words, flags, who):
    with pytest.raises(etdist.KernelFault, match="stack overflow into hart") as caught:
        launch(words, who, flags)
    assert caught.value.hart == (63 if who == "last of a shire" else 0)
    assert caught.value.location.startswith("stacks.c:")
    assert f"{'1,024' if flags == OWN else '4,160'} down" in str(caught.value)


@pytest.mark.parametrize("options", [{"seed": 1}, {"timing": True}, {"check": True}], ids=str)
def test_it_fails_in_every_kind_of_run_and_in_a_replay(launch, options):
    with pytest.raises(etdist.KernelFault, match="255 harts") as caught:
        launch(1200, **options)
    with pytest.raises(etdist.KernelFault) as again:
        etdist.replay(caught.value.run)
    assert str(again.value) == str(caught.value)


@pytest.mark.parametrize(("words", "flags"), [(1000, []), (230, OWN)])
def test_a_full_stack_is_no_overflow(launch, words, flags):
    assert (launch(words, "all", flags) == words * np.arange(256)).all()


@pytest.mark.parametrize("who", ["one alone", "one afterwards"])
@pytest.mark.parametrize(("words", "flags"), [(3000, []), (900, OWN)])
def test_a_hart_may_use_the_stacks_of_harts_that_have_left(launch, words, flags, who):
    assert launch(words, who, flags)[0] == 0


def test_frames_that_overlap_but_share_no_line_work_as_on_a_card(launch):
    assert (launch(1500, used=100) == 100 * np.arange(256)).all()


def test_a_larger_stack_is_the_cure(device, launch):
    sums = launch(1200, stack=device.alloc(256 * 8192))
    assert (sums == 1200 * np.arange(256)).all()
