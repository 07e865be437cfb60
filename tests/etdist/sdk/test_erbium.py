"""Kernels for Erbium, a chip of 16 harts, in one shire."""

import numpy as np
import pytest

from etdist import KernelError
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.toolchain import compile_kernel
from etdist.toolchain.locations import SDK

HEADERS = sorted(path.relative_to(SDK / "include") for path in SDK.glob("include/erbium*/isa/*.h"))
INCLUDES = "".join(f"#include <{header}>\n" for header in HEADERS)
# A port's own start-up code, which takes its stacks from the linker script.
BOOT = """.section .text.init, "ax"
.globl _boot
_boot:
    lla sp, __stack_base
    csrr t0, hartid
    andi t0, t0, 63
    li t1, 16
    bgeu t0, t1, 1f
    lui t1, %hi(STACK_SIZE)
    addi t1, t1, %lo(STACK_SIZE)
    mul t0, t0, t1
    sub sp, sp, t0
    call main
1:  li a0, 8
    li a1, 0
    li a2, 0
    ecall
"""


def kernel(body):
    return f"""{INCLUDES}int main(uintptr_t arguments)
    {{
        int *rows = *(int **)arguments, id = get_hart_id(), *row = rows + 16 * id;
        {body}
        return 0;
    }}"""


@pytest.mark.parametrize(("name", "step"), [("all.c", 1), ("all.cpp", -1)])
def test_the_headers_compile_together_in_any_order(build, name, step):
    includes = "".join(INCLUDES.splitlines(keepends=True)[::step])
    calls = "void f(int x) { if (x) FENCE; else WAIT_CACHEOPS; INIT_FLB(1); SEND_FCC(0, 1, 2); }"
    assert build(includes + calls, "-c", "-Wall", "-Werror", name=name).startswith(b"\x7fELF")


def test_sixteen_harts_of_any_shire_meet_and_share(build, launch):
    body = """row[0] = get_shire_id() + 1, row[1] = get_minion_id(), row[2] = 100 + id;
    FENCE; evict(row, 63); WAIT_CACHEOPS;
    shire_barrier(1, FCC_0, 16, 0xFF, 0xFF);
    int seen = rows[16 * (15 - id) + 2];
    if (flbarrier(2, 15))
        fcc_send(THREAD_0, FCC_1, 0xFF), fcc_send(THREAD_1, FCC_1, 0xFF);
    fcc_consume(FCC_1);
    row[3] = seen;"""
    run = launch(build(kernel(body)), rows := np.zeros((64, 16), np.int32), shires=4, check=True)
    assert rows[:16, :4].tolist() == [[1, id // 2, 100 + id, 115 - id] for id in range(16)]
    assert not rows[16:].any() and not run.races


def test_own_start_up_code_gets_stacks_and_a_heap(write, launch):
    body = """extern char __stack_start[], heap0_end[];
    char *heap = __heap_regions[0].start;
    row[0] = (char *)__builtin_frame_address(0) - __stack_start;
    row[1] = heap - __stack_start, row[2] = heap + heap_region_size(__heap_regions) == heap0_end;"""
    sources = [write("k.c", kernel(body)), write("boot.S", BOOT)]
    content = compile_kernel(sources, ["-Wl,--defsym=STACK_SIZE=2048,--defsym=region0_size=1M"])
    launch(content, rows := np.zeros((16, 16), np.int32))
    assert rows[:, :3].tolist() == [[2048 * (16 - id), 2048 * 16, 1] for id in range(16)]
    assert Elf.parse(content, "k").symbols["heap0_end"] == 0x80_0580_1000 + 2**20


def test_a_kernel_must_fit_its_memory(build):
    with pytest.raises(InputError, match="need more than region0_size"):
        build(kernel(""), "-Wl,--defsym=region0_size=16K")


def test_a_transfer_beyond_eight_minions_fails(build, launch):
    with pytest.raises(KernelError) as caught:
        launch(build(kernel("if (!id) tensor_reduce_send(0, 1, 8);")), np.zeros(1, np.int32))
    assert "partner_or_level < 8" in caught.value.run.prints[0][1]
