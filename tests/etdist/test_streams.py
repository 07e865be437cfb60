"""Streams, parts of buffers, and launches that run at once."""

import struct
import subprocess
import sys
import threading

import numpy as np
import pytest

import etdist
from etdist.toolchain import compile_kernel
from tests.etdist.test_device import without_relocations

SOURCE = """#include <platform.h>
enum { FILL, COUNT, SPIN, TRAP, DEEP, TALK };
typedef struct { uint64_t job; uint32_t *words; uint64_t value; uint32_t *gate; } arguments;
static uint32_t launches = START;
int64_t entry_point(const arguments *args, const kernel_environment_t *env)
{
    uint64_t rank = get_relative_thread_id(env->shire_mask);
    while (args->gate && !atomic_load_global_32(args->gate)) {}
    if (args->job == FILL) {
        args->words[16 * rank] += args->value;
        et_printf("%lx", env->shire_mask);
    }
    if (args->job == COUNT && atomic_add_global_32(args->words, 1) == args->value)
        args->words[16] = ++launches;
    for (int n = 0; args->job == TALK && n < args->value; n++)
        et_printf("%d", n);
    if (args->job == TRAP)
        __builtin_trap();
    for (volatile uint64_t n = 0; args->job == SPIN; n++)
        args->words[16 * rank] = 1;
    if (args->job == DEEP) {
        volatile uint32_t *local = __builtin_alloca(4 * args->value);
        for (uint64_t n = 0; n < args->value; n++)
            local[n] = rank;
        et_barrier_shires(env->shire_mask);
        for (uint64_t n = 0; n < args->value; n++)
            args->words[16 * rank] += local[n];
    }
    return 0;
}
"""
FILL, COUNT, SPIN, TRAP, DEEP, TALK = range(6)
SHIRE_BYTES = 64 * 64
PATIENCE = 120


def args(job, buffer, value=0, offset=0):
    return struct.pack("<4Q", job, buffer.address + offset, value, 0)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("streams") / "jobs.c"
    path.write_text(SOURCE)
    return path


@pytest.fixture
def device():
    with etdist.Device("small") as opened:
        yield opened


@pytest.fixture
def kernel(device, source):
    return device.load(source, ["-DSTART=0"])


@pytest.fixture
def hold(device):
    """Start a launch on a stream of its own, which waits for `release` before it does its job."""
    gate = device.alloc(4)

    def start(kernel, arguments, shires):
        gated = arguments[:-8] + struct.pack("<Q", gate.address)
        return device.stream().launch(kernel, gated, shires)

    start.release = lambda: device.write(gate, b"\1")
    return start


def firsts(device, buffer):
    return device.download(buffer, np.uint32)[::16].tolist()


def test_copies_reach_part_of_a_buffer(device):
    buffer, other = device.upload(b"abcdefgh"), device.alloc(4)
    device.write(buffer, b"XY", offset=6)
    device.copy(buffer, buffer, offset=1, nbytes=3)
    device.copy(other, buffer, offset=1, source_offset=5)
    assert device.download(buffer, offset=1, nbytes=6).tobytes() == b"abcefX"
    assert device.download(other).tobytes() == b"\0fXY"


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda d, b, k: d.write(b, b"12", offset=7), "2 bytes at offset 7"),
        (lambda d, b, k: d.write(b, b"", offset=-1), "offset"),
        (lambda d, b, k: d.download(b, nbytes=9), "9 bytes"),
        (lambda d, b, k: d.download(b, nbytes=-1), "nbytes"),
        (lambda d, b, k: d.copy(b, d.upload(b"123456789")), "9 bytes"),
        (lambda d, b, k: d.launch(k, bytes(32), stack=b), "256 harts need"),
        (lambda d, b, k: d.launch(k, bytes(32), stack=8192), "buffer"),
        (lambda d, b, k: d.load("jobs.c", "-O3"), "list of words"),
        (lambda d, b, k: d.launch("jobs.c"), "Device.load"),
        (lambda d, b, k: d.alloc(10**12), "allocate 1,000,000,000,000 bytes"),
        (lambda d, b, k: d.launch(k, bytes(32), tracing=True), "Tracing"),
        (
            lambda d, b, k: d.launch(k, bytes(32), tracing=etdist.Tracing(buffer=b)),
            "256 harts need",
        ),
        (lambda d, b, k: d.launch(k, bytes(32), tracing=etdist.Tracing(buffer=4096)), "buffer"),
        (lambda d, b, k: d.stream().wait_for(etdist.Device().stream().download(b)), "another"),
        (lambda d, b, k: etdist.Tracing(harts=-1), "harts"),
        (lambda d, b, k: d.stream().wait_for(b), "event"),
        (lambda d, b, k: d.stream().launch(k, bytes(32), shires=0).wait(), "shires"),
    ],
)
def test_misuse_is_an_input_error(device, kernel, misuse, cause):
    buffer = device.alloc(8)
    with pytest.raises(etdist.InputError, match=cause):
        misuse(device, buffer, kernel)
    assert not device.download(buffer).any()


