import pytest

SOURCE = "subtle.c"
SEEDS = [None, 1, 2]
FINDINGS = [
    ("global_data", 1, "data race"),
    ("local_data", 1, "data race"),
    ("load_then_store", 1, "data race"),
    ("reset_beside_additions", 1, "data race"),
    ("reset_beside_arrivals", 1, "data race"),
    ("two_flags_in_a_line", 1, "data race"),
    ("statistics_order_nothing", 1, "data race"),
    ("many_readers", 1, "data race"),
    ("same_value", 1, "data race"),
    ("same_value", 2, "false sharing"),
    ("same_value_then_another", 1, "data race"),
    ("displaced_writer", 1, "stale read"),
    ("displaced_reader", 1, "stale read"),
    ("blank_stack", 1, "uninitialised read"),
    ("blank_counter", 1, "uninitialised read"),
]
CLEAN = [
    *dict.fromkeys(row[0] for row in FINDINGS),
    "last_arrival",
    "flag_read_once",
    "works_while_it_waits",
    "same_values_in_turn",
]


@pytest.mark.parametrize(("kernel", "bug", "kind"), FINDINGS)
def test_the_bug_is_found_under_every_seed(launch, kernel, bug, kind):
    for seed in SEEDS:
        outcome = launch(SOURCE, kernel, bug, seed)
        assert outcome.reports(kind), (seed, outcome)


def test_the_last_ticket_but_one_does_not_come_after_a_straggler(launch):
    assert launch(SOURCE, "last_arrival", 1).reports("data race")


@pytest.mark.parametrize("kernel", CLEAN)
@pytest.mark.parametrize("build", ["clang -O2", "gcc -O0"])
def test_the_fixed_kernel_is_right_and_clean(launch, kernel, build):
    for seed in SEEDS:
        outcome = launch(SOURCE, kernel, seed=seed, build=build)
        assert outcome.is_right and not outcome.races, (seed, outcome)
