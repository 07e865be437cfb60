import os

import pytest

import etdist
from etdist.bench.sys_emu import SysEmu
from tests.shires.machine import Machine
from tests.shires.program import SEEDS


@pytest.fixture(scope="session", params=["never", "always", "sys_emu"])
def machine(request, tmp_path_factory):
    """The simulator at each level of optimisation, then the vendor's emulator.

    A test that passes on all three shows that they agree, and that what it expects is right.
    """
    if request.param != "sys_emu":
        device = etdist.Device(config="small", optimise=request.param)
    elif os.environ.get("SYS_EMU"):
        device = SysEmu()
    else:
        pytest.skip("SYS_EMU is not set")
    # A seed delays tensor operations and skews the harts, which must change no result here.
    options = {"seed": len(SEEDS)} if request.param == "never" else {}
    with device:
        yield Machine(device, tmp_path_factory.mktemp("kernels"), **options)


@pytest.fixture(scope="session")
def simulator(device, tmp_path_factory):
    """For what the vendor's emulator lacks: caches and firmware."""
    return Machine(device, tmp_path_factory.mktemp("kernels"))
