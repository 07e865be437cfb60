import json
import shlex
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import etdist
from etdist import views
from etdist.cli import main
from etdist.record import file
from noc.router import LogEvent
from tests.etdist.records.test_file import Parts, ending, fields


def command(line):
    return CliRunner().invoke(main, shlex.split(line), catch_exceptions=False)


def story(program):
    return [
        (run.instructions, run.prints, run.schedule, run.job.buffers, run.download(0).tobytes())
        for run in program.runs
    ]


def busy_program(rig, **options):
    """Buffers come and go, the host writes and copies, and launches share the chip."""
    device = rig.device
    with device.watch(**options) as program:
        rig.launch("swaps", shires=3)
        flag = device.upload(np.zeros(16, np.uint32), name="flag")
        waiting = rig.launch("awaits", 5, words=flag, on=device.stream(), shires=2)
        rig.launch("adds", 1000)
        device.write(flag, np.uint32(5))
        waiting.wait()
        flag.free()
        other = device.alloc(16, np.uint32, name="other")
        device.copy(other, rig.words, nbytes=4)
        rig.launch("adds", words=other)
    return program, other


@pytest.mark.parametrize("options", [{}, {"seed": 4}, {"check": True}, {"timing": True}], ids=str)
def test_a_program_replays_exactly(rig, options):
    program, other = busy_program(rig, **options)
    expected = np.asarray(other)
    rig.device.close()
    program.save("p.etrun")
    for source in program, "p.etrun":
        again = etdist.replay(source)
        assert (story(again), str(again)) == (story(program), str(program))
        assert np.array_equal(again.download(other, np.uint32), expected)
    again.save("again.etrun")
    assert story(etdist.replay("again.etrun")) == story(program)
    assert etdist.replay("p.etrun", launch=1).schedule == program.runs[1].schedule


def test_each_replayed_launch_counts_only_its_own_time_on_the_host(rig):
    with rig.device.watch() as program:
        for _ in range(100):
            rig.launch("adds")
    began = time.perf_counter()
    runs = etdist.replay(program).runs
    elapsed = time.perf_counter() - began
    assert 0 < sum(run.seconds_on_host for run in runs) <= elapsed


def test_a_timed_program_replays_with_its_times(rig):
    with rig.device.watch(timing=True) as program:
        for name in "adds", "shares", "adds":
            rig.launch(name), rig.device.download(rig.words)
    program.save("p")
    again = etdist.replay("p")
    assert [run.cycles for run in again.runs] == [run.cycles for run in program.runs]
    assert again.seconds == program.seconds


def test_launches_from_outside_the_block_are_replayed_but_not_listed(rig):
    flag, stream = rig.device.alloc(16, np.uint32), rig.device.stream()
    (
        rig.launch("awaits", words=flag, on=stream, shires=2),
        rig.launch("adds", 10, on=stream, shires=2),
    )
    rig.launch("adds", 100)
    with rig.device.watch() as program:
        rig.launch("adds")
        rig.device.write(flag, np.uint32(1))
        stream.wait()
        rig.launch("expects", 111)
    program.save("p")
    assert story(etdist.replay("p")) == story(program)
    assert len(program.runs) == 2


def test_a_record_grows_with_what_changed(rig):
    noise = rig.device.upload(np.random.default_rng(0).integers(0, 256, 1 << 20, np.uint8))
    sizes = []
    with rig.device.watch() as program:
        for count in range(101):
            rig.device.write(noise, np.uint32(count), offset=10_000 * count)
            rig.launch("adds", count)
            if count in (0, 100):
                program.save("p")
                sizes.append(Path("p").stat().st_size)
    assert sizes[1] - sizes[0] < 100 * 300
    assert np.array_equal(etdist.replay("p").download(noise), np.asarray(noise))


