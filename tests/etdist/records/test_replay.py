from dataclasses import replace

import numpy as np
import pytest

import etdist
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions


def ending(run):
    return run.instructions, run.prints, run.download(0).tobytes(), run.schedule


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("seed", [None, 3])
def test_a_record_repeats_a_race_after_its_device_is_gone(stage, tmp_path, seed):
    race = stage("tickets", "small")
    race.launch()
    run = race.launch(seed=seed, shires=0b1101)
    tickets = race.device.download(race.out, np.uint32)
    race.device.close()
    run.save(tmp_path / "a race.etrun")
    for source in (run, tmp_path / "a race.etrun", str(tmp_path / "a race.etrun")):
        again = etdist.replay(source)
        assert ending(again) == ending(run)
        np.testing.assert_array_equal(again.download(race.out, np.uint32), tickets)
        assert again.download(1, np.uint32)[0] == 4 * (256 + 192)


@pytest.mark.parametrize("seed", [None, 3])
@pytest.mark.parametrize(
    ("name", "options", "reason"),
    [
        ("hangs", {}, "hangs"),
        ("faults", {}, "access fault"),
        ("counts", {"max_instructions": 3_000_000}, "instruction limit"),
        ("counts", {"timeout": 0.01}, "time limit"),
    ],
)
def test_a_failed_run_fails_in_the_same_way(stage, tmp_path, name, options, reason, seed):
    with pytest.raises(etdist.KernelError, match=reason) as first:
        stage(name).launch(seed=seed, **options)
    first.value.run.save(tmp_path / "r")
    with pytest.raises(type(first.value)) as second:
        etdist.replay(tmp_path / "r")
    assert str(second.value) == str(first.value)
    assert ending(second.value.run) == ending(first.value.run)


def test_an_interrupted_run_replays_up_to_the_interruption(stage):
    with pytest.raises(KeyboardInterrupt) as first:
        stage("counts").launch(progress=interrupt)
    with pytest.raises(etdist.KernelError, match="interrupted") as second:
        etdist.replay(first.value.run)
    assert [str(second.value)] == first.value.__notes__
    assert ending(second.value.run) == ending(first.value.run)


def test_a_replay_that_is_stopped_early_writes_back_and_is_itself_a_record(stage, monkeypatch):
    with pytest.raises(etdist.KernelError) as whole:
        stage("counts").launch(max_instructions=1_000_000_000)
    monkeypatch.setattr("etdist.driver.session.PROGRESS_SECONDS", 0.001)

    def interrupt_once_counting(instructions):
        if instructions > 1_000_000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as part:
        etdist.replay(whole.value.run, progress=interrupt_once_counting)
    assert part.value.run.instructions < whole.value.run.instructions
    assert part.value.run.download(0, np.uint32)[1::16].any()
    with pytest.raises(etdist.KernelError, match="interrupted") as again:
        etdist.replay(part.value.run)
    assert ending(again.value.run) == ending(part.value.run)


def test_a_replay_can_add_checking(stage, tmp_path):
    checked = stage("shares").launch(seed=2, check=True)
    stage("shares").launch(seed=2).save(tmp_path / "r")
    again = etdist.replay(tmp_path / "r", check=True)
    assert checked.races
    assert list(map(str, again.races)) == list(map(str, checked.races))
    assert again.job.new_buffers == checked.job.new_buffers != frozenset()


def test_a_schedule_repeats_the_cycle_counter(stage, tmp_path):
    clock = stage("cycles")
    first, second = clock.launch(), clock.launch()
    assert first.prints != second.prints
    assert clock.launch(replay=second.schedule).prints == second.prints
    second.save(tmp_path / "r")
    assert etdist.replay(tmp_path / "r").prints == second.prints


def test_a_schedule_works_on_new_values_and_a_divergence_changes_nothing(stage):
    work = stage("works")
    upload = work.device.upload
    run = work.launch(upload(np.uint32([10, 1])))
    work.launch(upload(np.uint32([10, 2])), replay=run.schedule)
    with pytest.raises(etdist.Divergence, match=r"at step \d+ of \d+: shire 1 "):
        work.launch(upload(np.uint32([11, 3])), replay=run.schedule)
    assert set(work.device.download(work.out, np.uint32)[::16]) == {2}
    assert set(work.launch(upload(np.uint32([11, 4]))).download(0, np.uint32)[::16]) == {4}


def test_a_schedule_that_cannot_be_followed_is_refused(stage):
    race = stage("tickets")
    schedule = race.launch(shires=0b10).schedule
    for options, reason in [
        ({"replay": schedule}, "for the shires 0x2, not 0x3"),
        ({"replay": schedule, "shires": 0b01}, "for the shires 0x2, not 0x1"),
        ({"replay": schedule, "shires": 0b10, "seed": 0}, "not both"),
        ({"replay": "bug.etrun"}, "a run's `schedule`"),
        ({"replay": replace(schedule, log=schedule.log[:-1])}, "not a list"),
    ]:
        with pytest.raises(etdist.InputError, match=reason):
            race.launch(**options)
    with pytest.raises(etdist.Divergence, match="the schedule ends"):
        race.launch(shires=0b10, replay=replace(schedule, log=schedule.log[:32]))


def test_a_run_knows_only_its_own_buffers(stage):
    race = stage("tickets")
    run = race.launch()
    for buffer in (2, -1, "out", race.device.alloc(8)):
        with pytest.raises(etdist.InputError, match="buffer"):
            run.download(buffer)
    with pytest.raises(etdist.InputError, match="a Run or a record's path"):
        etdist.replay(run.schedule)


def test_a_partial_write_replays_whatever_its_shire_wrote_before(device, tmp_path):
    source = tmp_path / "partial.c"
    source.write_text("""
        long entry_point(long *args) {
            asm volatile("shg %0, (%1)" :: "r"(args[1]), "r"(args[0]));
            return 0;
        }""")
    kernel, line = device.load(source), device.alloc(64)
    device.launch(kernel, np.array([line.address, 7]), shires=1)
    run = device.launch(kernel, np.array([line.address + 8, 9]), shires=1)
    assert list(etdist.replay(run).download(line, np.uint16)[:5]) == [7, 0, 0, 0, 9]


def test_a_record_may_have_its_arguments_anywhere_in_memory(stage, tmp_path):
    race = stage("tickets")
    arguments = race.device.upload(np.uint64([race.out.address, race.shared.address]))
    kernel, options = race.launch().job.kernel, LaunchOptions()
    launch = Launch(kernel=kernel, arguments=arguments.address, shire_mask=1, options=options)
    run = race.device._dispatcher.run(launch)
    run.save(tmp_path / "r")
    again = etdist.replay(tmp_path / "r")
    assert (again.job.entry.arguments, ending(again)) == (arguments.address, ending(run))
