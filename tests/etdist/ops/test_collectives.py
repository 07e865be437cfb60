"""Every collective against NumPy, on random shapes, types, views, placements, masks and cards."""

import re

import numpy as np
import pytest

import etdist
from etdist import ops
from etdist.ops import collectives
from tests.etdist.ops.drawing import (
    FLOATS,
    MEMORIES,
    SEEDS,
    Drawer,
    assert_close,
    expanded,
    quantized,
)


@pytest.fixture(params=[(cards, seed) for cards in (1, 2, 3) for seed in range(SEEDS - 1)], ids=str)
def draw(request, machine):
    """As the fixture of the operators, with `cards` that are some of the machine's."""
    rng = np.random.default_rng([*request.node.name.encode()])
    drawer = Drawer(rng, machine[0])
    drawer.cards = [machine[int(i)] for i in rng.permutation(3)[: request.param[0]]]
    seed = drawer.pick([None, 1])
    with machine.watch(check=True, seed=seed) as program, ops.on_shires(int(rng.integers(1, 4))):
        yield drawer
    assert not program.races, program.races[0]


def addends(draw, shape):
    dtype = draw.pick(FLOATS)
    parts, values = zip(*(draw.array(shape, dtype, device=at) for at in draw.cards), strict=True)
    return parts, sum(values)


def assert_on_cards(draw, results, expected, compare=np.testing.assert_array_equal):
    assert [each.device for each in results] == draw.cards
    for result, values in zip(results, expected, strict=True):
        compare(result, values)


def test_shard_and_broadcast(draw):
    for _ in range(4):
        x, values = draw.array(draw.shape(), draw.pick(FLOATS), device=draw.pick(draw.cards))
        x, axis = draw.pick([x, x, values.astype(x.dtype)]), int(draw.rng.integers(x.ndim))
        parts = ops.shard(x, draw.cards, axis, memory=draw.pick(MEMORIES))
        assert_on_cards(draw, parts, np.array_split(values, len(draw.cards), axis))
        assert_on_cards(draw, ops.broadcast(x, draw.cards), [values] * len(draw.cards))


def test_q8_0_is_cut_between_its_blocks_and_joined_again(draw):
    values = draw.rng.standard_normal((draw.pick([1, 5]), 32 * draw.pick([2, 5])), np.float32)
    blocks = quantized(values)
    for x in values, blocks, ops.asarray(blocks, draw.cards[0]):
        axis = draw.pick([0, -1, -1])
        wholes = ops.all_gather(ops.shard(x, draw.cards, axis, dtype=ops.q8_0), axis)
        assert all(each.dtype is ops.q8_0 for each in wholes)
        assert_on_cards(draw, wholes, [expanded(blocks)] * len(wholes))


def test_all_gather_joins_uneven_parts(draw):
    for _ in range(3):
        shape, dtype = list(draw.shape()), draw.pick(FLOATS)
        axis, drawn = int(draw.rng.integers(len(shape))), []
        for card in draw.cards:
            shape[axis] = draw.pick([0, 1, 3, 17])
            drawn.append(draw.array(tuple(shape), dtype, device=card))
        parts, values = zip(*drawn, strict=True)
        assert_on_cards(draw, ops.all_gather(parts, axis), [np.concat(values, axis)] * len(parts))


def test_reduce_scatter(draw):
    for _ in range(3):
        parts, total = addends(draw, draw.shape())
        axis = int(draw.rng.integers(total.ndim))
        expected = np.array_split(total, len(parts), axis)
        assert_on_cards(draw, ops.reduce_scatter(parts, axis), expected, assert_close)


def test_all_reduce_gives_every_card_the_same_bits(draw, monkeypatch):
    for large in 1 << 20, 1 << 20, 0:
        monkeypatch.setattr(collectives, "LARGE_BYTES", large)
        parts, total = addends(draw, draw.shape(0))
        sums = ops.all_reduce(parts)
        assert_on_cards(draw, sums, [total] * len(parts), assert_close)
        assert len({np.asarray(each).tobytes() for each in sums}) == 1


def test_a_sender_may_write_again_at_once(draw):
    x = ops.ones(6, draw.cards[0])
    _, *copies = ops.broadcast(x, draw.cards)
    x[...] = 0
    assert [float(ops.sum(each)) for each in [x, *copies]] == [0] + [6] * len(copies)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("a + b", "on different cards"),
        ("ops.all_reduce(a)", "takes a list"),
        ("ops.all_reduce([a, a])", "two are on the same"),
        ("ops.all_reduce([a, b[:1]])", "one shape and type"),
        ("ops.all_gather([a, b.astype(ops.float16)])", "one type"),
        ("ops.reduce_scatter([a, b], axis=1)", "has no axis 1"),
        ("ops.shard(a, machine[0])", "give a Machine"),
        ("ops.shard(a, machine, unit=0)", "unit"),
        ("a.to_device(device)", "Machine"),
    ],
)
def test_a_mistake_is_named(machine, device, mistake, complaint):
    a, b = (ops.empty(4, card) for card in machine[:2])
    with pytest.raises(etdist.InputError, match=re.escape(complaint)):
        exec(mistake, {"ops": ops, "machine": machine, "device": device, "a": a, "b": b})
