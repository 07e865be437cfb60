"""A Device in its process: failures that nobody waits for, forks, drops and address space."""

import gc
import struct
import subprocess
import sys
import weakref

import pytest

import etdist

SOURCE = """#include <platform.h>
struct arguments { uint32_t *words; uint64_t count; };
int64_t entry_point(const struct arguments *args)
{
    for (uint64_t n = 0; n < args->count && get_hart_id() == 0; n++)
        args->words[n << 14] += 1;
    return 0;
}
"""
FAULT = struct.pack("<2Q", 0, 1)
PRELUDE = """
import os, resource, struct, sys, etdist, pytest
def count(device, extents=1, **options):
    words = device.alloc(extents << 16)
    device.launch(device.load(sys.argv[1]), struct.pack("<2Q", words.address, extents), **options)
    return device.download(words, nbytes=1)[0]
if True:"""


@pytest.fixture
def source(tmp_path):
    (path := tmp_path / "count.c").write_text(SOURCE)
    return path


def stderr_of(script, source):
    command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script, source]
    child = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert child.returncode == 0, child.stderr
    return child.stderr


def failed_stream(device, source):
    stream = device.stream()
    event = stream.launch(device.load(source), FAULT)
    while not event.done():
        pass
    return stream, event


@pytest.mark.parametrize("closed", ["stream", "device"])
def test_closing_raises_an_unseen_failure_once(source, closed, caplog):
    with etdist.Device("tiny") as device:
        stream, _ = failed_stream(device, source)
        with pytest.raises(etdist.KernelFault):
            (stream if closed == "stream" else device).close()
    assert not caplog.text


def test_a_seen_failure_is_not_raised_again(source, caplog):
    with etdist.Device("tiny") as device:
        _, event = failed_stream(device, source)
        with pytest.raises(etdist.KernelFault):
            event.wait()
    assert not caplog.text


@pytest.mark.parametrize("end", ["pass", "del stream, event, device"])
def test_an_unseen_failure_is_shown_at_a_drop_or_at_exit(source, end):
    script = f"""
        device = etdist.Device("tiny")
        stream = device.stream()
        event = stream.launch(device.load(sys.argv[1]), {FAULT!r})
        while not event.done(): pass
        {end}"""
    assert stderr_of(script, source).count("nobody waited") == 1


def test_a_dropped_device_goes_without_the_collector(source):
    gc.disable()
    try:
        device = etdist.Device("tiny")
        kernel, words, engine = device.load(source), device.alloc(4), device._engine
        run = device.launch(kernel, struct.pack("<2Q", words.address, 1))
        with pytest.raises(etdist.KernelFault):
            device.launch(kernel, FAULT)
        shire = weakref.ref(engine._chip.shires[0])
        del device
        assert not shire()
        assert run.download(words)[0] == 1
        words.free()
    finally:
        gc.enable()


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_a_forked_child_needs_a_device_of_its_own(source, engine):
    script = f"""
        with etdist.Device("tiny", {engine!r}) as device:
            assert count(device) == 1
            stream = device.stream()
            event = stream.download(words := device.alloc(4))
            if not os.fork():
                for use in device.stream, stream.wait, event.done, words.free:
                    with pytest.raises(etdist.InputError, match="fork"):
                        use()
                sys.exit(count(etdist.Device("tiny")) != 1 or 0)
            assert os.wait()[1] == 0
            assert count(device) == 1"""
    assert "Traceback" not in stderr_of(script, source)


def test_full_chips_fit_in_16_gb_of_address_space(source):
    script = """
        resource.setrlimit(resource.RLIMIT_AS, (16 << 30, 16 << 30))
        devices = [etdist.Device(threads=64) for _ in range(3)]
        for device, options in zip(devices, [{}, {"check": True}, {"timing": True}]):
            assert count(device, **options) == 1"""
    assert "Traceback" not in stderr_of(script, source)


def test_running_out_of_address_space_is_an_error(source):
    script = """
        assert count(device := etdist.Device("tiny", threads=1)) == 1
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (640 << 20),) * 2)
        with pytest.raises(MemoryError, match="ulimit -v"):
            count(device, 3500)
        assert count(device) == 1"""
    assert "Traceback" not in stderr_of(script, source)
