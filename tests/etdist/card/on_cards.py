"""Every call and command, with each of its errors. test_exec.py runs this on two tiny cards."""

import errno
import itertools
import mmap
import os
import select
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path
from random import Random
from struct import pack, unpack, unpack_from

import pytest

from tests.etdist.card import host
from tests.etdist.card.host import BARRIER, BASE, EXCEPTIONS, IN, OUT, SPARE, WORDS, Card, Node

ABORTED, RECORD = 4, 320


@pytest.fixture
def card():
    with Card() as card:
        card.load().write(WORDS, bytes(256))
        yield card


@contextmanager
def refused(number):
    with pytest.raises(OSError) as raised:
        yield
    assert errno.errorcode[raised.value.errno] == errno.errorcode[number]


def tracing(buffer=SPARE, size=4096, shires=1, harts=1):
    options = pack("<QI4x2Q2I", buffer, size, shires, harts, 0xFFFF_FFFF, 0xFFFF_FFFF)
    return {"flags": host.TRACE, "options": options}


def stack(offset, pages):
    return {"flags": host.STACK, "options": pack("<2I", offset, pages)}


def test_dev_lists_the_cards():
    nodes = sorted(path.name for path in Path("/dev").glob("et*"))
    assert nodes == ["et0_mgmt", "et0_ops", "et1_mgmt", "et1_ops"]
    assert Path("/dev/et1_ops").is_char_device() and Path("/dev/null").exists()
    with refused(errno.ENOENT):
        Card(2)


def test_a_card_describes_itself(card):
    base, size, *limits = card.get(1, "<2QI2H")
    assert (base, limits) == (BASE, [128 << 20, 8, 64]) and size > 1 << 30
    assert [card.get(number, "<H") for number in (3, 4)] == [(2,), (1056,)]
    assert card.get(5, "<6I7Bx")[4:7] == (600, 0b11, 1)
    assert [card.get(number, "<Q") for number in (8, 9, 15)] == [(0b11,), (0,), (0b10,)]
    assert card.get(13, "<I") == (1,)
    name = card.get(14, "32s")[0].rstrip(b"\0").decode()
    assert Path("/sys/bus/pci/devices", name, "driver/module/version").read_text() >= "0.15"
    assert card.ioctl(IN, 10, bytearray(pack("<2H", 64, 1))) == 0
    assert card.ioctl(IN, 11, bytearray([1])) == 1 << 20


@pytest.mark.parametrize(
    ("direction", "number", "argument", "error"),
    [
        (OUT, 99, bytes(8), errno.EINVAL),
        (OUT, 3, bytes(4), errno.EINVAL),
        (OUT, 14, bytes(4), errno.ENOMEM),
        (IN, 10, pack("<2H", 0, 0), errno.EINVAL),
        (IN, 10, pack("<2H", 8, 2), errno.EINVAL),
        (IN, 11, b"\0", errno.EINVAL),
        (IN, 6, pack("<QHHB3x", 0, 8, 0, 0), errno.EINVAL),
        (IN, 6, pack("<QHHB3x", 8, 8, 0, 0), errno.EFAULT),
        (IN | OUT, 7, pack("<QHH4x", 8, 8, 1), errno.EINVAL),
        (IN | OUT, 7, pack("<QHH4x", 8, 8, 0), errno.EAGAIN),
    ],
)
def test_a_bad_ioctl_is_refused(card, direction, number, argument, error):
    with refused(error):
        card.ioctl(direction, number, bytearray(argument))


@pytest.mark.parametrize(
    ("size", "length", "queue", "how"),
    [
        (4, 4, 0, 0),
        (4, 16, 0, 0),
        (24, 16, 0, 0),
        (2000, 2000, 0, 0),
        (16, 16, 2, 0),
        (16, 16, 0, host.IS_DMA),
        (16, 16, 0, host.IS_MASTER_RESET),
        (16, 16, 0, host.IS_CHIP_RESET),
        (40, 40, 0, host.IS_DMA | host.IS_URGENT),
    ],
)
def test_a_bad_push_is_refused(card, size, length, queue, how):
    with refused(errno.EINVAL):
        card.push_bytes(
            pack("<4H", size, 1, host.ECHO, 0).ljust(length, b"\0")[:length], queue, how
        )


def test_a_response_waits_for_room(card):
    tag = card.push(host.ECHO)
    assert select.select([card.file], [], [], 60)[0] and card.get(9, "<Q") == (1,)
    with refused(errno.EINVAL):
        card.pop(room=8)
    assert card.status(tag) == 0


