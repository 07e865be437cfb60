import gc
import json
import tracemalloc
import weakref
from pathlib import Path

import numpy as np
import pytest

import etdist


def first_word(run):
    return run.download(0, np.uint32)[0]


def test_a_watch_covers_what_is_given_inside_it_and_waits_for_that(rig):
    stream = rig.device.stream()
    outside = rig.launch("awaits", 3, on=stream, shires=2)
    with rig.device.watch() as program:
        first = rig.launch("adds")
        event = rig.launch("adds", 2, on=rig.device.stream())
    assert event.done()
    outside.wait(), rig.launch("adds")
    assert program.runs == [first, event.wait()]
    assert program.runs[-1:] == [event.wait()]


def test_a_block_that_raises_does_not_wait(rig):
    with pytest.raises(ZeroDivisionError), rig.device.watch() as program:
        event = rig.launch("awaits", on=rig.device.stream())
        1 / 0  # noqa: B018
    rig.device.write(rig.words, np.uint32(1))
    assert event.wait().instructions
    assert not program.runs


def test_watches_nest(rig):
    with rig.device.watch(timing=True, seed=1) as outer:
        rig.launch("shares")
        with rig.device.watch(check=True, seed=2) as inner:
            run = rig.launch("shares")
    assert [each.schedule.seed for each in outer.runs] == [1, 2]
    assert (inner.runs, bool(outer.runs[0].races)) == ([run], False)
    assert inner.seconds == run.seconds < outer.seconds
    assert len(inner.races) == len(outer.races) == 1


def test_findings_are_merged_across_launches(rig):
    with rig.device.watch(check=True, seed=0) as program:
        runs = [rig.launch(name) for name in ("adds", "shares", "shares")]
    [race] = program.races
    assert (
        race.times == sum(each.times for run in runs for each in run.races) > runs[1].races[0].times
    )
    assert "'words'" in race.subject
    assert "--launch 1 --check" in str(race)
    assert [(each.launches, each.findings) for each in program.kernels] == [(2, 1), (1, 0)]


def test_findings_that_wait_for_an_idle_chip_come_by_the_end_of_the_block(rig):
    flag = rig.device.alloc(16, np.uint32)
    resident = rig.launch("awaits", words=flag, on=rig.device.stream(), shires=2)
    with rig.device.watch(check=True) as program:
        rig.launch("shares")
    assert len(program.races) == 1
    rig.device.write(flag, np.uint32(1))
    resident.wait()


def test_the_table_and_the_timeline_have_launches_and_copies(rig):
    rig.kernel("adds"), rig.kernel("stores")
    with rig.device.watch(timing=True) as program:
        other = rig.device.upload(np.zeros(128, np.uint32), name="other")
        with rig.device.stream() as stream:
            rig.launch("adds", on=stream), rig.launch("adds", on=stream)
            stream.copy(other, rig.words)
        rig.launch("stores")
        np.asarray(other)
    assert program.seconds > sum(run.seconds for run in program.runs)
    head, adds, stores, copies, time = str(program).splitlines()
    assert head.split() == ["share", "launches", "instructions", "cycles", "kernel"]
    assert adds.split()[1::3] == ["2", "kernels.c"]
    assert stores.endswith(f"{program.runs[2].cycles:,}  kernels.c (2)")
    assert copies.count("512 bytes") == 3
    assert time.startswith(f"{program.seconds * 1e6:,.1f} us")

    program.save_timeline("t.json")
    events = json.loads(Path("t.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    spans = [each for each in events if each["ph"] == "X"]
    assert [(tracks[each["tid"]], each["name"]) for each in spans] == [
        ("the Device", "write other"),
        *[("stream 1", "kernels.c")] * 2,
        ("stream 1", "copy to other"),
        ("the Device", "kernels.c (2)"),
        ("the Device", "download other"),
    ]
    assert spans[-1]["ts"] + spans[-1]["dur"] == pytest.approx(program.seconds * 1e6, abs=0.002)


def test_what_a_program_lacks_is_named(rig):
    with rig.device.watch() as program:
        pass
    for ask, reason in [
        (lambda: program.seconds, "timing=True"),
        (lambda: program.save("p"), "no launch"),
        (lambda: program.download(0), "no launch"),
        (lambda: rig.device.watch(seed=-1).__enter__(), "seed"),
    ]:
        with pytest.raises(etdist.InputError, match=reason):
            ask()


def test_a_long_program_keeps_summaries_and_says_how_to_record(rig, few_launches):
    with rig.device.watch(check=True, timing=True) as program:
        runs = [rig.launch("shares" if n in (2, 3) else "adds") for n in range(8)]
    for name in "instructions", "cycles", "seconds":
        assert [getattr(run, name) for run in program.runs] == [getattr(run, name) for run in runs]
    assert [len(run.races) for run in program.runs] == [len(run.races) for run in runs]
    assert (program.runs[2], program.runs[7]) == (runs[2], runs[7])
    for ask in lambda: program.save("p"), lambda: program.runs[0].download(0), program.hunt:
        with pytest.raises(etdist.InputError, match="pass record=True"):
            ask()


def test_a_long_recorded_program_replays_the_runs_that_it_let_go(rig, few_launches):
    with rig.device.watch(record=True) as program:
        for _ in range(14):
            rig.launch("adds")
    assert list(map(first_word, program.runs)) == list(range(1, 15))
    assert first_word(etdist.replay(program.runs[9])) == 10


def test_a_large_copy_ends_the_recording(rig, monkeypatch):
    monkeypatch.setattr("etdist.api.recorder.MOST_BYTES", 1 << 20)
    with rig.device.watch() as program:
        rig.device.upload(bytes(2 << 20))
        rig.launch("adds"), rig.launch("adds")
        program.save("p")
        rig.device.upload(bytes(2 << 20))
    with pytest.raises(etdist.InputError, match="pass record=True"):
        program.save("p")


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_long_program_grows_by_a_few_dozen_bytes_a_launch(rig, few_launches, is_streamed):
    def size_after(launches):
        for _ in range(launches):
            rig.launch("adds", on=stream)
            if stream:
                stream.wait()
        gc.collect()
        ours = [tracemalloc.Filter(True, "*/etdist/*"), tracemalloc.Filter(False, "*/tests/*")]
        return sum(each.size for each in tracemalloc.take_snapshot().filter_traces(ours).traces)

    stream = rig.device.stream() if is_streamed else None
    with rig.device.watch():
        rig.launch("adds")
        tracemalloc.start()
        try:
            assert -size_after(20) + size_after(100) < 100 * 150
        finally:
            tracemalloc.stop()


def test_a_program_does_not_keep_its_device_alive():
    device = etdist.Device("tiny")
    with device.watch() as program:
        device.alloc(8)
    gone = weakref.ref(device._dispatcher)
    del device
    gc.collect()
    assert (gone(), len(program.runs)) == (None, 0)
