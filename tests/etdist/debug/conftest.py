import struct
from pathlib import Path

import pytest

import etdist

KERNELS = Path(__file__).with_name("kernels.c")


@pytest.fixture
def kernels():
    return KERNELS


@pytest.fixture
def line_of():
    lines = KERNELS.read_text().splitlines()
    numbers = {line.partition("; /* ")[2][:-3]: n for n, line in enumerate(lines, 1)}
    return lambda comment: f"kernels.c:{numbers[comment]}"


@pytest.fixture
def launch():
    """Gives the run, even a failed one."""
    with etdist.Device("tiny") as device:

        def launch(name, shires=1, **options):
            kernel = device.load(KERNELS, ["-g", f"-DKERNEL={name}"])
            args = struct.pack("<Q", device.alloc(8192).address)
            try:
                return device.launch(kernel, args, shires, **options)
            except etdist.KernelError as error:
                return error.run

        yield launch
