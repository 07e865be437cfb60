import os
import struct

import numpy as np
import pytest

from etdist.bench.sys_emu import SysEmu, SysEmuError
from etdist.errors import InputError

needs_sys_emu = pytest.mark.skipif(not os.environ.get("SYS_EMU"), reason="SYS_EMU is not set")


@pytest.fixture
def emulator():
    with SysEmu() as emulator:
        yield emulator


def load(emulator, tmp_path, body):
    source = tmp_path / "kernel.c"
    source.write_text(
        "#include <etsoc/isa/cacheops.h>\n#include <etsoc/isa/hart.h>\n#include <system/abi.h>\n"
        f"int64_t entry_point(uint64_t **args, kernel_environment_t *env) {{ {body} }}\n"
    )
    return emulator.load(source)


def test_a_missing_binary_is_named():
    with pytest.raises(InputError, match="no/such/sys_emu"):
        SysEmu("no/such/sys_emu")


@needs_sys_emu
def test_buffers_carry_over_and_only_the_mask_runs(emulator, tmp_path):
    body = "cache_ops_priv_evict_l1(0, to_L2); args[0][get_hart_id()] += env->shire_mask; return 0;"
    kernel = load(emulator, tmp_path, body)
    buffer = emulator.upload(np.ones(192, np.uint64))
    for _ in range(2):
        emulator.launch(kernel, args=struct.pack("<Q", buffer.address), shires=0b101)
    assert emulator.download(buffer, np.uint64).tolist() == [11] * 64 + [1] * 64 + [11] * 64


@needs_sys_emu
def test_each_failing_hart_is_reported(emulator, tmp_path):
    body = 'if (get_hart_id() == 9) asm("unimp"); return get_hart_id() == 3 ? -7 : 1;'
    with pytest.raises(SysEmuError, match="hart 3 returned -7") as failure:
        emulator.launch(load(emulator, tmp_path, body), shires=1)
    assert [(each.hart, each.cause) for each in failure.value.failures] == [(3, 8), (9, 2)]


@needs_sys_emu
def test_a_deadlock_is_an_error(emulator, tmp_path):
    kernel = load(emulator, tmp_path, "if (get_hart_id() == 0) wait_fcc(FCC_0); return 0;")
    with pytest.raises(SysEmuError, match=r"H0.*waits for fcc0"):
        emulator.launch(kernel, shires=1)
