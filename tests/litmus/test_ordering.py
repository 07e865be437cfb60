"""A missing fence or wait shows under some seed. Seeds sample schedules; they prove nothing."""

import pytest

SEEDS = (None, *range(50))


@pytest.mark.parametrize(
    ("home", "write", "can_be_stale"),
    [
        (None, "store data, 1; fence", True),
        (None, "store data, 1; fence; evict data, L3", True),
        (None, "store data, 1; fence; evict data, L3; fence", True),
        (None, "store data, 1; fence; evict data, L3; wait_cacheops", False),
        (None, "storeg data, 1", True),
        (None, "storeg data, 1; wait_cacheops", True),
        (None, "storeg data, 1; fence", False),
        (None, "amoswapg data, 1", False),
        (None, "store_line data, 1; wait_store", True),
        (None, "store_line data, 1; wait_store; evict data, L3; wait_cacheops", False),
        (None, "store_line data, 1; wait_store; drain", False),
        (0, "store data, 1; fence; evict data, L2", True),
        (0, "store data, 1; fence; evict data, L2; wait_cacheops", False),
        (0, "store_line data, 1", True),
        (0, "store_line data, 1; wait_store", False),
        (1, "storeg data, 1", True),
        (1, "storeg data, 1; fence", False),
        (1, "amoswapg data, 1", False),
        (3, "storeg data, 1", True),
        (3, "storeg data, 1; fence", False),
    ],
)
@pytest.mark.parametrize(
    ("send", "receive"), [("amoswapg flag, 1", "until flag, 1"), ("signal shire1", "wait_credit")]
)
def test_a_message_can_arrive_before_its_data(litmus, home, write, send, receive, can_be_stale):
    linger = "delay 20000" if home == 0 else ""  # a hart's return lands what it has not awaited
    outcomes = litmus(
        home=home,
        seeds=SEEDS,
        shire0=f"{write}; {send}; {linger}",
        shire1=f"loadg a0, data; {receive}; fence; loadg a1, data",
    )
    assert outcomes.seen(a1=0) == can_be_stale, outcomes.with_seeds()


@pytest.mark.parametrize(("wait", "can_be_stale"), [("", True), ("wait_cacheops", False)])
def test_a_reader_must_wait_for_its_own_evict(litmus, wait, can_be_stale):
    outcomes = litmus(
        shire0=f"load a0, data; storeg data, 1; fence; evict data, L3; {wait}; load a1, data"
    )
    assert outcomes.seen(a1=0) == can_be_stale, outcomes.with_seeds()


@pytest.mark.parametrize(("wait", "can_be_stale"), [("", True), ("wait_load", False)])
@pytest.mark.parametrize(
    "read", ["tensor_load data; {}; loaded a0, data", "tensor_load_l2 data; {}; load a0, copy"]
)
def test_a_tensor_load_lands_by_its_wait(litmus, read, wait, can_be_stale):
    outcomes = litmus(shire0=f"storeg data, 1; fence; {read.format(wait)}")
    assert outcomes.seen(a0=0) == can_be_stale, outcomes.with_seeds()
    assert outcomes.seen(a0=1)


@pytest.mark.parametrize("home", [None, 0, 2])
@pytest.mark.parametrize(("fence", "can_both_miss"), [("", True), ("fence", False)])
def test_two_shires_can_miss_each_others_stores(litmus, home, fence, can_both_miss):
    outcomes = litmus(
        home=home,
        seeds=SEEDS,
        shire0=f"storeg data, 1; {fence}; loadg a0, flag",
        shire1=f"loadg a2, data; storeg flag, 1; {fence}; loadg a1, data",
    )
    assert outcomes.seen(a0=0, a1=0) == can_both_miss, outcomes.with_seeds()


@pytest.mark.parametrize("home", [None, 0, 1])
def test_stores_to_one_line_keep_their_order_without_a_fence(litmus, home):
    outcomes = litmus(
        home=home,
        seeds=SEEDS,
        shire0="storeg data, 1; storeg data, 2; amoswapg beside, 1",
        shire1="until beside, 1; loadg a0, data",
    )
    assert outcomes.of("a0") == outcomes.of("data") == {2}


def test_seeds_reach_every_order_of_three_shires(litmus):
    outcomes = litmus(**{f"shire{n}": f"amoaddg a{n}, data, 1" for n in range(3)}, seeds=SEEDS)
    orders = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
    assert all(outcomes.seen(a0=a0, a1=a1, a2=a2) for a0, a1, a2 in orders), outcomes.with_seeds()


# Makes the page one that the shire has fetched, whatever its home.
FETCH = "amoaddg a7, fourth, 1; loadg a6, data"


@pytest.mark.parametrize("home", [None, 2, 3])
@pytest.mark.parametrize("write", ["storeg data, 1", "store_line data, 1; wait_store"])
@pytest.mark.parametrize("read", ["loadg", "amoorg", "load"])
def test_what_one_hart_has_read_from_its_home_every_hart_can_read(litmus, home, write, read):
    outcomes = litmus(
        home=home,
        shire0=f"{FETCH}; {write}; signal sibling",
        sibling=f"wait_credit; {read} a0, data; fence; signal shire1",
        shire1="wait_credit; loadg a1, data",
        shire2="",
    )
    assert outcomes.of("a0") == outcomes.of("a1") == {1}, outcomes.with_seeds()


@pytest.mark.parametrize("home", [None, 0, 3])
@pytest.mark.parametrize("write", ["storeg", "amoswapg"])
def test_two_shires_cannot_miss_each_others_stores_to_one_line(litmus, home, write):
    meet = "signal {}; wait_credit"
    outcomes = litmus(
        home=home,
        seeds=SEEDS,
        shire0=f"{FETCH}; {meet.format('shire1')}; {write} data, 1; loadg a0, beside",
        shire1=f"{FETCH}; {meet.format('shire0')}; {write} beside, 1; loadg a1, data",
    )
    assert not outcomes.seen(a0=0, a1=0), outcomes.with_seeds()
