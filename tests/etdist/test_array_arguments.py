"""Buffers keep their type, and arrays are uploaded for one launch."""

import numpy as np
import pytest

import etdist

DOUBLE = """struct arguments { const float *in, *out; unsigned count; };
long entry_point(const struct arguments *a) {
    long hart; __asm__("csrr %0, hartid" : "=r"(hart));
    for (unsigned i = 0; !hart && i < a->count; i++) ((float *)a->out)[i] = 2 * a->in[i];
    return 0;
}"""


@pytest.fixture(scope="module")
def double(device, tmp_path_factory):
    (source := tmp_path_factory.mktemp("arrays") / "double.c").write_text(DOUBLE)
    return device.load(source)


def test_a_buffer_keeps_its_dtype_shape_and_name(device, double):
    x = device.upload(np.arange(6, dtype=">f4").reshape(2, 3), name="x")
    y = device.alloc((2, 3), np.float32, name="y")
    with pytest.warns(etdist.KernelWarning, match="byte 24 of the 24-byte buffer 'y'"):
        device.launch(double, {"in": x, "out": y, "count": 7})
    assert (y.dtype, y.shape, y.nbytes) == (np.float32, (2, 3), 24)
    assert np.asarray(y).tolist() == [[0, 2, 4], [6, 8, 10]]


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[:], lambda x: x[::-1][::-1]])
def test_what_a_kernel_changes_comes_back_even_through_a_view(device, double, view):
    x = np.arange(8, dtype=np.float32)
    device.launch(double, [x, view(x), 4])
    assert x.tolist() == [0, 2, 4, 6, 4, 5, 6, 7]


def test_a_strided_array_comes_back_in_place(device, double):
    out = np.zeros((2, 4), np.float32)
    device.launch(double, [np.ones(4, np.float32), out.T[::2], 4])
    assert out.tolist() == [[2, 0, 2, 0]] * 2


def test_a_write_to_a_read_only_array_is_not_lost_in_silence(device, double):
    with pytest.warns(RuntimeWarning, match="wrote to out, which is read-only"):
        device.launch(double, [np.ones(4, np.float32), bytes(16), 4])


@pytest.mark.parametrize(
    ("shape", "dtype", "cause"),
    [
        ((2, 3), None, "needs a dtype"),
        ((2, -1), "f4", "0 or more"),
        (4, "nothing", "dtype"),
        (4, object, "hold"),
    ],
)
def test_a_bad_shape_or_dtype_is_named(device, shape, dtype, cause):
    with pytest.raises(etdist.InputError, match=cause):
        device.alloc(shape, dtype)


def test_launches_in_a_stream_see_each_others_arrays(device, double):
    x, zeros = np.zeros(4, np.float32), np.zeros(4, np.float32)
    y = np.zeros(4, np.float32)
    with device.stream() as stream:
        stream.launch(double, [np.ones(4, np.float32), x, 4])
        stream.launch(double, [x, y, 4])
        stream.launch(double, [zeros, x, 4])
    assert (x.tolist(), y.tolist()) == ([0] * 4, [4] * 4)
