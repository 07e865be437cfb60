import re
from pathlib import Path

import numpy as np
import pytest

import etdist

KERNELS = Path(__file__).with_name("bottlenecks.c")
SOURCE = KERNELS.read_text()
KINDS = re.findall(r"\w+", SOURCE.rpartition("= {")[2].partition("}")[0])
# These start in DRAM: their bytes, and their shires.
LARGE = {"latency": (1 << 22, 0x3), "bandwidth": (1 << 25, 0xFFFF), "banks": (1 << 27, 0xFF)}


@pytest.fixture(scope="session")
def line_of():
    lines = enumerate(SOURCE.splitlines(), 1)
    numbers = {line.rpartition(" /* ")[2][:-3]: number for number, line in lines}
    return lambda comment: f"bottlenecks.c:{numbers[comment]}"


@pytest.fixture(scope="module")
def launch():
    """The chip is a fresh one, so that other tests leave nothing in its L3."""

    def launch(kind, fixed=False):
        nbytes, shires = LARGE.get(kind, (0, 0x3))
        data = chip.alloc(nbytes) if nbytes else chip.upload(np.zeros(1 << 14, np.float32))
        arguments = [data, KINDS.index(kind.replace(" ", "_")), int(fixed)]
        run = chip.launch(kernel, arguments, shires, timing=True)
        data.free()
        return run

    with etdist.Device() as chip:
        kernel = chip.load(KERNELS)
        yield launch