def test_versions(card):
    kind, body = card.wait(card.push(host.VERSION))
    assert (kind, unpack_from("<I3H", body)) == (host.VERSION + 1, (0, 2, 6, 0))
    assert unpack_from("<I6xB", card.wait(card.push(host.FIRMWARE, pack("B7x", 2)))[1]) == (0, 2)


@pytest.mark.parametrize(
    ("kind", "body", "status"),
    [
        (host.ECHO, b"", 0),
        (host.FIRMWARE, pack("B7x", 3), 2),
        (host.KERNEL_ABORT, pack("<H6x", 999), 2),
        (host.TRACE_CONFIG, pack("<2Q16x", 1, 1), 0),
        (host.TRACE_CONFIG, pack("<2Q16x", 4, 1), 2),
        (host.TRACE_CONFIG, pack("<2Q16x", 1, 0), 3),
        (host.TRACE_CONTROL, pack("<2I", 2, 1), 0),
        (host.TRACE_CONTROL, pack("<2I", 0, 1), 2),
        (host.LAUNCH, bytes(8), 7),
    ],
)
def test_small_commands(card, kind, body, status):
    assert card.status(card.push(kind, body)) == status


@pytest.mark.parametrize(("kind", "how"), [(600, 0), (host.ABORT, 0), (host.ECHO, host.IS_URGENT)])
def test_an_unknown_command_gives_an_event(card, kind, how):
    tag = card.push(kind, how=how)
    assert card.wait(0xFFFF) == [host.FIRMWARE_ERROR, pack("<QI4x", tag, 0)]


def test_a_list_scatters_and_gathers(card):
    start = card.buffer(bytes(range(64)))
    assert not card.status(
        card.copy(host.WRITE, *((start + n, WORDS + 7 - n, 1) for n in range(8)))
    )
    assert not card.status(card.copy(host.READ, (start + 60, WORDS, 2), (start + 62, WORDS + 6, 2)))
    assert card.buffers[-1][60:] == bytes([7, 6, 1, 0])


@pytest.mark.parametrize("kind", [host.READ, host.WRITE])
def test_bad_copies(card, kind):
    start, end = card.buffer(bytes(4096)), sum(card.get(1, "<2QI2H")[:2])
    for node in (0, WORDS, 4), (start, WORDS, 0), (start + 4093, WORDS, 4), (id(card), WORDS, 4):
        with refused(errno.EINVAL):
            card.copy(kind, node)
    assert [card.status(card.copy(kind, (start, at, 4))) for at in (BASE - 1, end - 3)] == [6, 6]
    assert card.status(card.copy(kind, (start, end - 4, 4))) == 0
    assert card.status(card.copy(kind, *[(start, WORDS, 4)] * 9)) == 7
    assert card.status(card.copy(kind, (start, WORDS, 0), how=0)) == 7
    assert card.status(card.copy(kind, (start, WORDS, 4), how=0)) == 1
    card.buffers.pop().close()
    with refused(errno.EINVAL):
        card.copy(kind, (start, WORDS, 4))


def test_the_firmwares_trace_is_empty(card):
    assert unpack_from("<I", card.read(0, 64, host.MASTER_TRACE)) == (0x7654_3210,)
    node = card.buffer(bytes(2 << 20)), 0, 2 << 20
    assert card.status(card.copy(host.READ, node, flags=host.MASTER_TRACE)) == 7


def test_only_the_operations_node_maps_and_only_from_its_start(card):
    with refused(errno.EINVAL):
        mmap.mmap(card.file, 4096, offset=4096)
    with Node("et0_mgmt") as management, refused(errno.ENODEV):
        mmap.mmap(management.file, 4096)


def test_arguments_come_in_the_message_or_by_a_copy(card):
    assert card.run(host.ADD, 5, flags=host.FLUSH_L3) == 0
    card.write(SPARE, pack("<3Q", host.ADD, WORDS, 30))
    assert card.status(card.push(host.LAUNCH, pack("<4Q", card.entry, SPARE, 0, 1 << 32 | 2))) == 0
    assert card.word() == 35


@pytest.mark.parametrize(
    ("settings", "status"),
    [
        ({"shires": 0}, 12),
        ({"shires": 0b100}, 3),
        ({"entry": BASE - 4}, 5),
        ({"arguments": 8}, 5),
        ({"exceptions": 1 << 63}, 5),
        ({"options": bytes(112)}, 7),
        ({"flags": host.TRACE}, 1),
        (tracing(buffer=SPARE + 8), 1),
        (tracing(harts=0), 1),
        (tracing(size=64, harts=3), 1),
        (stack(0, 63), 14),
        (stack(0xFFFF_FFFF, 64), 14),
    ],
)
def test_a_bad_launch_is_refused(card, settings, status):
    assert unpack("<24xI4x3Q", card.wait(card.launch(host.ADD, **settings))[1]) == (status, 0, 0, 0)
    assert card.word() == 0


