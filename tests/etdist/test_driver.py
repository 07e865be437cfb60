"""The driver alone, as a host program for a card uses it: with addresses, and no Device."""

import struct
from contextlib import closing

import numpy as np
import pytest

from etdist import InputError, configs
from etdist.driver.dispatcher import Dispatcher
from etdist.driver.launch import Launch
from etdist.driver.memory import DeviceMemory
from etdist.driver.options import LaunchOptions
from etdist.elf import Elf
from etdist.engines import runtime
from etdist.engines.opening import open_engine
from etdist.examples.problem import KERNELS
from etdist.firmware.layout import HOST_MEMORY
from etdist.jobs.labels import Label
from etdist.toolchain import compile_kernel

CODE, ARGUMENTS, DATA = (HOST_MEMORY + (n << 20) for n in (1, 2, 3))


def test_code_and_arguments_may_already_be_in_memory():
    runtime.load()
    memory = DeviceMemory(configs.load("tiny"))
    memory.buffers[ARGUMENTS, 2 << 20] = Label()
    elf = Elf.parse(compile_kernel([KERNELS / "vecadd.c"]), "vecadd")
    words = np.arange(256, dtype=np.uint32)
    struct_bytes = struct.pack("<4Q", DATA, DATA, DATA + 1024, 256)
    with closing(open_engine("local", memory.config, None, "hot", None)) as engine:
        driver = Dispatcher(engine, memory)
        for address, data in (CODE, elf.image(CODE)), (ARGUMENTS, struct_bytes), (DATA, words):
            driver.call(lambda a=address, d=data: memory.write(a, np.frombuffer(d, np.uint8)))
        code = memory.code_at(CODE, elf.size, CODE + elf.entry - elf.start)
        options = LaunchOptions(check=True)
        run = driver.run(Launch(kernel=code, arguments=ARGUMENTS, shire_mask=3, options=options))
        assert (driver.call(lambda: memory.read(DATA + 1024, 1024)).view("u4") == 2 * words).all()
        assert (run.races, run.warnings) == ([], [])
        with pytest.raises(InputError, match="not in the card's DRAM"):
            driver.call(lambda: memory.read(0x1000, 4))
