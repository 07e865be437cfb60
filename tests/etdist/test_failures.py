"""Faults, hangs, limits and interruptions: each is told truly, and leaves the Device usable."""

import re
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

import etdist
from memsys.access import Cause
from memsys.addresses import place_of

WAITING = Path(__file__).with_name("waiting.c")
WAYS = re.findall(r"\w+", re.search(r"enum way \{(.*?)\}", WAITING.read_text(), re.S)[1])
SHIRES, HARTS, LEADER = 0b111, 192, 70
# DRAM, the L2SCP of the leader's shire, of another that runs, and of one that does not.
HOMES = [None, 1, 2, 3]
SEEDS = [None, 1, 2]
# Far more than any of these needs, so that a livelock fails instead of hanging the test.
ENOUGH = 1 << 30

FAILING = """#include <platform.h>
typedef struct { uint64_t way, hart; volatile uint64_t *out; } arguments;
int64_t entry_point(const arguments *args)
{
    uint64_t way = get_hart_id() >= args->hart ? args->way : 0;
    args->out[get_hart_id() * 8] = 1;
    if (way == 1) __asm__ volatile("ld zero, 8(zero)");
    if (way == 2) __asm__ volatile("sw zero, 0(zero)");
    if (way == 3) __asm__ volatile("fdiv.ps f0, f1, f2");
    if (way == 4) __asm__ volatile("ebreak");
    if (way == 5) __asm__ volatile("amoaddg.w zero, zero, (%0)" : : "r"((char *)args->out + 2));
    if (way == 6) __asm__ volatile("ld zero, 0(%0)" : : "r"(0x80400000ULL));
    if (way == 7) __asm__ volatile("auipc t0, 0; sh zero, 0(t0)" : : : "t0");
    if (way == 8) return -5;
    if (way == 9) for (volatile uint64_t count = 0;; count++) {}
    if (way == 10 && get_hart_id() == args->hart) { et_printf("last words"); asm("ebreak"); }
    if (way == 10) fcc_consume(0);
    return 7;
}
"""
COUNTS_FOREVER, LEAVES_OTHERS_WAITING = 9, 10


def ways(*prefixes):
    return [way for way in WAYS if way.startswith(prefixes)]


@pytest.fixture(scope="module")
def fail(device, tmp_path_factory):
    source = tmp_path_factory.mktemp("kernels") / "failing.c"
    source.write_text(FAILING)
    kernel, out = device.load(source), device.alloc(256 * 64)

    def launch(way, hart=0, **options):
        """Harts from `hart` on fail in that way."""
        device._loader.memory.store.clear(place_of(out.address), out.nbytes)
        return device.launch(kernel, struct.pack("<3Q", way, hart, out.address), **options)

    launch.written = lambda: device.download(out, np.uint64)[::8]
    return launch


@pytest.fixture(autouse=True)
def device_stays_usable(fail):
    before = fail(0, seed=3)
    yield
    after = fail(0, seed=3)
    assert after.schedule.log == before.schedule.log
    assert fail.written().all()


@pytest.fixture(scope="module")
def wait(device):
    kernel, dram = device.load(WAITING), device.alloc(8192)
    results = device.alloc(HARTS * 64)

    def launch(way, is_served, home, seed=None, **options):
        shared = dram.address if home is None else 0x8010_0000 | home << 23
        device._loader.memory.store.write(place_of(shared), np.zeros(dram.nbytes, np.uint8))
        device._loader.memory.store.clear(place_of(results.address), results.nbytes)
        args = struct.pack("<5Q", shared, results.address, WAYS.index(way), is_served, LEADER)
        device.launch(kernel, args, SHIRES, seed, max_instructions=ENOUGH, timeout=20, **options)
        return device.download(results, np.uint32)[1::16]

    return launch


@pytest.mark.parametrize(
    ("way", "cause", "mnemonic"),
    [
        (1, Cause.LOAD_FAULT, "ld"),
        (2, Cause.STORE_FAULT, "sw"),
        (3, Cause.NO_HARDWARE, "fdiv.ps"),
        (4, Cause.BREAKPOINT, "ebreak"),
        (5, Cause.STORE_FAULT, "amoaddg.w"),
        (6, Cause.BUS_ERROR, "ld"),
        (7, Cause.CODE_WRITE, "sh"),
    ],
)
def test_a_fault_names_its_hart_instruction_and_line(fail, way, cause, mnemonic):
    with pytest.raises(etdist.KernelFault) as caught:
        fail(way, hart=131)
    fault, location = caught.value, f"failing.c:{6 + way}"
    assert (fault.hart, fault.cause) == (131, cause)
    assert fault.instruction.split()[0].removeprefix("c.") == mnemonic
    assert location in fault.location
    assert fault.run.job.kernel.locate(fault.pc) == fault.location
    for part in ("hart 131", f"{fault.pc:#x}", fault.instruction, location):
        assert part in str(fault)
    assert fail.written().all(), "a trap ends only its own hart, and caches are written back"