def test_a_written_buffer_is_not_blank_to_the_checker(device, kernel):
    out = device.alloc(SHIRE_BYTES)
    device.write(out, np.ones(1024, np.uint32))
    assert not device.launch(kernel, args(FILL, out), 1, check=True).races


def test_streams_keep_their_order_and_wait_for_events(device, kernel, hold):
    out, data = device.alloc(SHIRE_BYTES), np.full(1024, 10, np.uint32)
    with device.stream() as stream:
        stream.wait_for(hold(kernel, args(FILL, out, 5), 1))
        early = stream.download(out, np.uint32, nbytes=4)
        stream.write(out, data)
        data[:] = 0
        stream.launch(kernel, args(FILL, out, 1), 2)
        late = stream.download(out, np.uint32, nbytes=4)
        with pytest.raises(TimeoutError):
            stream.wait(0)
        assert not early.done()
        hold.release()
    assert (early.wait()[0], late.wait()[0]) == (5, 11)


def test_launches_at_once_keep_all_writes(device, kernel, hold):
    out = device.alloc(3 * SHIRE_BYTES)
    events = [hold(kernel, args(FILL, out, n + 1, n * SHIRE_BYTES), 1 << n) for n in range(2)]
    device.write(out, np.full(1024, 3, np.uint32), offset=2 * SHIRE_BYTES)
    assert firsts(device, out) == [0] * 128 + [3] * 64
    hold.release()
    for n, event in enumerate(events):
        assert event.wait().prints == [(64 * n + hart, f"{1 << n}") for hart in range(64)]
    assert firsts(device, out) == [1] * 64 + [2] * 64 + [3] * 64


def test_a_launch_waits_for_its_shires(device, kernel, hold):
    out = device.alloc(2 * SHIRE_BYTES)
    hold(kernel, args(FILL, out, 1), 0b011)
    second = device.stream().launch(kernel, args(COUNT, out, 1 << 20), 0b110)
    hold.release()
    assert second.wait().download(out, np.uint32)[::16].tolist() == [129] + [1] * 127


def test_a_kernel_waits_for_its_link_address(device, source, hold):
    one, two = (without_relocations(compile_kernel([source], [f"-DSTART={n}"])) for n in (1, 7))
    outs, first = [device.alloc(128) for _ in range(3)], device.load(one)
    hold(first, args(COUNT, outs[0]), 1)
    second = device.stream().launch(device.load(two), args(COUNT, outs[1]), 2)
    hold.release()
    second.wait()
    device.launch(first, args(COUNT, outs[2]), 1)
    assert [firsts(device, each)[1] for each in outs] == [2, 8, 3]


def test_what_is_freed_under_a_launch_is_reused_only_after_it(device, kernel, hold):
    old = device.alloc(SHIRE_BYTES)
    event = hold(kernel, args(FILL, old, 1), 1)
    old.free()
    kernel.free()
    new = device.alloc(SHIRE_BYTES)
    hold.release()
    assert event.wait().download(old).any()
    newest = device.alloc(SHIRE_BYTES)
    assert new.address != old.address == newest.address
    assert not device.download(new).any() | device.download(newest).any()


