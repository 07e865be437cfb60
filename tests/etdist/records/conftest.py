import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

import etdist

KERNELS = Path(__file__).with_name("kernels.c")


@pytest.fixture
def stage():
    """Sets up one of the kernels, on a chip of its own."""
    devices = []

    def set_up(name, config="tiny", engine="local"):
        devices.append(device := etdist.Device(config, engine))
        kernel = device.load(KERNELS, [f"-DKERNEL={name}"])
        out, shared = device.alloc(device.config.shires * 64 * 64), device.alloc(64)

        def launch(shared=shared, **options):
            return device.launch(kernel, struct.pack("<2Q", out.address, shared.address), **options)

        return SimpleNamespace(device=device, launch=launch, out=out, shared=shared)

    yield set_up
    for device in devices:
        device.close()
