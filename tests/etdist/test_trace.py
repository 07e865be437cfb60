import random
import struct

import numpy as np
import pytest

from etdist.firmware import trace

BASE, PART, MASK = 0x80_0400_0000, 512, 0b1010
PARTS = trace.Parts.packed(trace.harts_of(MASK), BASE, 128 * PART + 100)


class Launch:
    """Memory after the firmware's set-up, and harts that append to it as the SDK does."""

    def __init__(self):
        self.blocks = trace.control_blocks(PARTS).copy()
        self.buffer = np.zeros(128 * PART, np.uint8)
        self.cycle = 1000
        self.reads = []

    def append(self, hart, payload, kind=0):
        base, size, offset = struct.unpack_from("<QII", self.blocks, 64 * hart + 24)
        self.cycle += 8
        entry = struct.pack("<QIHH", self.cycle, len(payload), hart, kind) + payload
        if offset + len(entry) > size:
            offset = 4 if self.blocks[64 * hart + 58] else 64
        struct.pack_into(f"{len(entry)}s", self.buffer, base - BASE + offset, entry)
        struct.pack_into("<I", self.blocks, 64 * hart + 36, offset + len(entry))

    def print(self, hart, text):
        data = text.encode()
        self.append(hart, data + bytes(8 - len(data) % 8))

    def read(self, address, nbytes):
        self.reads.append((address, nbytes))
        return self.buffer[address - BASE :][:nbytes]

    def prints(self):
        return trace.read_prints(PARTS, self.blocks, self.read)


def test_control_blocks_have_the_vendors_layout():
    blocks = Launch().blocks
    assert (blocks.dtype, blocks.shape) == (np.uint8, (2048 * 64,))
    rows = list(struct.iter_unpack("<3Q Q 3I 2I 4x 3B 5x", blocks))
    every = 0xFFFF_FFFF
    assert rows[64] == (0, 0, 0, BASE, PART, 64, PART, every, every, 0, 0, 0)
    assert rows[193] == (0, 0, 0, BASE + 65 * PART, PART, 4, PART, every, every, 0, 0, 1)
    enabled = [hart for hart, row in enumerate(rows) if row[-2] == 0]
    assert enabled == [*range(64, 128), *range(192, 256)]


def test_the_buffer_header_has_the_vendors_layout():
    header = struct.unpack("<I3HH2IH", trace.buffer_header(PARTS))
    assert header == (0x7654_3210, 0, 6, 0, 3, 64, PART, 128)


def test_a_strings_size_may_leave_out_its_padding():
    launch = Launch()
    launch.print(64, "one")
    launch.print(64, "two")
    launch.buffer[64 + 8] = 4
    assert launch.prints() == [(64, "one"), (64, "two")]


def test_silent_launch_reads_no_memory():
    launch = Launch()
    assert (launch.prints(), launch.reads) == ([], [])


def test_prints_come_in_hart_order_without_other_events():
    launch = Launch()
    launch.print(255, "last\n")
    launch.print(64, "8 bytes!")
    launch.append(64, b"a memory dump", kind=11)
    launch.print(64, "größe")
    launch.append(65, b"\xff\0stack!")
    assert launch.prints() == [(64, "8 bytes!"), (64, "größe"), (65, "\\xff"), (255, "last\n")]


@pytest.mark.parametrize("lengths", [[7], [8], [7, 8], range(3, 128)])
@pytest.mark.parametrize("hart", [64, 200])
def test_no_print_is_lost_silently(hart, lengths):
    rng, launch, printed = random.Random(1), Launch(), []
    for number in range(300):
        printed.append(f"{number:0{rng.choice(lengths)}}")
        launch.print(hart, printed[-1])
        texts = [text for _, text in launch.prints()]
        if texts != printed:
            note, *kept = texts
            assert "lost" in note
            assert kept == sorted(set(kept) & set(printed), key=int)
            assert kept[-1] == printed[-1]


def test_wrapping_keeps_what_is_left_of_the_lap_before():
    launch = Launch()
    for number in range(22):  # 21 fit
        launch.print(70, str(number))
    note, *kept = [text for _, text in launch.prints()]
    assert "were lost" in note
    assert kept == [str(number) for number in range(1, 22)]


def test_prints_survive_a_scribbled_control_block():
    launch = Launch()
    launch.print(70, "kept")
    launch.blocks[64 * 70 : 64 * 71] = 0xEE
    (_, text), (_, note) = launch.prints()
    assert text == "kept"
    assert "wrote over" in note


@pytest.mark.parametrize("largest_byte", [1, 24, 255])
def test_garbage_is_read_only_inside_the_buffer(largest_byte):
    rng, launch = np.random.default_rng(0), Launch()
    for memory in launch.blocks, launch.buffer:
        sparse = rng.random(memory.size) < 0.3
        memory[:] = rng.integers(largest_byte + 1, size=memory.size) * sparse
    assert {hart // 64 for hart, _ in launch.prints()} == {1, 3}
    assert all(BASE <= at <= BASE + launch.buffer.size - size for at, size in launch.reads)