def test_a_replay_can_check_a_program_and_one_of_its_launches(rig):
    with rig.device.watch() as program:
        rig.launch("adds"), rig.launch("shares"), rig.launch("expects")
    program.save("p.etrun")
    assert [len(run.races) for run in etdist.replay("p.etrun", check=True).runs] == [0, 1, 0]

    plain, checked = command("replay p.etrun --trace t.json"), command("replay p.etrun --check")
    assert (plain.exit_code, checked.exit_code) == (0, 1)
    assert plain.stdout == f"[hart 0] found 1\n{program}\n"
    assert Path("t.json").read_text().count('"cat": "launch"') == 3
    assert "replay:  etdist replay p.etrun --launch 1 --check" in checked.stdout
    assert "'words'" in command("replay p.etrun --launch 1 --check").stdout
    assert len(json.loads(command("replay p.etrun --json").stdout)["races"]) == 1

    one = command("replay p.etrun --launch 1 --buffer 0 w.npy:u32 --profile --log 0 --trace t.json")
    assert one.exit_code == 0
    assert "L2 misses" in one.stdout
    assert np.load("w.npy").sum() == program.runs[1].download(0, np.uint32).sum()
    for words, reason in ("--profile", "--launch N"), ("--launch 3", "from 0 to 2"):
        assert reason in command(f"replay p.etrun {words}").stderr
    with pytest.raises(etdist.InputError, match="a program of 3 launches"):
        views.profile("p.etrun")


def test_a_race_between_launches_comes_back_in_a_replay(rig):
    rig.kernel("stores")
    with rig.device.watch(check=True) as program:
        for value in 1, 2:  # they need the same shire, so they never run at once
            rig.launch("stores", value, on=rig.device.stream())
    [race] = program.races
    program.save("p")
    assert list(map(str, etdist.replay("p", check=True).races)) == [str(race)]
    assert not etdist.replay("p").races


def test_a_shared_run_can_be_checked_in_a_replay(rig):
    flag = rig.device.alloc(16, np.uint32)
    waiting = rig.launch("awaits", words=flag, on=rig.device.stream(), shires=2)
    run = rig.launch("shares")
    rig.device.write(flag, np.uint32(1))
    assert run.recording.is_shared
    assert [len(etdist.replay(each, check=True).races) for each in (run, waiting.wait())] == [1, 0]


def test_a_failed_launch_fails_again_once_the_program_has_ended(rig):
    with rig.device.watch() as program:
        with pytest.raises(etdist.KernelFault) as first:
            rig.launch("expects", 9)
        rig.launch("adds")
    program.save("p")
    with pytest.raises(etdist.KernelFault) as second:
        etdist.replay("p")
    assert (str(second.value), story(second.value.program)) == (str(first.value), story(program))
    result = command("replay p")
    assert (result.exit_code, result.stderr.count("launch 0 of the program")) == (1, 1)


def test_a_program_of_another_simulator_runs_afresh(rig):
    program, other = busy_program(rig, seed=1)
    program.save("p")
    parts = Parts(Path("p"))
    log = np.frombuffer(parts.header["legs"][-1]["log"], "<i8").reshape(-1, 2).copy()
    log[log[:, 0] & 255 == LogEvent.POST, 1] ^= 1 << 40
    with pytest.raises(etdist.Divergence):
        etdist.replay(parts.changed(["legs", -1, "log"], log.tobytes()))
    parts = Parts(Path("p"))
    with pytest.warns(UserWarning, match="the order is new"):
        again = etdist.replay(parts.changed(["simulator"], "etdist 0.0"))
    assert again.download(other).tobytes() == program.download(other).tobytes()
    again.save("new")
    assert story(etdist.replay("new")) == story(again)


@pytest.mark.parametrize("l3", [None, b"", b"opaque"])
def test_a_record_keeps_what_the_l3_starts_with(rig, l3):
    file.save(rig.launch("adds").recording.with_jobs(l3=l3), Path("r"))
    assert file.load(Path("r")).recording.job.l3 == l3


def test_any_value_in_a_programs_record_ends_in_a_program_or_an_error(rig):
    with rig.device.watch() as program:
        rig.launch("adds"), rig.launch("adds")
    program.save("p")
    parts = Parts(Path("p"))
    own = {key: parts.header[key] for key in ("program", "ledger", "blobs")}
    edits = fields(parts.header["legs"][1]["edits"][2:4], ("legs", 1, "edits"))
    endings = Counter(
        ending(parts.changed(keys, value))
        for keys in [*fields(own), *edits]
        for value in [None, 0, 2, -1, 2**63 - 1, b"\xff" * 45, []]
    )
    assert endings["InputError"] > 3 * endings["Run"] > 0


