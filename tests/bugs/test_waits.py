"""Waiting loops that count or back off. The chip is looked at far more often than usual."""

import re
import struct
import warnings

import pytest

import etdist
from etdist.driver import lookout

SOURCE = "waits.c"
ENDLESS = [
    "counts",
    "counts_in_memory",
    "counts_with_an_atomic",
    "counts_and_evicts",
    "counts_over_eight_flags",
    "backs_off_by_the_clock",
    "backs_off_at_random",
    "lock_is_never_released",
]
ENDING = [
    "gives_up",
    "times_out",
    "count_is_watched",
    "evicts_now_and_then",
    "ping_pong",
    "lock_is_handed_on",
]
PRINTS = """#include <etsoc/common/utils.h>
#include <platform.h>
int64_t entry_point(uint32_t **args)
{
    for (int n = 0; get_hart_id() == 0 && !atomic_load_global_32(args[0]); n++)
        et_printf("still waiting after %d rounds", n);
    return 0;
}
"""


@pytest.fixture(autouse=True)
def looks(monkeypatch):
    """The number of looks so far is the length of this list."""
    taken, look = [], lookout.Lookout.look
    monkeypatch.setattr(lookout, "LOOK_SECONDS", 0.002)
    monkeypatch.setattr(lookout, "RARITY", 0)
    monkeypatch.setattr("etdist.driver.dispatcher.PROGRESS_SECONDS", 0.002)
    monkeypatch.setattr(lookout.Lookout, "look", lambda *given: taken.append(look(*given)))
    return taken


def hang(launch, kernel, bug=1, **options):
    failure = launch(SOURCE, kernel, bug, check=False, **options).failure
    assert isinstance(failure, etdist.Deadlock), failure
    return str(failure)


@pytest.mark.parametrize("kernel", ENDLESS)
@pytest.mark.parametrize(
    "options",
    [{}, {"seed": 1, "build": "clang -O0"}, {"timing": True, "build": "gcc -O2"}],
    ids=["free", "seeded", "timed"],
)
def test_a_wait_that_nothing_can_end_is_a_deadlock(launch, kernel, options):
    report = hang(launch, kernel, **options)
    assert re.search(r"polls byte \d+ of the 1024-byte buffer", report) and "stale" not in report


@pytest.mark.parametrize("kernel", ENDLESS + ENDING)
@pytest.mark.parametrize("seed", [None, 1])
def test_a_wait_that_ends_is_left_alone(launch, kernel, seed):
    assert launch(SOURCE, kernel, 0, seed, check=False).is_right


def test_looks_do_not_change_a_seeded_run(launch, looks, monkeypatch):
    watched = launch(SOURCE, "ping_pong", 0, seed=3, check=False)
    assert looks
    monkeypatch.setattr(lookout, "LOOK_SECONDS", 1000)
    assert launch(SOURCE, "ping_pong", 0, seed=3, check=False) == watched


def test_the_deadlock_replays_and_is_checked(launch):
    outcome = launch(SOURCE, "one_evict_is_missing", 1)
    assert isinstance(outcome.failure, etdist.Deadlock) and outcome.reports("stale read")
    with pytest.raises(etdist.Deadlock) as caught:
        etdist.replay(outcome.failure.run.record())
    assert str(caught.value) == str(outcome.failure)


def test_the_host_can_still_end_a_wait_that_counts(device, tmp_path, looks):
    (source := tmp_path / "k.c").write_text(re.sub("et_printf.*", "*args[1] += 1;", PRINTS))
    flag, stream = device.upload(bytes(4)), device.stream()
    event = stream.launch(device.load(source), [flag, device.alloc(4)], shires=1)
    message = ""
    while "every hart waits" not in message and len(looks) < 100:
        with pytest.raises(TimeoutError) as caught:
            event.wait(0.05)
        message = str(caught.value)
    assert "every hart waits" in message
    device.write(flag, struct.pack("<I", 1))
    assert event.wait().instructions


