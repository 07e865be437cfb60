"""Several cards: copies and events between them, one clock, one check and one record."""

import numpy as np
import pytest
from pytest import approx

import etdist
from etdist.examples.problem import KERNELS

MB = 1 << 20
WORDS = np.arange(256, dtype=np.uint32)
WAITER = """
#include <etsoc/isa/atomic.h>
#include <platform.h>
struct arguments { uint32_t *flag; };
int64_t entry_point(const struct arguments *args) {
    while (!atomic_load_global_32(args->flag)) {}
    return 0;
}
"""


@pytest.fixture
def machine():
    with etdist.Machine(cards=3, config="tiny") as machine:
        yield machine


def double(card, stream, words, doubled):
    return stream.launch(card.load(KERNELS / "vecadd.c"), [words, words, doubled, len(WORDS)])


def ring(machine):
    """Each card doubles what the one before it sends. Gives the last card's result."""
    streams = [card.stream() for card in machine]
    inputs, outputs = ([card.upload(WORDS * 0) for card in machine] for _ in range(2))
    done = streams[0].write(inputs[0], WORDS)
    for number, (card, stream) in enumerate(zip(machine, streams, strict=True)):
        stream.wait_for(done)
        if number:
            stream.copy(inputs[number], outputs[number - 1])
        done = double(card, stream, inputs[number], outputs[number])
    done.wait()
    return outputs


def test_each_card_has_memory_of_its_own(machine):
    buffers = [card.upload(WORDS + number) for number, card in enumerate(machine)]
    assert len(machine) == 3 and len({buffer.address for buffer in buffers}) == 1
    assert [np.asarray(buffer)[0] for buffer in buffers] == [0, 1, 2]


@pytest.mark.parametrize("asked", range(3))
def test_any_card_copies_between_two(machine, asked):
    source, target = machine[0].upload(WORDS), machine[1].upload(WORDS * 0)
    machine[asked].copy(target, source, offset=8, source_offset=40, nbytes=8)
    assert np.asarray(target)[:5].tolist() == [0, 0, 10, 11, 0]


@pytest.mark.parametrize("options", [{}, {"seed": 3}, {"timing": True}, {"check": True}])
def test_events_and_copies_order_the_cards(machine, options):
    with machine.watch(**options) as program:
        outputs = ring(machine)
    assert (np.asarray(outputs[-1]) == 8 * WORDS).all()
    assert len(program.runs) == 3 and not program.races
    assert "2,048 bytes between cards" in str(program)


def test_a_failed_copy_fails_its_stream(machine):
    source, target, stream = machine[0].alloc(8), machine[1].alloc(4), machine[2].stream()
    stream.copy(target, source)
    skipped = stream.download(machine[2].alloc(4))
    with pytest.raises(etdist.InputError, match="8 bytes at offset 0 do not fit"):
        stream.wait()
    with pytest.raises(etdist.Aborted):
        skipped.wait()


def test_another_machine_is_out_of_reach(machine):
    with etdist.Machine(2, "tiny") as other:
        with pytest.raises(etdist.InputError, match="belongs to another Device"):
            machine[0].copy(machine[0].alloc(4), other[1].alloc(4))
        with pytest.raises(etdist.InputError, match="belongs to another Device"):
            machine[0].stream().wait_for(other[0].stream().download(other[0].alloc(4)))


@pytest.mark.parametrize("cards", [0, 65, "two"])
def test_the_number_of_cards_is_checked(cards):
    with pytest.raises(etdist.InputError, match="cards"):
        etdist.Machine(cards, "tiny")


@pytest.mark.parametrize("seed", [None, 1])
def test_a_kernel_can_wait_for_what_another_card_computes(machine, tmp_path, seed):
    (tmp_path / "waiter.c").write_text(WAITER)
    waiter, flag = machine[1].load(tmp_path / "waiter.c"), machine[1].alloc(4)
    words, stream = machine[0].upload(WORDS + 1), machine[0].stream()
    with machine.watch(seed=seed):
        waiting = machine[1].stream().launch(waiter, [flag], shires=1)
        double(machine[0], stream, words, words)
        stream.copy(flag, words, nbytes=4)
        waiting.wait()
    assert machine[1].download(flag, np.uint32) == 2


def test_a_hang_reaches_the_card_that_waits_for_it(machine, tmp_path):
    (tmp_path / "waiter.c").write_text(WAITER)
    waiter, stream = machine[1].load(tmp_path / "waiter.c"), machine[0].stream()
    stream.wait_for(machine[1].stream().launch(waiter, [machine[1].alloc(4)], shires=1))
    with pytest.raises(etdist.Deadlock):
        stream.wait()


def test_closing_ends_streams_that_wait_for_each_other(tmp_path):
    (tmp_path / "waiter.c").write_text(WAITER)
    with etdist.Machine(2, "tiny") as machine:
        waiter, flag = machine[1].load(tmp_path / "waiter.c"), machine[1].alloc(4)
        stream = machine[0].stream()
        stream.wait_for(machine[1].stream().launch(waiter, [flag], shires=1))
        copy = stream.copy(machine[0].alloc(4), flag)
    with pytest.raises(etdist.Aborted):
        copy.wait()


def test_cards_run_at_once_on_one_clock(machine):
    kernels = [card.load(KERNELS / "hello.c") for card in machine]
    with machine.watch(timing=True) as program:
        for card, kernel in zip(machine, kernels, strict=True):
            card.stream().launch(kernel)
    assert program.seconds == approx(max(run.seconds for run in program.runs))


@pytest.mark.parametrize(("pairs", "turns"), [([(1, 0), (2, 1), (0, 2)], 1), ([(1, 0), (2, 0)], 2)])
def test_a_copy_takes_the_way_out_of_one_card_and_into_another(machine, pairs, turns):
    targets, sources = ([card.alloc(MB) for card in machine] for _ in range(2))
    with machine.watch(timing=True) as program:
        for target, source in pairs:
            machine[target].stream().copy(targets[target], sources[source])
    timing = machine.config.timing
    slower = min(timing["pcie_in_gbps"], timing["pcie_out_gbps"]) * 1e9
    assert program.seconds == approx(timing["pcie_ns"] / 1e9 + turns * MB / slower)


def test_a_copy_that_does_not_wait_for_its_source_is_a_race(machine):
    words, doubled = machine[0].upload(WORDS), machine[0].upload(WORDS)
    target, first, second = machine[1].upload(WORDS), machine[0].stream(), machine[1].stream()
    with machine.watch(check=True) as program:
        double(machine[0], first, words, doubled)
        second.copy(target, doubled)
    [race] = program.races
    assert {site.action for site in race.sites} == {"download", "write"}


def test_one_record_has_all_cards(machine, tmp_path):
    with machine.watch() as program:
        outputs = ring(machine)
        double(machine[0], machine[0].stream(), outputs[0], outputs[0])
    program.save(tmp_path / "ring.etrun")
    again = etdist.replay(tmp_path / "ring.etrun")
    for each in program, again:
        assert [each.download(buffer, np.uint32)[1] for buffer in outputs] == [4, 4, 8]
    third = etdist.replay(tmp_path / "ring.etrun", launch=2)
    assert third.instructions == program.runs[2].instructions
    assert not program.hunt(1).failure
