"""A spin costs little while it waits, ends when it may, and is a hang when it cannot."""

import pytest

import etdist

SOURCE = "spins.c"
SPINNERS = 126
SPINS = ["in_dram", "in_l2scp", "on_either", "on_eight"]
each_seed = pytest.mark.parametrize("seed", [None, 1, 2])


@each_seed
@pytest.mark.parametrize("kernel", SPINS)
def test_a_spin_ends_with_its_flag_and_hangs_without(launch, kernel, seed):
    assert launch(SOURCE, kernel, seed=seed)[:4] == (SPINNERS, 0, [], None)
    assert isinstance(launch(SOURCE, kernel, 1, seed).failure, etdist.Deadlock)


@pytest.mark.parametrize("kernel", ["in_l2scp", "on_either"])
def test_other_changes_do_not_wake_a_spin(launch, kernel):
    assert launch(SOURCE, kernel, seed=1).instructions < SPINNERS * 200


def test_a_loop_over_flags_does_not_use_up_its_turns(launch):
    assert launch(SOURCE, "on_eight", seed=1).instructions < SPINNERS * 100 * 200


@each_seed
@pytest.mark.parametrize("way", ["credit", "barrier", "local_atomic", "load"])
def test_a_spin_notices_more_than_its_global_atomics(launch, way, seed):
    assert launch(SOURCE, f"or_a_{way}", seed=seed, check=False).is_right


def test_a_sleeping_spin_is_seen_to_miss_a_store(launch):
    [race] = launch(SOURCE, "misses_a_plain_store").races
    assert "evict_va to L3" in race.missing


@each_seed
@pytest.mark.parametrize("delay", [1, 37, 3001, 20_011])
def test_a_spin_round_a_delay_loop_is_a_hang(launch, delay, seed):
    limit = 128 * (1 << 20) * (1 + delay // 2000)
    outcome = launch(SOURCE, "round_a_delay", delay, seed, check=False, max_instructions=limit)
    assert isinstance(outcome.failure, etdist.Deadlock)


def test_slow_progress_is_no_hang(launch):
    assert launch(SOURCE, "counts_in_memory").is_right


@pytest.mark.parametrize("seed", [None, *range(12)])
@pytest.mark.parametrize(
    ("kernel", "delays"),
    [
        ("rises_in_mid_turn", [0, 3000, 30_000, 300_000]),
        ("rises_in_a_delay", range(400_000, 700_000, 9011)),
        ("evicted_in_mid_turn", [0]),
    ],
)
def test_a_spin_does_not_sleep_through_a_change_after_its_poll(launch, kernel, delays, seed):
    for delay in delays:
        assert launch(SOURCE, kernel, delay, seed, check=False).is_right