def stalled(launch):
    """The warning that ends a launch, if warnings are errors."""
    with warnings.catch_warnings(), pytest.raises(etdist.KernelWarning) as caught:
        warnings.simplefilter("error", etdist.KernelWarning)
        launch()
    assert caught.value.kind == "no progress"
    return str(caught.value)


def test_a_livelock_gets_a_warning_with_the_picture(launch, monkeypatch):
    monkeypatch.setattr(lookout, "STALL_SECONDS", 0.2)
    report = stalled(lambda: launch(SOURCE, "livelock", check=False))
    assert "running, in a waiting loop" in report and "126 harts have ended" in report


def test_a_loop_that_prints_gets_a_warning_and_goes_on(device, tmp_path, monkeypatch):
    monkeypatch.setattr(lookout, "STALL_SECONDS", 0.2)
    (source := tmp_path / "k.c").write_text(PRINTS)
    flag, kernel = device.upload(bytes(4), name="flag"), device.load(source)
    with pytest.warns(etdist.KernelWarning, match="no progress") as caught:
        device.launch(
            kernel,
            [flag],
            shires=1,
            timeout=60,
            progress=lambda _: caught.list and device.write(flag, b"\1"),
        )
    assert "polls byte 0 of the 4-byte buffer 'flag'" in str(caught[0].message)


@pytest.mark.parametrize("kernel", ["ping_pong", "lock_is_handed_on"])
def test_work_between_waits_is_progress(launch, kernel, monkeypatch):
    progressed, gauge = [], lookout.ProgressGauge.has_progressed
    monkeypatch.setattr(
        lookout.ProgressGauge, "has_progressed", lambda *given: progressed.append(gauge(*given))
    )
    assert launch(SOURCE, kernel, 0, check=False).is_right
    assert len(progressed) < 3 or any(progressed)


@pytest.mark.parametrize(
    ("kernel", "value"), [("waits_for_a_two", 2), ("neighbour_keeps_an_old_flag", 5)]
)
def test_an_older_copy_is_not_called_newer(launch, kernel, value):
    report = hang(launch, kernel)
    assert "stale" not in report and "missing" not in report
    assert f"nobody writes {value}" in report


@pytest.mark.parametrize(("bug", "where"), [(1, "after the write"), (2, "in the loop")])
def test_the_cure_names_only_the_evict_that_is_missing(launch, bug, where):
    assert f"missing: evict_va to L3 {where};" in hang(launch, "one_evict_is_missing", bug)
    assert launch(SOURCE, "one_evict_is_missing", 0, check=False).is_right


def test_a_value_that_may_be_older_or_newer_is_given_as_such(launch):
    report = hang(launch, "local_flag_across_shires")
    assert "L3 holds 1, which would end the loop" in report and "nobody writes" not in report


def test_harts_that_wait_for_different_words_are_told_apart(launch):
    report = hang(launch, "crossed_locks")
    assert re.findall(r"  hart (\d).*?polls byte (\d+)", report, re.S) == [("0", "64"), ("1", "0")]


def test_a_wait_that_would_give_up_after_years_gets_the_warning(launch, monkeypatch):
    monkeypatch.setattr(lookout, "STALL_SECONDS", 0.2)
    assert "polls byte 0" in stalled(lambda: launch(SOURCE, "never_gets_to_give_up", check=False))


def test_a_barrier_whose_harts_have_ended_says_so(launch):
    report = hang(launch, "leaves_before_the_barrier")
    assert "its count is 36\n      that cannot fill, since 28 harts of its shire" in report


def test_the_sdks_barrier_says_how_many_shires_it_lacks(device, tmp_path):
    source = "#include <platform.h>\nint64_t entry_point() { et_barrier_shires(15); return 0; }"
    (tmp_path / "k.c").write_text(source)
    with pytest.raises(etdist.Deadlock, match=r"is -3 in L3\s+so the barrier still waits for 3 "):
        device.launch(device.load(tmp_path / "k.c"), shires=1)
