import struct

import pytest

from etdist.toolchain import compile_kernel

ONE_HART = """
#include <etsoc/isa/hart.h>
int64_t entry_point(void **buffers)
{{
    if (get_hart_id() == 0)
        body({arguments});
    return 0;
}}
"""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def build(write):
    return lambda text, *flags, name="kernel.c": compile_kernel([write(name, text)], flags)


@pytest.fixture
def launch(device):
    """Run an ELF whose arguments point at these arrays, and update the arrays in place."""

    def launch(elf, *arrays, shires=1, times=1, **options):
        buffers = [device.upload(array) for array in arrays]
        args = b"".join(struct.pack("<Q", buffer.address) for buffer in buffers)
        args = args.ljust(16, b"\0")  # null for the pointers that a test does not use
        kernel = device.load(elf)
        for _ in range(times):
            run = device.launch(kernel, args=args, shires=shires, **options)
        for array, buffer in zip(arrays, buffers, strict=True):
            array.flat = device.download(buffer, array.dtype)
        return run

    return launch


@pytest.fixture
def call(build, launch):
    """Call the C function `body` on one hart, with a pointer to each array."""

    def call(text, *arrays, flags=()):
        arguments = ", ".join(f"buffers[{index}]" for index in range(len(arrays)))
        source = f"#include <stdint.h>\n{text}{ONE_HART.format(arguments=arguments)}"
        return launch(build(source, *flags), *arrays)

    return call
