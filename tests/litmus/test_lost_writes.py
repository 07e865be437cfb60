"""Write-backs carry whole lines, and each level has its own copy for atomics to act on."""

import pytest

TO_L2 = "fence; evict data, L2; wait_cacheops"
TO_L3 = "fence; evict data, L3; wait_cacheops"


@pytest.mark.parametrize(
    ("other", "store", "home", "loses_one"),
    [
        ("sibling", "store", None, True),
        ("neighbour", "store", None, True),
        ("shire1", "store", None, True),
        ("sibling", "store", 0, True),
        ("shire1", "store", 0, True),
        ("sibling", "storel", None, False),
        ("neighbour", "storel", None, False),
        ("shire1", "storel", None, True),
        ("shire1", "storeg", None, False),
        ("shire1", "storeg", 0, False),
        ("shire1", "amoswapg", None, False),
    ],
)
def test_harts_that_write_parts_of_one_line(litmus, other, store, home, loses_one):
    outcomes = litmus(
        home=home,
        shire0=f"{store} data, 1; fence; signal {other}; wait_credit",
        **{other: f"{store} beside, 1; fence; signal shire0; wait_credit"},
    )
    assert outcomes.seen(data=1, beside=1) != loses_one, outcomes.with_seeds()
    assert outcomes.seen(data=1, beside=0) == loses_one, outcomes.with_seeds()
    assert outcomes.seen(data=0, beside=1) == loses_one, outcomes.with_seeds()
    assert not outcomes.seen(data=0, beside=0), outcomes.with_seeds()


@pytest.mark.parametrize("other", ["sibling", "shire1"])
def test_a_line_each_loses_nothing(litmus, other):
    outcomes = litmus(shire0="store data, 1", **{other: "store elsewhere, 1"})
    assert outcomes.of("data") == outcomes.of("elsewhere") == {1}


@pytest.mark.parametrize(
    ("other", "publish", "is_safe"),
    [
        ("sibling", "fence", False),
        ("sibling", TO_L2, True),
        ("shire1", TO_L2, False),
        ("shire1", TO_L3, True),
    ],
)
def test_taking_turns_at_a_line_needs_an_evict(litmus, other, publish, is_safe):
    outcomes = litmus(
        shire0=f"store data, 1; {publish}; signal {other}; wait_credit",
        **{other: "wait_credit; store beside, 1; fence; signal shire0"},
    )
    assert (outcomes.of("data") == outcomes.of("beside") == {1}) == is_safe, outcomes.with_seeds()


@pytest.mark.parametrize(
    "write",
    ["storel beside, 2", "storeg beside, 2", "amoaddg beside, 2", "store_piece beside, 2"],
)
@pytest.mark.parametrize(("publish", "value"), [("fence", 0), (TO_L3, 2)])
def test_a_dirty_copy_undoes_a_write_that_went_round_it(litmus, write, publish, value):
    program = f"store data, 1; {publish}; {write}; fence; wait_store"
    outcomes = litmus(shire0=program, seeds=(None, *range(8)))
    assert (outcomes.of("data"), outcomes.of("beside")) == ({1}, {value})


@pytest.mark.parametrize(
    ("other", "first", "second", "home", "totals"),
    [
        ("sibling", "amoaddl", "amoaddl", None, {33}),
        ("neighbour", "amoaddl", "amoaddl", None, {33}),
        ("shire1", "amoaddl", "amoaddl", None, {3, 30}),
        ("sibling", "amoaddg", "amoaddg", None, {33}),
        ("shire1", "amoaddg", "amoaddg", None, {33}),
        ("shire1", "amoaddg", "amoaddg", 0, {33}),
        ("shire1", "amoaddg", "amoaddg", 3, {33}),
    ],
)
def test_atomics_add_up_only_on_one_copy(litmus, other, first, second, home, totals):
    outcomes = litmus(
        home=home,
        shire0=f"{first} data, 1; {first} a0, data, 2; signal {other}; wait_credit",
        **{other: f"{second} data, 10; {second} a1, data, 20; signal shire0; wait_credit"},
    )
    assert outcomes.of("data") == totals, outcomes.with_seeds()


@pytest.mark.parametrize(("publish", "total"), [("", 1), (TO_L3, 11)])
def test_a_global_atomic_ignores_the_sum_in_the_l2(litmus, publish, total):
    outcomes = litmus(shire0=f"amoaddl a0, data, 1; {publish}; amoaddg a1, data, 10")
    assert outcomes.of("data") == {total}
