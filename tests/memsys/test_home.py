"""A write that is still on its way has the same effect on a copy of its line as at its home."""

import numpy as np
import pytest

from etdist.engines import runtime
from memsys.access import Atomic
from memsys.addresses import LINE
from memsys.storage.home import apply_to_copy, atomic_tag
from noc.messages import Kind, compose, first_in
from noc.native.containers import ByteBuffer, release
from noc.native.structs import borrow, pointer_to, size_of

PLACE = 0x1000


@pytest.fixture(autouse=True)
def loaded_runtime():
    runtime.load()


def words_after(kind, tag, offset, detail, payload):
    line, state = np.full(LINE // 4, -2, np.int32), np.zeros(size_of(ByteBuffer), np.uint8)
    buffer = ByteBuffer(pointer_to(state))
    data = compose(buffer, tag << 32, PLACE + offset, detail, LINE)
    borrow(data, LINE).view(np.int64)[:] = payload
    apply_to_copy(pointer_to(line), kind, first_in(buffer))
    release(buffer)
    return {index: word for index, word in enumerate(line.tolist()) if word != -2}


def test_a_write_changes_the_bytes_of_its_mask():
    assert words_after(Kind.WRITE, 0, 0, 0xF00, 7) == {2: 7}


@pytest.mark.parametrize(
    ("operation", "size", "offset", "operand", "expected", "changes"),
    [
        (Atomic.ADD, 4, 12, 5, 0, {3: 3}),
        (Atomic.ADD, 8, 8, 5, 0, {2: 3, 3: -1}),
        (Atomic.MAXU, 4, 4, 5, 0, {}),
        (Atomic.CMPSWAP, 4, 60, 9, -2, {15: 9}),
        (Atomic.CMPSWAP, 4, 60, 9, 1, {}),
    ],
)
def test_an_atomic_changes_its_word(operation, size, offset, operand, expected, changes):
    tag = atomic_tag(operation, size)
    assert words_after(Kind.ATOMIC, tag, offset, operand, expected) == changes
