"""How arrays get to a card and into kernels, their edge cases, and what is refused."""

import gc
import re
import weakref

import numpy as np
import pytest

import etdist
from etdist import ops
from etdist.ops import card, strided
from tests.etdist.ops.drawing import MEMORIES

DOUBLES = """
#include <platform.h>
struct arguments { float *out; const float *in; uint64_t count, pitch; };
int64_t entry_point(struct arguments *args, kernel_environment_t *env)
{
    if (get_relative_thread_id(env->shire_mask) == 0)
        for (uint64_t i = 0; i < args->count; i++)
            args->out[i] = 2 * *(float *)((char *)args->in + i * args->pitch);
    return 0;
}
"""


@pytest.fixture(scope="module")
def doubles(module_folder):
    (path := module_folder / "doubles.c").write_text(DOUBLES)
    return path


class Tensor:
    """Offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_arrays_come_from_lists_numpy_and_dlpack(device):
    halves = np.arange(12, dtype=np.float16).reshape(3, 4).T
    for made, expected in [
        (ops.asarray([[1, 2.5]], device), np.float32([[1, 2.5]])),
        (ops.asarray(np.arange(3), device), np.int32([0, 1, 2])),
        (ops.asarray(np.ones(2), device, dtype="float16"), np.float16([1, 1])),
        (ops.asarray(np.ones(2, ">f4"), device), np.float32([1, 1])),
        (ops.asarray(Tensor(halves), device), halves),
        (ops.from_dlpack(Tensor(halves), device, memory="sharded"), halves),
        (ops.full((2, 3), -7, device, dtype=ops.int32), np.full((2, 3), -7, np.int32)),
        (ops.ones(32, device, dtype=ops.q8_0), np.full(32, 127 * np.float32(np.float16(1 / 127)))),
    ]:
        np.testing.assert_array_equal(np.asarray(made), expected, strict=True)
    assert (float(made[3]), len(made), made.device) == (expected[3], 32, device)


def test_a_users_kernel_takes_arrays_between_operators(device, doubles):
    x = ops.asarray(np.arange(40, dtype=np.float32).reshape(2, 20), device)
    out = ops.empty(20, device)
    with device.watch(check=True) as program:
        device.launch(device.load(doubles), [out, (x + 1)[1], 20, 4])
        ops.launch(doubles, {"out": x[0], "in": out - 2, "count": 20, "pitch": 4})
        np.testing.assert_array_equal(x + 0, [4 * np.arange(20, 40), np.arange(20, 40)])
    assert not program.races


def test_a_kernel_that_was_edited_is_loaded_again(device, tmp_path):
    x, path = ops.ones(1, device), tmp_path / "edited.c"
    for factor in 2, 3:
        path.write_text(DOUBLES.replace("2 *", f"{factor} *"))
        ops.launch(path, [x, x, 1, 4])
    assert float(x) == 6


@pytest.mark.parametrize(
    ("memory", "pitch", "rows"),
    [
        ("interleaved", 1 << 23, [0, 1, 2]),
        ("sharded", 1 << 23, [0, 3, 6]),
        ("sharded", 128, [0, 1, 2]),
    ],
)
def test_rows_lie_in_the_scratchpads_as_the_manual_says(device, doubles, memory, pitch, rows):
    values = np.arange(10 * 17, dtype=np.float32).reshape(10, 17)
    out = ops.empty(3, device)
    ops.launch(doubles, [out, ops.asarray(values, device, memory=memory), 3, pitch])
    np.testing.assert_array_equal(out, 2 * values[rows, 0])


def test_a_kernel_refuses_an_array_that_it_would_misread(device, doubles):
    kernel, x = device.load(doubles), ops.zeros((4, 4), device)
    with etdist.Device("tiny") as other:
        for array, complaint in [
            (x.T, "pass its copy"),
            (x.astype(ops.float16), "float16"),
            (ops.empty(4, other, memory="sharded"), "another Device"),
        ]:
            with pytest.raises(etdist.InputError, match=complaint):
                device.launch(kernel, [x, array, 1, 4])


def test_operators_stay_on_their_mask_and_give_the_same_bits_on_any(device):
    x = ops.asarray(np.random.default_rng(0).standard_normal((3, 70, 48), np.float32), device)
    results = []
    for mask in 0b0100, 0b1011:
        with ops.on_shires(mask), device.watch() as program:
            results.append(np.asarray(ops.sum(ops.attention(x, x, x) @ x.mT)))
        assert all(run.job.entry.shire_mask | mask == mask for run in program.runs)
    assert results[0] == results[1]


def test_nans_and_infinities_go_as_in_numpy(device):
    values = np.float32([[1, np.nan, 3, np.nan], [-np.inf] * 4, [0, np.inf, -np.inf, np.inf]])
    x = ops.asarray(values, device)
    with np.errstate(all="ignore"):
        for name in "max", "min", "argmax", "argmin", "sum":
            for axis in 0, 1:
                expected = getattr(np, name)(values, axis=axis)
                np.testing.assert_array_equal(getattr(ops, name)(x, axis=axis), expected)
        np.testing.assert_array_equal(ops.maximum(x, 2), np.maximum(values, 2))
        np.testing.assert_array_equal(ops.minimum(2, x), np.minimum(2, values))
        np.testing.assert_array_equal(1 / x, 1 / values)
    masked = ops.asarray([0, -np.inf, 0], device)
    np.testing.assert_array_equal(ops.softmax(masked), [0.5, 0, 0.5])
    np.testing.assert_array_equal(ops.silu(ops.asarray([-200.0, 200], device)), [0, 200])


def test_moving_fp16_keeps_every_bit(device):
    bits = np.arange(0, 1 << 16, 128, dtype=np.uint16).reshape(32, 16) + 1
    x = ops.asarray(bits.view(np.float16), device)
    np.testing.assert_array_equal(np.asarray(x.T[[3, 0]]).view(np.uint16), bits.T[[3, 0]])


@pytest.mark.parametrize("memory", MEMORIES)
def test_empty_arrays_work(device, memory):
    none, x = ops.zeros((3, 0), device, memory=memory), ops.ones((3, 3), device)
    assert np.asarray(ops.softmax(none + 1).T @ x).shape == (0, 3)
    np.testing.assert_array_equal(none @ none.T, np.zeros((3, 3)))
    np.testing.assert_array_equal(ops.linear(none, none, x), np.ones((3, 3)))
    np.testing.assert_array_equal(ops.sum(none, axis=1), np.zeros(3))


def test_no_rows_of_blocks_keep_their_width(device):
    assert ops.asarray(np.empty((0, 5), ops.q8_0), device).shape == (0, 160)


def test_dropped_arrays_give_their_memory_back(monkeypatch):
    monkeypatch.setattr(card, "MOST_SPARE_BYTES", 0)
    with etdist.Device("tiny") as device:
        for size in range(40):  # 40 GB in DRAM, and 40 MB in each scratchpad
            ops.empty((1 << 28) + size, device)
            ops.empty((2, 1 << 18), device, memory="sharded")
    dropped = weakref.ref(device)
    del device
    gc.collect()
    assert dropped() is None


def test_an_index_on_the_card_that_is_out_of_range_fails_its_launch(device):
    x = ops.ones((3, 2), device)
    with pytest.raises(etdist.KernelFault, match="an index is out of range"):
        np.asarray(x[ops.asarray([3], device)])
    assert float(ops.sum(x)) == 6


def test_python_numbers_the_operations_as_the_kernel_does():
    source = (card.KERNELS / "elementwise.c").read_text()
    listed = re.search(r"enum \{(.*?)\} operation", source, re.S)[1]
    assert re.findall(r"\w+", listed) == [each.name for each in strided.Operation]


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        ("ops.asarray(np.ones(3), device)", "no float64; give a dtype"),
        ("ops.asarray([1j], device)", "real numbers, not complex128"),
        ("ops.asarray([[1], []], device)", "no array"),
        ("ops.asarray([2**40], device)", "fit in int32"),
        ("ops.asarray([1.0])", "needs a Device"),
        ("ops.from_dlpack([1.0], device)", "by DLPack"),
        ("ops.empty(3, device, dtype=np.int8)", "holds float32, float16, q8_0, int32, not int8"),
        ("ops.empty(3, device, memory='l2')", "memory must be one of"),
        ("ops.empty(1 << 20, device, memory='sharded')", "a row stays in one shire"),
        ("ops.empty(1 << 29, device)", "under 2 GB"),
        ("x.astype(ops.q8_0)", "multiple of 32, unlike (2, 3)"),
        ("q.T.copy()", "cuts across blocks"),
        ("q[:, :5] = 1", "whole blocks"),
        ("x + np.ones(3)", "ops.asarray(x, device) makes one"),
        ("np.ones((2, 2)) @ x", "not ndarray"),
        ("x + x.T", "(2, 3) and (3, 2) do not broadcast"),
        ("x @ x", "(2, 3) and (2, 3) do not fit"),
        ("ops.exp(ops.asarray([1], device))", "not int32"),
        ("x[2]", "index 2 is out of range"),
        ("x[[0, -3]]", "index -3 is out of range"),
        ("x[0, 0, 0]", "too many indices"),
        ("x[0.5]", "not 0.5"),
        ("x[:, [0]]", "an index is made of"),
        ("x[0] = x", "cannot be broadcast to (3,)"),
        ("ops.broadcast_to(x, (2, 2, 3))[...] = 0", "cannot be written"),
        ("x.reshape(4, -1)", "cannot be reshaped"),
        ("float(x)", "not one number"),
        ("x == x", "no arrays of bool"),
        ("ops.sum(x, axis=2)", "has no axis 2"),
        ("ops.max(x[:0])", "at least one element"),
        ("ops.concat([x, x.T])", "may differ only in axis 0"),
        ("ops.linear(x, x, norm=x)", "norm must have the shape (3,)"),
        ("ops.rms_norm(x, x)", "must be (3,)"),
        ("ops.rms_norm(x, eps='small')", "eps must be a number"),
        ("ops.rope(x)", "an even size"),
        ("ops.attention(x, x, x.T)", "do not fit"),
        ("ops.attention(x, x[:1], x[:1], causal=True)", "1 keys are too few for 2 queries"),
        ("ops.attention(x, x, x, cache=ops.KVCache(x[:1].copy(), x[:1].copy()))", "cannot take 2"),
        ("with ops.on_shires(1 << 4): x + 1", "a mask from 0x1 to 0xf"),
    ],
)
def test_a_mistake_is_named(device, mistake, complaint):
    x, q = ops.empty((2, 3), device), ops.empty((2, 32), device, dtype=ops.q8_0)
    with pytest.raises(etdist.InputError, match=re.escape(complaint)):
        exec(mistake, {"ops": ops, "np": np, "device": device, "x": x, "q": q})
