import functools
import re
from pathlib import Path

import numpy as np
import pytest

import etdist

HARTS = 192
TILES = np.arange(16 * 16 * 7, dtype=np.float32)
PER_HART, PER_SHIRE = 0, 6
each_seed = pytest.mark.parametrize("seed", [None, 1, 2])


def members(first, size, stride):
    return list(range(first, first + size * stride, stride))


def mixed(values):
    return functools.reduce(lambda hash, value: (hash * 31 + value) % 2**32, values, 0)


@each_seed
@pytest.mark.parametrize(
    ("producers", "consumers", "capacity"),
    [
        pytest.param((1, 1, 1), (0, 1, 1), 1, id="siblings"),
        pytest.param((2, 1, 1), (40, 1, 1), 3, id="minions"),
        pytest.param((130, 1, 1), (5, 1, 1), 4, id="shires"),
        pytest.param((0, 3, 64), (1, 10, 20), 2, id="multicast"),
    ],
)
def test_a_buffer_keeps_its_order_as_it_wraps_around(play, producers, consumers, capacity, seed):
    out, _ = play("buffer", *producers, *consumers, capacity, 11, 11, seed=seed)
    expected = mixed(10 * i + part + 1 for i in range(11) for part in range(producers[1]))
    assert set(out[members(*consumers)]) == {expected}


def test_a_full_buffer_holds_up_its_producer(play):
    ends = 0, 1, 1, 64, 1, 1
    assert play("buffer", *ends, 3, 4, 1)[0][64] == 1
    with pytest.raises(etdist.Deadlock, match=r"hart 0 .*scenarios\.cpp"):
        play("buffer", *ends, 3, 5, 1)


def test_an_empty_buffer_holds_up_its_consumer_whatever_the_last_launch_left(play):
    ends = 0, 1, 1, 1, 1, 1
    assert play("buffer", *ends, 3, 2, 2)[0][1] == mixed([1, 11])
    with pytest.raises(etdist.Deadlock, match=r"hart 1 .*scenarios\.cpp"):
        play("buffer", *ends, 3, 1, 2)


@each_seed
@pytest.mark.parametrize(("links", "per"), [((5, 3, 64), PER_SHIRE), ((60, 9, 1), PER_HART)])
def test_buffers_form_a_chain(play, links, per, seed):
    out, _ = play("chain", *links, per, seed=seed)
    firsts = range(0, 100 * links[1], 100)
    assert out[members(*links)].tolist() == [mixed(range(first, first + 7)) for first in firsts]


def test_two_buffers_in_one_place_are_named(play):
    with pytest.raises(etdist.KernelFault, match=r"scenarios\.cpp") as failure:
        play("chain", 0, 3, 2, PER_SHIRE)
    assert "add Per::minion or Per::hart" in failure.value.run.prints[0][1]


@each_seed
@pytest.mark.parametrize(("layout", "shires"), [(0, "0120120"), (1, "0001112")])
def test_tiles_pass_through_each_layout(play, layout, shires, seed):
    out, prints = play("tiles", 7, layout, seed=seed)
    np.testing.assert_array_equal(out.view(np.float32), TILES)
    assert "".join(prints) == shires


def test_a_semaphore_counts(play):
    waiters = 3, 4, 50
    out, _ = play("semaphore", *waiters, HARTS - 1, 1, seed=1)
    assert np.flatnonzero(out).tolist() == members(*waiters)
    with pytest.raises(etdist.Deadlock):
        play("semaphore", *waiters, HARTS - 1, 2)


@each_seed
def test_a_port_reaches_a_group_round_after_round(play, seed):
    out, _ = play("port", 24, 3, seed=seed)
    firsts = [hart - hart % 24 for hart in range(HARTS)]
    assert out[:HARTS].tolist() == [mixed(range(first, first + 3)) for first in firsts]


GROUPS = [(7, 1, 1), (63, 2, 1), (1, 8, 25), (3, 13, 14), (0, HARTS, 1)]


@pytest.mark.parametrize("group", GROUPS, ids=str)
@pytest.mark.parametrize("via", range(3))
def test_reduce_keeps_the_members_order(play, group, via):
    out, _ = play("reduce", *group, via, seed=via)
    assert out[:3].tolist() == [mixed(hart + n for hart in members(*group)) for n in range(3)]


@pytest.mark.parametrize("group", GROUPS, ids=str)
def test_scan_keeps_the_members_order(play, group):
    harts = members(*group)
    out, _ = play("scan", *group, seed=3)
    assert out[harts].tolist() == [mixed(h + 2 for h in harts[:i]) for i in range(len(harts))]


