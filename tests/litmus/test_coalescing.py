"""Tensor stores wait in the writer's L2 in 16-byte pieces, until their line is whole."""

import pytest

OTHER_PIECES = "store_piece beside, 1; store_piece third, 1; store_piece fourth, 1; wait_store"


def seen_by_another_shire(litmus, write):
    """After all that `write` has sent is in the L3, while the writer's shire still runs."""
    outcomes = litmus(
        seeds=(None, *range(6)),
        shire0=f"{write}; storeg flag, 1; fence; signal shire1; wait_credit",
        shire1="wait_credit; loadg a1, data; signal shire0",
    )
    assert outcomes.of("data") == {1}, "the end of the kernel drains the buffer"
    return outcomes.of("a1")


@pytest.mark.parametrize(
    ("then", "value"),
    [
        ("", 0),
        ("fence", 0),
        ("store_piece beside, 1; store_piece third, 1; wait_store", 0),
        (OTHER_PIECES, 1),
        ("drain", 1),
        ("evict data, L3; wait_cacheops", 1),
        ("flush data, L3; wait_cacheops", 1),
        ("load a2, beside", 1),
        ("amoaddl beside, 1", 1),
    ],
)
def test_what_pushes_a_partial_line_out(litmus, then, value):
    assert seen_by_another_shire(litmus, f"store_piece data, 1; wait_store; {then}") == {value}


def test_a_whole_line_leaves_at_once(litmus):
    assert seen_by_another_shire(litmus, "store_line data, 1; wait_store") == {1}


def test_a_piece_takes_a_dirty_line_with_it(litmus):
    assert seen_by_another_shire(litmus, "storel data, 1; store_piece beside, 1; wait_store") == {1}


def test_a_clean_line_turns_into_a_partial_one(litmus):
    outcomes = litmus(
        shire0="loadl a0, data; signal shire1; wait_credit; store_piece data, 1; wait_store",
        shire1="wait_credit; storeg beside, 1; fence; signal shire0",
    )
    assert outcomes.of("data") == outcomes.of("beside") == {1}


@pytest.mark.parametrize("home", [None, 0, 3])
def test_shires_may_share_a_line_by_pieces(litmus, home):
    outcomes = litmus(home=home, shire0="store_piece data, 1", shire1="store_piece beside, 2")
    assert (outcomes.of("data"), outcomes.of("beside")) == ({1}, {2})


@pytest.mark.parametrize(
    ("home", "then", "value"), [(None, "", 1), (0, "", 1), (3, "", 0), (3, "drain", 1)]
)
def test_the_writers_shire_sees_a_piece_unless_it_is_for_a_remote_scratchpad(
    litmus, home, then, value
):
    outcomes = litmus(
        home=home,
        shire0=f"store_piece data, 1; wait_store; {then}; signal sibling",
        sibling="wait_credit; load a0, data",
    )
    assert outcomes.of("a0") == {value}
