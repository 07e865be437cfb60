import os
import warnings

import pytest

import etdist
from etdist.bench.sys_emu import SysEmu
from tests.shires.digests import IS_RENEWING, Digests
from tests.shires.machine import Machine
from tests.shires.program import SEEDS

USES_SYS_EMU = IS_RENEWING or os.environ.get("SYS_EMU")


@pytest.fixture(scope="session", params=["never", "always", *["sys_emu"] * bool(USES_SYS_EMU)])
def machine(request, tmp_path_factory):
    """The simulator at each level of optimisation, then the vendor's emulator if $SYS_EMU is set.

    A test that passes on all three shows that they agree, and that what it expects is right.
    """
    if request.param == "sys_emu":
        device = SysEmu()
    else:
        device = etdist.Device(config="small", optimise=request.param)
    # A seed delays tensor operations and skews the harts, which must change no result here.
    options = {"seed": len(SEEDS)} if request.param == "never" else {}
    with device:
        yield Machine(device, tmp_path_factory.mktemp("kernels"), **options)


@pytest.fixture
def check(machine, request, tmp_path_factory):
    """Runs a program, and compares its memory with the reference's and with sys_emu's digest."""
    parameters = request.node.callspec.params
    variant = [f"{key}={value}" for key, value in sorted(parameters.items()) if key != "machine"]
    name = " ".join([f"{request.path.stem}.{request.node.originalname}", *variant])
    # The workers of one parallel run share the parent of their folders.
    digests = Digests(tmp_path_factory.getbasetemp().parent)

    def check(program):
        memory = machine.run(program)
        program.check(memory)
        # Further seeds are for longer runs by hand, and have no digests.
        if parameters.get("seed", 0) == 0:
            if IS_RENEWING and machine.is_sys_emu:
                digests.renew(name, program, memory)
            digests.check(name, program, memory)

    return check


@pytest.fixture(scope="session")
def simulator(device, tmp_path_factory):
    """For what the vendor's emulator lacks: caches and firmware."""
    return Machine(device, tmp_path_factory.mktemp("kernels"))


@pytest.fixture(autouse=True)
def errors_are_meant():
    """These programs set tensor_error on purpose, to compare it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", etdist.KernelWarning)
        yield
