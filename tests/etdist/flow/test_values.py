import numpy as np
import pytest

import etdist

FLOATS = np.arange(16 * 16 * 7, dtype=np.float32)
each_seed = pytest.mark.parametrize("seed", [None, 1, 2])
each_way = pytest.mark.parametrize("via", range(3))


@each_seed
def test_emitted_arrays_add_item_by_item(play, seed):
    out, _ = play("arrays", 53, 84, seed=seed)
    rows, colours = np.zeros((5, 21)), np.zeros((5, 3), int)
    for index in range(53):
        colours[index % 5] += 1, 2, index
        for step in range(2):
            rows[(index + step) % 5] += index * np.arange(21) + step
    np.testing.assert_array_equal(out[:105], rows.ravel())
    np.testing.assert_array_equal(out[105:].view(np.uint8)[:16], [*colours.ravel() % 256, 0])


def test_an_emitted_value_that_is_too_large_is_named(play):
    with pytest.raises(etdist.KernelFault, match=r"value_scenarios\.cpp") as failure:
        play("arrays", 1, 64)
    assert "is 84 bytes, but emit_bytes is 64" in str(failure.value.run.prints)


@each_seed
def test_emitted_tiles_add(play, seed):
    out, _ = play("tile_sums", 40, seed=seed)
    tiles = FLOATS.reshape(16, 7, 16).swapaxes(0, 1) + FLOATS.reshape(7, 16, 16)
    sums = [sum(tiles[index % 7] for index in range(first, 40, 3)) for first in range(3)]
    np.testing.assert_array_equal(out[: 3 * 256].view(np.float32), np.ravel(sums))


@each_way
def test_tiles_pass_through_ports_and_reductions(play, via):
    out, _ = play("tile_ports", 3, 6, 31, via, seed=via)
    np.testing.assert_array_equal(out.view(np.float32), 6 * FLOATS)


@each_way
@pytest.mark.parametrize("columns", [1, 3, 48])
def test_the_columns_of_a_grid_reduce_at_once(play, columns, via):
    out, _ = play("columns", columns, via, seed=columns)
    np.testing.assert_array_equal(out[:columns], np.arange(192).reshape(-1, columns).sum(axis=0))


def test_one_owner_reduces_the_whole_chip(play, chip):
    out, _ = play("columns", 1, 0, on=chip, shires=2**32 - 1)
    assert out[0] == sum(range(2048))


def test_a_struct_that_holds_a_tile_cannot_be_emitted(device, tmp_path):
    source = tmp_path / "kernel.cpp"
    source.write_text(
        "#include <etdist/flow.h>\nstruct Pair { flow::Tile a, b; };\n"
        "void f(flow::Port<Pair> &port, Pair &pair) { port.emit(pair, 0); }\n"
    )
    with pytest.raises(etdist.InputError, match="a tile outside any struct"):
        device.load(source)
