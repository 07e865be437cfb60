import pytest

SOURCE = "findings.c"
SEEDS = [None, *range(5)]

FINDINGS = [
    ("no_barrier", 1, "data race", "a barrier"),
    ("no_barrier", 2, "data race", "a barrier"),
    ("counter", 1, "mixed atomics", "global atomics"),
    ("counter", 2, "mixed atomics", "global atomics"),
    ("counter_for_each_shire", 1, "stale read", "evict_va to L3"),
    ("narrow_tensor_store", 1, "stuck in the coalescing buffer", "a drain"),
    ("global_stores", 1, "missing fence", "a fence after the write"),
    ("reader_waits", 1, "missing wait", "(tensor_wait 6) between"),
    ("reader_waits", 2, "stale read", "flush_va or evict_va to L2"),
    ("takes_turns_on_a_line", 1, "lost write", "evict_va to L3"),
    ("atomic_beside_a_store", 1, "lost write", "evict_va to L3"),
    ("joins_twice", 1, "barrier misuse", "a wait for a credit"),
    ("past_the_end", 1, "out of bounds", "byte 100 of the 100-byte buffer"),
    ("past_the_end", 2, "out of bounds", "byte 128 of the 100-byte buffer"),
    ("past_the_end", 3, "out of bounds", "memory in no buffer"),
    ("accumulates", 1, "uninitialised read", "byte 0 of the 100-byte buffer"),
    ("deep_stack", 1, "stack overflow", "into hart 4's"),
]


@pytest.mark.parametrize(("kernel", "bug", "kind", "words"), FINDINGS)
def test_the_bug_is_found_under_every_seed(launch, kernel, bug, kind, words):
    for seed in SEEDS:
        assert any(words in each for each in launch(SOURCE, kernel, bug, seed).reports(kind)), seed


@pytest.mark.parametrize(
    "kernel", [*dict.fromkeys(row[0] for row in FINDINGS), "evicts_for_nothing"]
)
def test_the_fixed_kernel_is_right_and_clean(launch, kernel):
    for seed in [None, *range(15)]:
        outcome = launch(SOURCE, kernel, seed=seed)
        assert outcome.is_right and not outcome.races, (seed, outcome)


@pytest.mark.parametrize(("each", "reports"), [(4096, 1), (8192, 0)])
def test_an_overflow_is_found_in_a_launchs_own_stacks(launch, each, reports):
    overflows = launch(SOURCE, "deep_stack", 1, stack_bytes=128 * each).reports("stack overflow")
    assert ["into hart 4's" in report for report in overflows] == [True] * reports


def test_a_tensor_store_needs_its_wait_before_the_signal(launch):
    for seed in SEEDS:
        [race] = launch(SOURCE, "narrow_tensor_store", 2, seed).races
        assert "tensor_wait" in race.missing


def test_a_race_between_writers_does_not_hide_a_stale_read(launch):
    assert {race.kind for race in launch(SOURCE, "two_bugs").races} == {"data race", "stale read"}


def test_checking_changes_no_result(launch):
    for seed in range(5):
        plain, checked = (launch(SOURCE, "no_barrier", 1, seed, check=on) for on in (False, True))
        assert (plain.right, plain.wrong, plain.races) == (checked.right, checked.wrong, [])
