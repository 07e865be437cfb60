"""Kernels with their own start-up code, as other people's linker flags lay them out."""

import shutil
import struct
import subprocess

import numpy as np
import pytest

import etdist

GCC = "riscv64-unknown-elf-gcc"
FLAGS = "-march=rv64imfc -mabi=lp64f -mcmodel=medany -O1 -nostdlib -Wl,--no-relax"
pytestmark = pytest.mark.skipif(not shutil.which(GCC), reason=f"needs {GCC}")

SOURCE = r"""
long launches = 5, *volatile pointer = &launches;
extern long in_text;
long work(long **args)
{
    long hart;
    asm volatile("csrr %0, 0xCD0" : "=r"(hart));
    if (hart == 0 && args[0])
        *args[0] = ++*pointer * 100 + ++in_text;
    else if (hart == 0)
        *(volatile short *)work = 0;
    return 0;
}
asm(".text; .globl _start; _start: call work; mv a1, a0; li a0, 8; li a2, 0; ecall;"
    ".balign 8; in_text: .dword 1");
"""


@pytest.fixture(params=["", "-s", "-Wl,-N", "-Wl,-N no-sections", "no-sections"])
def kernel(request, device, tmp_path):
    source, path = tmp_path / "k.c", tmp_path / "k.elf"
    source.write_text(SOURCE)
    flags = f"{FLAGS} -Wl,-Ttext=0x8005801000 {request.param.removesuffix('no-sections')}"
    subprocess.run([GCC, *flags.split(), source, "-o", path], check=True, capture_output=True)
    data = bytearray(path.read_bytes())
    if request.param.endswith("no-sections"):
        data[40:48] = bytes(8)
    loaded = device.load(bytes(data))
    yield loaded
    loaded.free()


def test_variables_among_the_code_carry_over_between_launches(device, kernel):
    out = device.alloc(8)
    for expected in 602, 703:
        device.launch(kernel, struct.pack("<Q", out.address), shires=1)
        assert device.download(out, np.int64).tolist() == [expected]


def test_a_store_over_an_instruction_still_stops_the_run(device, kernel):
    with pytest.raises(etdist.KernelFault, match="wrote over the kernel's code"):
        device.launch(kernel, bytes(8), shires=1)