def test_a_hunt_names_the_launch_that_first_differs(rig):
    with rig.device.watch() as program:
        rig.launch("adds"), rig.launch("swaps", shires=3), rig.launch("adds")
    hunt = program.hunt(6)
    assert hunt.failure.launch == 1
    assert "differs in 'words' (buffer 0), first after launch 1 (kernels.c)" in str(hunt)
    assert not program.hunt(6, outputs=[]).failure
    assert not program.hunt(6, is_right=lambda each: len(each.runs) == 3).failure

    program.save("p.etrun")
    result = command("hunt p.etrun --seeds 6")
    assert result.stdout == f"{hunt}\nreplay: etdist replay p-2.etrun --launch 1\n"
    assert (result.exit_code, story(etdist.replay("p-2.etrun"))) == (1, story(hunt.failure.program))
    for words, reason in ("--shires 1", "is a record"), ("--record p.etrun", "is an input"):
        assert reason in command(f"hunt p.etrun {words}").stderr


def test_a_hunt_follows_copies_and_spares_the_bytes_beside_a_write(rig):
    def is_right(each):
        winner, marker = each.download(other, np.uint32)[:2]
        winners.add(winner)
        return marker == 77 and winner == each.runs[0].download(0, np.uint32)[0] + 1

    other, winners = rig.device.alloc(16, np.uint32), set()
    with rig.device.watch() as program:
        rig.launch("swaps", shires=3)
        rig.device.write(rig.words, np.uint32(77), offset=4)
        rig.device.copy(other, rig.words, nbytes=8)
        rig.launch("adds", words=other)
    assert not program.hunt(8, is_right=is_right).failure
    assert len(winners) > 1
    wrong = program.hunt(8, is_right=lambda each: each.download(other)[0] == min(winners)).failure
    assert wrong.program.download(other)[0] != min(winners)


def test_a_hunt_stops_a_program_at_its_error(rig):
    with rig.device.watch(seed=0) as program:
        winner = int(rig.launch("swaps", shires=3).download(0, np.uint32)[0])
        rig.launch("expects", winner), rig.launch("adds")
    hunt = program.hunt(6)
    assert "launch 1 (kernels.c): hart 0 (shire 0) returned the error -7" in str(hunt)
    hunt.failure.program.save("bug")
    with pytest.raises(etdist.KernelFault, match="-7") as caught:
        etdist.replay("bug")
    assert len(caught.value.program.runs) == 2


def test_a_launch_that_the_program_aborted_is_no_failure(rig):
    flag = rig.device.alloc(16, np.uint32)
    with rig.device.watch() as program:
        resident = rig.launch("awaits", words=flag, on=rig.device.stream(), shires=2)
        rig.launch("adds")
        resident.abort()
    assert story(etdist.replay(program)) == story(program)
    assert (len(program.runs), program.hunt(2).failure) == (2, None)


@pytest.mark.parametrize("timing", [False, True])
def test_a_hunt_keeps_launches_that_wait_for_each_other_together(rig, timing):
    program, other = busy_program(rig, timing=timing)
    assert not program.hunt(
        4, is_right=lambda each: each.download(other, np.uint32)[0] > 1000
    ).failure


def test_the_record_of_one_launch_is_hunted_and_shrunk(rig):
    rig.launch("swaps", shires=3).save("r.etrun")
    result = command("hunt r.etrun --seeds 6 --shrink 5")
    assert (result.exit_code, result.stdout.count("smallest failure")) == (1, 1)


def test_the_debugger_takes_one_launch_of_a_program(rig, monkeypatch):
    monkeypatch.setattr("etdist.debug.server.serve", lambda record, *_: etdist.replay(record))
    with rig.device.watch() as program:
        rig.launch("adds"), rig.launch("expects"), rig.launch("adds")
    program.save("p.etrun")
    assert command("debug p.etrun --launch 1").stdout == "[hart 0] found 1\n"
