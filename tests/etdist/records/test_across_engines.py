import os

import pytest

import etdist

LAUNCHES = int(os.environ.get("ETDIST_RAY_LAUNCHES", 10))  # at least


def test_free_runs_on_ray_vary_and_each_replays_exactly(stage, tmp_path):
    race, outcomes = stage("tickets", "small", "ray"), set()
    for count in range(1, LAUNCHES + 100):
        counter = race.device.alloc(64)
        run = race.launch(counter)
        counter.free()
        tickets = race.device.download(race.out).tobytes()
        outcomes.add(tickets)
        run.save(tmp_path / "r")
        again = etdist.replay(tmp_path / "r")
        assert again.download(race.out).tobytes() == tickets
        assert (again.instructions, again.schedule) == (run.instructions, run.schedule)
        if count >= LAUNCHES and len(outcomes) >= 3:
            break
    print(f"{count} launches, {len(outcomes)} outcomes")
    assert len(outcomes) >= 3


def test_a_local_hang_replays_on_ray(stage):
    with pytest.raises(etdist.Deadlock) as first:
        stage("hangs").launch()
    with pytest.raises(etdist.Deadlock) as second:
        etdist.replay(first.value.run, engine="ray")
    assert str(second.value) == str(first.value)
    assert (second.value.run.download(0) == first.value.run.download(0)).all()