def test_a_launch_brings_its_trace_buffer(card):
    assert card.run(host.PRINT, 41, **tracing()) == 0
    assert b"the value is 41" in card.read(SPARE, 4096)


def test_a_launch_brings_its_stack(card):
    assert card.run(host.SHOW_STACK, **stack((SPARE - BASE) >> 12, 128)) == 0
    assert 0 <= SPARE + (128 << 12) - unpack("<Q", card.read(WORDS, 8))[0] < 256


@pytest.mark.parametrize(
    ("deed", "status", "shires", "kind", "value", "cause", "result"),
    [
        (host.TRAP, 2, 0b10, 1, 24, 7, 0),
        (host.GIVE_UP, 1, 0, 3, 0, 8, 0),
        (host.FAIL, 1, 0, 4, 0, 0, -24),
    ],
)
def test_a_failure_leaves_a_record(card, deed, status, shires, kind, value, cause, result):
    failing, following = card.launch(deed, 24, shires=0b10), card.launch(host.ADD, flags=BARRIER)
    assert unpack("<24xI4x3Q", card.wait(failing)[1]) == (status, EXCEPTIONS, 0, shires)
    record = unpack_from("<Q8xQ16x2Qq", card.read(EXCEPTIONS + 64 * RECORD, RECORD))
    assert record == (kind, 64, value, cause, result)
    assert card.status(following) == 0 and card.word() == 1


def test_an_entry_with_no_code_traps(card):
    assert card.run(host.ADD, entry=BASE + (64 << 20)) == 2


def test_a_kernel_needs_no_file_and_can_be_replaced(card):
    image, entry = host.image_of(Path(host.KERNEL).read_bytes())
    for result, status in (0, 0), (-1, 1):
        # These are `li a1, result`, `li a2, 0`, `li a0, 8` and `ecall`.
        words = (result & 0xFFF) << 20 | 0x593, 0x613, 0x80_0513, 0x73
        card.write(SPARE, pack("<4I", *words))
        assert card.run(host.ADD, entry=SPARE) == status
    card.write(SPARE, image)
    assert card.run(host.ADD, 9, entry=SPARE + entry) == 0 and card.word() == 9


@pytest.mark.parametrize("queue", [0, 1])
def test_a_kernel_can_wait_for_a_later_copy(card, queue):
    waiting = card.launch(host.WAIT, 3)
    card.start_write(WORDS, pack("<I", 3), queue=queue)
    assert card.status(waiting) == 0 and card.word() == 6


def test_a_barrier_holds_its_queue_and_no_other(card):
    waiting = card.launch(host.WAIT, 3)
    held = card.push(host.ECHO, flags=BARRIER), card.push(host.ECHO)
    assert card.status(free := card.push(host.ECHO, flags=BARRIER, queue=1)) == 0
    card.launch(host.ADD, 3, shires=0b10, queue=1)
    assert card.status(held[1]) == 0
    assert [tag for tag in card.order if tag in (waiting, *held, free)] == [free, waiting, *held]


def test_a_kernel_that_nothing_wakes_has_hung(card):
    assert card.run(host.WAIT, 3) == 6
    assert unpack_from("<Q", card.read(EXCEPTIONS, 8)) == (0,)


def test_an_abort_ends_its_queue_and_no_other(card):
    other = card.launch(host.RUN_FOR_EVER, shires=0b10, words=WORDS + 64, queue=1)
    running = card.launch(host.RUN_FOR_EVER)
    while not card.word(flags=0):
        pass
    held = card.launch(host.ADD, flags=BARRIER), card.start_write(SPARE, b"x"), card.push(host.ECHO)
    assert card.status(abort := card.push(host.ABORT, how=host.IS_URGENT)) == 0
    assert card.order[-1] == abort and other not in card.order
    assert [card.status(tag) for tag in (running, *held)] == [ABORTED, ABORTED, 3, 1]
    assert unpack_from("<Q", card.read(EXCEPTIONS, 8)) == (2,)
    assert card.status(card.push(host.KERNEL_ABORT, pack("<H6x", other))) == 0
    assert card.status(other) == ABORTED