def test_abort_stops_a_launch_and_skips_what_follows(device, kernel):
    out, stream, spins = device.alloc(2 * SHIRE_BYTES), device.stream(), threading.Event()
    endless = stream.launch(kernel, args(SPIN, out), 1, progress=lambda n: n and spins.set())
    skipped = stream.write(out, b"\5")
    assert spins.wait(PATIENCE)
    device.launch(kernel, args(FILL, out, 2, SHIRE_BYTES), 2)
    endless.abort()
    with pytest.raises(etdist.Aborted) as caught:
        stream.wait()
    with pytest.raises(etdist.Aborted, match="earlier"):
        skipped.wait()
    assert firsts(device, out)[::64] == [1, 2]
    with pytest.raises(etdist.KernelError, match="interrupted"):
        etdist.replay(caught.value.run)
    assert stream.launch(kernel, args(FILL, out), 1).wait().instructions


def test_a_failure_is_not_lost(device, kernel):
    with pytest.raises(etdist.KernelFault), device.stream() as stream:
        stream.launch(kernel, args(TRAP, device.alloc(8)))
    with pytest.raises(etdist.InputError, match="closed"):
        stream.download(None)


def test_closing_the_device_aborts_its_streams(device, kernel):
    out = device.alloc(SHIRE_BYTES)
    events = [device.stream().launch(kernel, args(SPIN, out), 1) for _ in range(2)]
    device.close()
    for event in events:
        with pytest.raises(etdist.Aborted):
            event.wait()


def test_python_can_exit_under_an_endless_launch(source, kernel):
    script = f"""if True:
        import etdist, struct, threading
        device, spins = etdist.Device("tiny"), threading.Event()
        kernel = device.load({str(source)!r}, ["-DSTART=0"])
        args = struct.pack("<4Q", {SPIN}, device.alloc(4096).address, 0, 0)
        device.stream().launch(kernel, args, 1, progress=lambda _: spins.set())
        spins.wait()"""
    child = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=PATIENCE)
    assert (child.returncode, child.stderr) == (0, b"")


@pytest.mark.parametrize("mask", [0b0001, 0b0111])
def test_a_launch_may_bring_larger_stacks(device, kernel, mask, tmp_path):
    harts = 64 * mask.bit_count()
    out, stack = device.alloc(64 * harts), device.alloc(harts << 14)
    device.launch(kernel, args(DEEP, out, 3000), mask, stack=stack).save(tmp_path / "run.etrun")
    assert firsts(device, out) == [3000 * rank for rank in range(harts)]
    assert etdist.replay(tmp_path / "run.etrun").download(0, np.uint32)[16] == 3000


def test_tracing_chooses_the_harts_that_print(device, kernel):
    def printers(**masks):
        out, tracing = device.alloc(4 * SHIRE_BYTES), etdist.Tracing(**masks)
        run = device.launch(kernel, args(FILL, out), tracing=tracing)
        assert etdist.replay(run).prints == run.prints
        return [hart for hart, _ in run.prints]

    assert printers(shires=0b1010, harts=1 | 1 << 63) == [64, 127, 192, 255]
    assert printers(events=0) == []
    assert printers() == list(range(256))


def test_a_launch_may_bring_a_trace_buffer(device, kernel, tmp_path):
    part, buffer = 1 << 16, device.alloc(2 << 16)

    def talk(**options):
        tracing = etdist.Tracing(shires=0b0110, harts=1 << 5, **options)
        return device.launch(kernel, args(TALK, buffer, 1000), tracing=tracing)

    assert "were lost" in talk().prints[0][1]
    talk(buffer=buffer)
    run = talk(buffer=buffer)
    assert run.prints == [(hart, str(n)) for hart in (69, 133) for n in range(1000)]
    raw = device.download(buffer)
    assert struct.unpack_from("<I8x2IH", raw) == (0x7654_3210, 64 + 24_000, part, 2)
    assert struct.unpack_from("<I", raw, part) == (4 + 24_000,)
    run.save(tmp_path / "r")
    again = etdist.replay(tmp_path / "r", check=True)
    assert (again.prints, again.races) == (run.prints, [])
    assert np.array_equal(again.download(buffer), raw)