def test_a_negative_result_fails_the_launch(fail):
    with pytest.raises(etdist.KernelFault, match="-5") as caught:
        fail(8, hart=255)
    assert (caught.value.hart, caught.value.cause) == (255, Cause.ERROR_RETURN)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_fault_is_reported_rather_than_the_hang_that_follows(fail, seed):
    with pytest.raises(etdist.KernelFault) as caught:
        fail(LEAVES_OTHERS_WAITING, hart=9, seed=seed)
    assert caught.value.hart == 9
    assert caught.value.run.prints == [(9, "last words")]


@pytest.mark.parametrize("way", ways("WAIT", "STALE", "LOCK"))
def test_a_wait_without_an_end_is_a_deadlock(wait, way):
    for home, seed in zip(HOMES, [1, None, 2, None], strict=True):
        with pytest.raises(etdist.Deadlock):
            wait(way, False, home, seed)


@pytest.mark.parametrize("way", ways("STALE"))
def test_a_spin_on_a_stale_copy_is_a_deadlock(wait, way):
    with pytest.raises(etdist.Deadlock):
        wait(way, True, None)


@pytest.mark.parametrize("way", ways("WAIT", "STREAM", "QUIET"))
@pytest.mark.parametrize("home", HOMES)
def test_a_wait_with_an_end_ends(wait, way, home):
    for seed in SEEDS:
        assert wait(way, True, home, seed).all()


@pytest.mark.parametrize("way", ways("LOCK"))
@pytest.mark.parametrize(("home", "seed"), [(None, None), (None, 1), (1, None), (1, 2), (3, 3)])
def test_every_hart_gets_a_contended_lock(wait, way, home, seed):
    counts = wait(way, True, home, seed)
    assert len(set(counts)) == HARTS
    assert counts.max() == 2 * HARTS


@pytest.mark.parametrize("seed", SEEDS)
def test_the_instruction_limit_stops_a_spin_that_counts(fail, seed):
    with pytest.raises(etdist.KernelError, match="instruction limit") as caught:
        fail(COUNTS_FOREVER, max_instructions=3_000_000, seed=seed)
    assert type(caught.value) is etdist.KernelError
    assert 3_000_000 < caught.value.run.instructions < 5 * 3_000_000


def test_a_kernel_may_use_all_of_its_instruction_limit(fail):
    needed = fail(0).instructions
    assert fail(0, max_instructions=needed).instructions == needed


def test_the_time_limit_stops_a_spin_that_counts(fail):
    with pytest.raises(etdist.KernelError, match="time limit") as caught:
        fail(COUNTS_FOREVER, timeout=0.05)
    assert type(caught.value) is etdist.KernelError


@pytest.mark.parametrize("seed", [None, 1])
def test_a_stopped_run_replays_to_the_same_stop(fail, seed):
    with pytest.raises(etdist.KernelError) as first:
        fail(COUNTS_FOREVER, max_instructions=1_000_000, seed=seed)
    with pytest.raises(etdist.KernelError) as second:
        fail(COUNTS_FOREVER, replay=first.value.run.schedule)
    assert second.value.run.instructions == first.value.run.instructions


def test_ctrl_c_stops_the_launch_and_says_where_it_was(fail):
    with pytest.raises(KeyboardInterrupt) as caught:
        fail(COUNTS_FOREVER, progress=lambda _: signal.raise_signal(signal.SIGINT))
    assert f"failing.c:{6 + COUNTS_FOREVER}" in "".join(caught.value.__notes__)


def test_a_launch_may_follow_a_second_ctrl_c_at_once(device, fail, monkeypatch):
    advance, presses = device._engine.advance, [KeyboardInterrupt] * 2

    def interrupted(seconds):
        if presses:
            raise presses.pop()
        return advance(seconds)

    monkeypatch.setattr(device._engine, "advance", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fail(COUNTS_FOREVER)
    assert fail(0, shires=1).instructions < 100 * 64


def test_an_error_in_the_progress_callback_stops_the_launch(fail):
    with pytest.raises(ZeroDivisionError):
        fail(COUNTS_FOREVER, progress=lambda _: 1 / 0)
