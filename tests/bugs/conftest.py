import functools
import shutil
import struct
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import etdist

HERE = Path(__file__).parent
SDK = Path(etdist.__file__).with_name("sdk")
GCC = "riscv64-unknown-elf-gcc"
GCC_FLAGS = (
    "-march=rv64imfc -mabi=lp64f -mcmodel=medany -ffreestanding -nostdlib -w "
    "-Wl,--defsym=BASE_ADDRESS=0x8005801000,--emit-relocs,--no-warn-rwx-segments"
)


class Outcome(NamedTuple):
    right: int
    wrong: int
    races: list
    failure: etdist.KernelError | None
    instructions: int

    @property
    def is_right(self):
        return self.right > 0 and not self.wrong and not self.failure

    def reports(self, kind):
        """Each on one line."""
        return [" ".join(str(race).split()) for race in self.races if race.kind == kind]


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Runs a kernel of one of the C files here, on two shires."""

    @functools.cache
    def load(source, build):
        compiler, *flags = build.split()
        if compiler == "clang":
            return device.load(HERE / source, [*flags, "-Wl,--no-gc-sections"])
        if not shutil.which(GCC):
            pytest.skip(f"needs {GCC}")
        elf = tmp_path_factory.mktemp("gcc") / "kernel.elf"
        files = [f"-I{SDK}/include", f"-T{SDK}/kernel.ld", SDK / "start.S", HERE / source]
        subprocess.run([GCC, *GCC_FLAGS.split(), *flags, *files, "-o", elf], check=True)
        return device.load(elf)

    def launch(source, name, bug=0, seed=None, build="clang -O2", stack_bytes=0, **options):
        kernel, failure = load(source, build), None
        buffers = [device.upload(bytes(nbytes)) for nbytes in (16384, 1024, 64)]
        buffers.append(device.alloc(100))
        function = kernel.loaded.elf.symbols[name] + kernel.loaded.shift
        args = struct.pack("<6Q", function, bug, *(each.address for each in buffers))
        if stack_bytes:
            buffers.append(options.setdefault("stack", device.alloc(stack_bytes)))
        try:
            run = device.launch(kernel, args, seed=seed, **{"check": True, "timeout": 60} | options)
        except etdist.KernelError as error:
            run, failure = error.run, error
        right, wrong = device.download(buffers[2], np.uint32)[:2]
        for each in buffers:
            each.free()
        return Outcome(right, wrong, run.races, failure, run.instructions)

    with etdist.Device("tiny") as device:
        yield launch


@pytest.fixture(scope="session")
def line_of():
    """As reports name it: the first line with some text, from the start of a kernel on."""

    def line_of(source, kernel, text):
        lines = (HERE / source).read_text().splitlines()
        start = lines.index(f"KERNEL({kernel})")
        return f"{source}:{next(n for n in range(start, len(lines)) if text in lines[n]) + 1}"

    return line_of
