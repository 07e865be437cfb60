"""Measures what users wait for besides the kernel's own work, such as start-up and uploads."""

from __future__ import annotations

import os
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from etdist.api.buffers import Kernel
from etdist.api.calls import call
from etdist.api.device import Device
from etdist.bench.workloads import COMPUTE, WORKLOADS
from etdist.errors import Error
from etdist.examples.problem import KERNELS

GB = 1 << 30
Figure = tuple[str, str]

EMPTY_KERNEL = "long entry_point(void) { return 0; }"
# About 4,000 instructions, of which a quarter are in a loop that gets hot.
UNSEEN_KERNEL = """
#define TWICE(x) x x
#define TIMES_32(x) TWICE(TWICE(TWICE(TWICE(TWICE(x)))))
#define STEP h = (h ^ cells[h & 63]) * 31; if (h & 64) cells[h >> 7 & 63] = h;
long entry_point(void)
{
    volatile unsigned cells[64] = {0};
    unsigned h = SALT;
    TIMES_32(TWICE(STEP STEP STEP))
    for (int round = 0; round < 64; round++) { TIMES_32(STEP STEP) }
    return 0;
}
"""


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _median(work: Callable[[], object], repeat: int) -> float:
    return statistics.median(seconds_of(work) for _ in range(repeat))


def _hello(**environment: str) -> str:
    command = [sys.executable, "-m", "etdist", "demo", "hello"]
    started, quiet = time.perf_counter(), subprocess.DEVNULL
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=quiet, stderr=quiet
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise Error("`etdist demo hello` failed")
    return f"{time.perf_counter() - started:.2f} s, {usage.ru_maxrss / 1024:.0f} MB"


def load_text(device: Device, text: str, *flags: str) -> Kernel:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.c")
        source.write_text(text)
        return device.load(source, flags)


def _starts() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as cache:
        yield "`etdist demo hello`, first run after installing", _hello(XDG_CACHE_HOME=cache)
        yield "`etdist demo hello`, whole process", _hello(XDG_CACHE_HOME=cache)


def _launches(device: Device) -> Iterator[Figure]:
    unseen = load_text(device, UNSEEN_KERNEL, f"-DSALT={secrets.randbits(31)}")
    first, *later = (seconds_of(lambda: device.launch(unseen)) for _ in range(4))
    yield (
        "first launch of a new 4,000-instruction kernel, over a warm one",
        f"{first - min(later):.2f} s",
    )

    hello = device.load(KERNELS / "hello.c")
    yield "2048 harts printing", f"{_median(lambda: device.launch(hello), 5) * 1e3:.0f} ms"

    data = np.ones(GB, np.uint8)
    yield "upload of 1 GB", f"{_median(lambda: device.upload(data), 4):.2f} s"
    empty = load_text(device, EMPTY_KERNEL)
    yield (
        "empty launch, with 4 GB resident",
        f"{_median(lambda: device.launch(empty), 201) * 1e3:.2f} ms",
    )


def _many_launches(device: Device) -> Figure:
    add, words = device.load(KERNELS / "vecadd.c"), np.arange(1 << 23, dtype=np.uint32)

    def seconds_in(parts: int) -> float:
        buffers = [[device.upload(part) for _ in "abc"] for part in np.split(words, parts)]
        arguments = [[*each, len(words) // parts] for each in buffers]
        return _median(lambda: [device.launch(add, each).instructions for each in arguments], 9)

    ratio = seconds_in(64) / seconds_in(1)
    return "vector add of 2^23 words in 64 launches, against one", f"{ratio:.2f}x"


def _two_threads() -> Figure:
    ratios = []
    with Device(threads=1) as one, Device(threads=2) as two:
        for name in COMPUTE:
            problem = WORKLOADS[name](1)
            calls = [
                partial(call, each, problem.load(each), problem.arguments) for each in (one, two)
            ]
            slow, fast = (min(seconds_of(each) for _ in range(4)) for each in calls)
            ratios.append(slow / fast)
    return "two threads against one, geometric mean", f"{statistics.geometric_mean(ratios):.2f}x"


def figures(engine: str, address: str | None) -> Iterator[Figure]:
    if engine == "local":
        yield from _starts()
    with Device(engine=engine, address=address) as device:
        yield _many_launches(device)
        yield from _launches(device)
    if engine == "local":
        yield _two_threads()
