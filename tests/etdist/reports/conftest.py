import re
from pathlib import Path

import numpy as np
import pytest

import etdist

KERNELS = Path(__file__).with_name("bottlenecks.c")
SOURCE = KERNELS.read_text()
KINDS = re.findall(r"\w+", SOURCE.rpartition("= {")[2].partition("}")[0])
# The bytes of each one's data, its shires, and whether that data starts in the L3.
SETUPS = {
    "latency": (1 << 22, 0x3, False),
    "bandwidth": (1 << 25, 0xFFFF, False),
    "dram bank": (1 << 25, 0xFFFF, False),
    "banks": (1 << 27, 0xFF, False),
    "hot spot": (5 << 20, 0xFF_FFFF, True),
}


@pytest.fixture(scope="session")
def line_of():
    lines = enumerate(SOURCE.splitlines(), 1)
    numbers = {line.rpartition(" /* ")[2][:-3]: number for number, line in lines}
    return lambda comment: f"bottlenecks.c:{numbers[comment]}"


@pytest.fixture(scope="module")
def launch():
    """The chip is a fresh one, so that other tests leave nothing in its L3."""

    def launch(kind, fixed=False):
        nbytes, shires, is_in_l3 = SETUPS.get(kind, (1 << 16, 0x3, True))
        data = chip.upload(np.zeros(nbytes // 4, np.float32)) if is_in_l3 else chip.alloc(nbytes)
        arguments = [data, KINDS.index(kind.replace(" ", "_")), int(fixed)]
        run = chip.launch(kernel, arguments, shires, timing=True)
        data.free()
        return run

    with etdist.Device() as chip:
        kernel = chip.load(KERNELS)
        yield launch
