import pytest

import etdist

SOURCE = "patterns.c"


@pytest.fixture
def hang(launch):
    def hang(kernel, bug=1, **options):
        failure = launch(SOURCE, kernel, bug, check=False, **options).failure
        assert isinstance(failure, etdist.Deadlock)
        return str(failure)

    return hang


@pytest.mark.parametrize("build", ["clang -O2", "clang -O0", "gcc -O0", "gcc -O2 -g"])
@pytest.mark.parametrize("bug", [1, 3])
def test_a_stale_poll_names_who_holds_the_new_value(hang, build, bug):
    report = hang("ring", bug, build=build)
    assert report.count("polls byte 0 of the 1024-byte buffer") == 1
    assert report.count("polls byte 64 of the 1024-byte buffer") == 1
    assert "that is stale: the L1 of hart 0 holds 2" in report
    assert f"evict_va to L2 after the write{' and in the loop' * (bug == 3)};" in report


def test_a_reader_that_keeps_its_copy_is_told_to_evict_it(hang):
    report = hang("ring", 2)
    assert "that is stale: the L2 of shire 0 holds" in report
    assert "missing: evict_va to L2 in the loop" in report


def test_a_shared_barrier_names_both_sites_and_counts(launch, line_of):
    failures = (launch(SOURCE, "pair_barrier", 1, seed, check=False).failure for seed in range(20))
    report = str(next(filter(None, failures)))
    assert f"for 2 harts at {line_of(SOURCE, 'pair_barrier', 'join(')}" in report
    assert "for 64 harts at chip.h:" in report


def test_a_chip_barrier_says_who_waits_and_how_far_the_count_got(hang):
    report = hang("counts_too_many_shires")
    assert "126 harts" in report and "waiting for a credit on counter 0" in report
    assert "which is 2 in L3" in report


@pytest.mark.parametrize("build", ["clang -O2", "clang -O0"])
def test_a_spin_on_a_counter_gives_its_value(hang, build):
    report = hang("spins_for_too_many_shires", build=build)
    assert "2 harts (0, 64)" in report
    assert "which is 2 in L3" in report and "stale" not in report


def test_two_tensor_partners_are_named(launch):
    failures = (launch(SOURCE, "two_partners", 1, seed, check=False).failure for seed in range(20))
    report = str(next(filter(None, failures)))
    assert "waiting to receive from its tensor partner, minion 0" in report
    assert "were ready at once" in report and "missing: a barrier" in report


def test_a_spin_that_counts_ends_at_the_limit_with_the_same_picture(launch):
    failure = launch("signals.c", "counts_while_it_waits", max_instructions=100_000).failure
    assert "instruction limit" in str(failure)
    assert "that is stale: the L1 of hart 0 holds 1" in str(failure)


def test_ctrl_c_shows_the_picture_and_leaves_the_device_usable(launch):
    def press_ctrl_c(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt) as caught:
        launch("signals.c", "counts_while_it_waits", progress=press_ctrl_c)
    assert "hart 1 (shire 0) at signals.c:" in caught.value.__notes__[0]
    assert launch(SOURCE, "publish").is_right