def test_an_abort_right_behind_a_launch_leaves_a_record(card):
    for _ in range(5):
        card.write(EXCEPTIONS, bytes(8))
        running = card.launch(host.RUN_FOR_EVER)
        assert card.status(card.push(host.ABORT, how=host.IS_URGENT)) == 0
        assert card.status(running) == ABORTED
        assert unpack_from("<Q", card.read(EXCEPTIONS, 8)) == (2,)


def test_a_reset_ends_what_runs(card):
    running = card.launch(host.RUN_FOR_EVER)
    while not card.word(flags=0):
        pass
    assert card.status(card.push(host.RESET, how=host.IS_URGENT)) == 0
    assert card.status(running) == ABORTED and card.run(host.ADD) == 0


def test_peers_copy_both_ways(card):
    with Card(1) as peer:
        peer.write(SPARE, b"peer")
        card.launch(host.ADD, 7)
        assert not card.status(card.copy(host.PEER_READ, (SPARE + 4, WORDS, 4, 1), flags=BARRIER))
        assert not card.status(card.copy(host.PEER_WRITE, (SPARE, WORDS + 4, 4, 1)))
        assert (peer.read(SPARE, 8), card.read(WORDS, 8)) == (b"peer\7\0\0\0", b"\7\0\0\0peer")


def test_bad_peer_copies(card):
    for node, error in (
        ((SPARE, WORDS, 4, 0), errno.EOPNOTSUPP),
        ((SPARE, WORDS, 4, 2), errno.EINVAL),
        ((8, WORDS, 4, 1), errno.EINVAL),
    ):
        with refused(error):
            card.copy(host.PEER_READ, node)
    assert card.status(card.copy(host.PEER_WRITE, (SPARE, 8, 4, 1))) == 6


def test_management(card):
    with Node("et0_mgmt") as node:
        kind, body = node.wait(node.push(53))
        assert (kind, unpack_from("<8xi4xI", body)) == (53, (0, 600))
        assert unpack_from("<8xi", node.wait(node.push(400))[1]) == (1,)
        room = bytearray(8 << 10)
        assert node.ioctl(IN | OUT, 12, bytearray(pack("<B7xQ", 0, host.address_of(room)))) == 0
        assert unpack_from("<I", room) == (0x7654_3210,)
        with refused(errno.EINVAL):
            node.push(53, how=host.IS_URGENT)
        with refused(errno.EPERM):
            node.push(52, how=host.IS_CHIP_RESET)
    with Node("et1_mgmt") as node:
        assert unpack_from("<8xi", node.wait(node.push(52, how=host.IS_CHIP_RESET))[1]) == (0,)


def test_a_node_opens_once_and_memory_outlives_it():
    with Card() as first:
        first.write(SPARE, b"kept")
        first.push(host.ECHO)
        with refused(errno.EBUSY):
            Card()
    program = f"from tests.etdist.card.host import *; print(Card().read({SPARE}, 4).decode())"
    assert subprocess.check_output([sys.executable, "-c", program]) == b"kept\n"


def test_a_forked_child_uses_its_parents_node(card):
    if not (child := os.fork()):
        try:
            card.write(WORDS, pack("<I", 12))
        finally:
            os._exit(0)
    os.waitpid(child, 0)
    assert card.word() == 12


def test_threads_push_more_than_a_socket_holds(card):
    tags = []

    def push(queue):
        tags.extend([card.push(host.ECHO, queue=queue) for _ in range(200)])

    threads = [threading.Thread(target=push, args=[n % 2]) for n in range(4)]
    for step in threading.Thread.start, threading.Thread.join:
        list(map(step, threads))
    assert [card.status(tag) for tag in tags] == [0] * 800


def test_every_malformed_command_is_answered(card):
    random, count = Random(1), 300
    words = 0, 1, 2, 64, 1 << 32, SPARE, SPARE + 1, (1 << 64) - 1, 0xFFFF_FFFF, 0x1_0000_0040
    for _ in range(count):
        body = b"".join(pack("<Q", random.choice(words)) for _ in range(random.randrange(12)))
        kind, flags = random.randrange(511, 543, 2), random.randrange(128)
        card.push(kind, body[: len(body) - random.choice([0, 0, 3])], flags, random.randrange(2))
    for _ in range(count):
        assert select.select([card.file], [], [], 60)[0]
        card.pop()
    assert card.run(host.ADD) == 0


def test_commands_that_are_pushed_just_before_closing_still_run():
    with Card() as card:
        card.load().write(WORDS, bytes(4))
        for _ in range(30):
            card.launch(host.ADD)
    with Card() as card:
        card.tags = itertools.count(1000)
        assert card.word() == 30