@each_seed
@pytest.mark.parametrize("group", [(0, HARTS, 1), (60, 100, 1), (1, 96, 2), (62, 34, 2)], ids=str)
def test_a_port_reaches_whole_shires_and_parts_of_them(play, group, seed):
    out, _ = play("multicast", *group, seed=seed)
    assert np.flatnonzero(out).tolist() == members(*group)
    assert set(out[members(*group)]) == {mixed([1, 2, 3])}


@pytest.mark.parametrize("group", [*GROUPS, (5, 3, 64), (60, 2, 130)], ids=str)
def test_a_broadcast_gives_every_member_the_first_ones_value(play, group):
    out, _ = play("broadcast", *group, seed=group[1])
    assert set(out[members(*group)]) == {mixed(range(group[0], group[0] + 3))}


def test_a_broadcast_goes_on_from_shire_to_shire(play, chip):
    group = 3, 60, 29
    out, _ = play("broadcast", *group, on=chip, shires=0xFFFF_FF7F, seed=1)
    assert set(out[members(*group)]) == {mixed([3, 4, 5])}


@pytest.mark.parametrize("columns", [1, 3, 96])
def test_all_reduce_gives_every_member_the_whole_in_order(play, columns):
    out, _ = play("all_reduce", columns, seed=columns)
    wholes = [mixed(range(column + 1, HARTS + 1, columns)) for column in range(columns)]
    assert out[:HARTS].tolist() == wholes * (HARTS // columns)


def test_one_float_reaches_all_harts_in_about_the_time_of_a_barrier(chip):
    kernel = chip.load(Path(__file__).with_name("one_float.cc"))
    nothing, barrier, broadcast, emit = (
        chip.launch(kernel, [way], timing=True).cycles for way in range(4)
    )
    assert broadcast - nothing < 2 * (barrier - nothing)
    assert emit - nothing < 3 * (barrier - nothing)


@each_seed
def test_a_crowded_inbox_loses_nothing_and_keeps_each_senders_order(play, seed):
    senders = 5, 9, 21
    out, _ = play("inbox", *senders, 2, 5, 45, seed=seed)
    by_sender = sorted(out[:45].tolist(), key=lambda value: value // 100)
    assert by_sender == [100 * hart + i for hart in members(*senders) for i in range(5)]


def test_a_full_inbox_holds_up_its_sender(play):
    assert play("inbox", 1, 1, 1, 3, 4, 1)[0][0] == 100
    with pytest.raises(etdist.Deadlock, match=r"hart 1 .*scenarios\.cpp"):
        play("inbox", 1, 1, 1, 3, 5, 1)


@each_seed
@pytest.mark.parametrize(("count", "in_flight", "inbox"), [(0, 1, 1), (24, 1, 1), (72, 2, 4)])
def test_threads_get_through_full_inboxes(play, count, in_flight, inbox, seed):
    out, _ = play("threads", count, 4, 256, in_flight, inbox, seed=seed)
    visits = np.zeros(HARTS)
    visits[::63] = 2 * 3 * count / 4
    np.testing.assert_array_equal(out[:HARTS], visits)
    np.testing.assert_array_equal(out[HARTS : 2 * HARTS].view(np.float32), visits / 2)


def test_threads_from_one_home_spread_over_a_pool(play):
    pool = 70, 5, 20
    out, _ = play("pool", *pool, 35)
    assert out[members(*pool)].tolist() == [7] * 5


def test_the_size_of_a_threads_state_is_reported_and_limited(play):
    _, prints = play("threads", 1, 4, 256, 1, 1)
    size = int(re.fullmatch(r"flow: a thread's state is (\d+) of 256 bytes\n", prints[0])[1])
    with pytest.raises(etdist.KernelFault) as failure:
        play("threads", 1, 4, 64, 1, 1)
    assert f"state is {size} bytes, but state_bytes is 64" in str(failure.value.run.prints)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    list(
        enumerate(
            [
                "do not fit in the L2 scratchpad",
                "must make the same declarations",
                "declare everything before start",
                "item 1 has its home elsewhere",
                "no item 10 in an array of 10",
                "item 1 has no copy here",
                "only a consumer may wait",
                "needs a reserve() before it",
                "no hart of rank 192",
                "no slot 1, as 1 were declared",
                "call start() after the declarations",
            ]
        )
    ),
)
def test_a_mistake_is_named(play, mistake, complaint):
    with pytest.raises(etdist.KernelFault, match=r"scenarios\.cpp") as failure:
        play("misuse", mistake)
    assert complaint in failure.value.run.prints[0][1]


def test_a_thread_cannot_take_a_reference(device, tmp_path):
    source = tmp_path / "kernel.cpp"
    source.write_text("#include <etdist/flow.h>\nflow::Thread f(int &local) { co_return; }\n")
    with pytest.raises(etdist.InputError, match="a reference would point into the stack"):
        device.load(source)
