"""Nothing snoops: a value moves only when the writer pushes it and the reader drops its copy."""

import pytest

TO_L2 = "fence; evict data, L2; wait_cacheops"
TO_L3 = "fence; evict data, L3; wait_cacheops"
FLUSH_TO_L2 = TO_L2.replace("evict", "flush")
FLUSH_TO_L3 = TO_L3.replace("evict", "flush")


def read_after_write(litmus, reader, write, read, home=None, before="load a0, data"):
    """What `read` gets, strictly after `write`, on a hart that has read the old value."""
    outcomes = litmus(
        home=home,
        seeds=(None, *range(6)),
        shire0=f"wait_credit; {write}; signal {reader}; wait_credit",
        **{reader: f"{before}; fence; signal shire0; wait_credit; {read}; fence; signal shire0"},
    )
    return outcomes.of("a1")


@pytest.mark.parametrize("reader", ["sibling", "neighbour"])
@pytest.mark.parametrize(
    ("publish", "refresh", "value"),
    [
        ("fence", "", 0),
        ("fence", TO_L2, 0),
        (TO_L2, "", 0),
        (TO_L2, FLUSH_TO_L2, 0),
        ("fence; evict data, L1; wait_cacheops", TO_L2, 0),
        (TO_L2, TO_L2, 1),
        (FLUSH_TO_L2, TO_L2, 1),
        (TO_L3, TO_L2, 1),
    ],
)
def test_within_a_shire_both_harts_must_reach_the_l2(litmus, reader, publish, refresh, value):
    write, read = f"store data, 1; {publish}", f"{refresh}; load a1, data"
    assert read_after_write(litmus, reader, write, read) == {value}


@pytest.mark.parametrize(
    ("publish", "refresh", "value"),
    [
        ("fence", TO_L3, 0),
        (TO_L2, TO_L3, 0),
        (TO_L3, "", 0),
        (TO_L3, TO_L2, 0),
        (TO_L3, FLUSH_TO_L3, 0),
        (TO_L3, f"{TO_L2}; prefetch data, L2; wait_prefetch", 0),
        (TO_L3, TO_L3, 1),
        (FLUSH_TO_L3, TO_L3, 1),
    ],
)
def test_between_shires_both_harts_must_reach_the_l3(litmus, publish, refresh, value):
    write, read = f"store data, 1; {publish}", f"{refresh}; load a1, data"
    assert read_after_write(litmus, "shire1", write, read) == {value}


@pytest.mark.parametrize("reader", ["sibling", "neighbour", "shire1"])
@pytest.mark.parametrize("home", [0, 1, 3], ids=["writer's", "shire 1's", "idle shire's"])
@pytest.mark.parametrize(
    ("publish", "refresh", "value"), [("fence", TO_L2, 0), (TO_L2, "", 0), (TO_L2, TO_L2, 1)]
)
def test_a_scratchpad_is_cached_in_the_l1_only(litmus, reader, home, publish, refresh, value):
    write, read = f"store data, 1; {publish}", f"{refresh}; load a1, data"
    assert read_after_write(litmus, reader, write, read, home) == {value}


@pytest.mark.parametrize(
    ("reader", "write", "read", "value"),
    [
        ("sibling", "store", "loadl", 0),
        ("sibling", "storel", "load", 0),
        ("sibling", "storel", "loadl", 1),
        ("sibling", "storel", "loadg", 0),
        ("sibling", "storeg", "loadl", 0),
        ("sibling", "storeg", "loadg", 1),
        ("shire1", "storel", "loadl", 0),
        ("shire1", "storel", "loadg", 0),
        ("shire1", "storeg", "load", 0),
        ("shire1", "storeg", "loadl", 0),
        ("shire1", "storeg", "loadg", 1),
        ("shire1", "amoswapg", "loadg", 1),
        ("shire1", "amoaddg", "loadg", 1),
    ],
)
def test_local_and_global_accesses_meet_only_their_own_kind(litmus, reader, write, read, value):
    seen = read_after_write(litmus, reader, f"{write} data, 1; fence", f"{read} a1, data")
    assert seen == {value}


@pytest.mark.parametrize("home", [0, 1, 3])
@pytest.mark.parametrize("write", ["storeg", "amoswapg", "amoaddg"])
def test_global_accesses_to_a_scratchpad_need_no_cache_op(litmus, home, write):
    write = f"{write} data, 1; fence"
    assert read_after_write(litmus, "shire1", write, "loadg a1, data", home) == {1}


@pytest.mark.parametrize(("refresh", "value"), [("", 0), (TO_L3, 1)])
def test_a_prefetch_leaves_a_copy_that_goes_stale(litmus, refresh, value):
    write, read = "storeg data, 1; fence", f"{refresh}; load a1, data"
    before = "prefetch data, L2; wait_prefetch"
    assert read_after_write(litmus, "shire1", write, read, before=before) == {value}


@pytest.mark.parametrize(("lines", "value"), [(6, 0), (8, 1)])
def test_four_newer_lines_in_its_set_push_a_line_out_of_the_l1(litmus, lines, value):
    write = f"store data, 1; read_lines elsewhere, {lines}"
    assert read_after_write(litmus, "sibling", write, "loadl a1, data") == {value}


@pytest.mark.parametrize(
    ("publish", "read", "value"),
    [
        ("", "loadl a0, data", 0),
        ("", "loadg a0, data", 0),
        ("", "tensor_load data; wait_load; loaded a0, data", 0),
        (TO_L2, "loadl a0, data", 1),
        (TO_L2, "tensor_load data; wait_load; loaded a0, data", 1),
        (TO_L2, "loadg a0, data", 0),
        (TO_L2, "tensor_load_l2 data; wait_load; load a0, copy", 0),
        (TO_L3, "loadg a0, data", 1),
        (TO_L3, "tensor_load_l2 data; wait_load; load a0, copy", 1),
    ],
)
def test_a_hart_can_miss_its_own_store(litmus, publish, read, value):
    outcomes = litmus(shire0=f"store data, 1; fence; {publish}; {read}", seeds=(None, *range(8)))
    assert outcomes.of("a0") == {value}, outcomes.with_seeds()
