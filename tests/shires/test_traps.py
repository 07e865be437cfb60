"""What traps on silicon ends the launch here, with the chip's cause."""

import struct

import numpy as np
import pytest

import etdist
from etdist.bench.sys_emu import SysEmuError
from memsys.access import Cause
from tests.shires.instructions import random_fields, spell
from tests.shires.machine import END

TRAPPING = {
    **dict.fromkeys(["ebreak", "c.ebreak"], Cause.BREAKPOINT),
    **dict.fromkeys(["wfi", "sret", "mret"], Cause.ILLEGAL),
    **dict.fromkeys(
        [
            *("fence.i", "sfence.vma", "fdiv.s", "fsqrt.s", "fdiv.ps", "fsqrt.ps", "fsin.ps"),
            *("fcvt.l.s", "fcvt.lu.s", "fcvt.s.l", "fcvt.s.lu", "frsq.ps"),
            *("fdiv.pi", "fdivu.pi", "frem.pi", "fremu.pi"),
        ],
        Cause.NO_HARDWARE,
    ),
}

# Hart 0 runs each case, with the address of a line in s1.
ILLEGAL = [
    ".half 0",
    ".word 0xffffffff",
    ".word 0x00b5252f",  # amoadd.w: there is no A extension
    ".word 0x02000053",  # fadd.d: nor a D extension
    ".half 0x2000",  # c.fld
    ".word 0x00005053",  # fadd.s in rounding mode 5
    ".word 0x0000607b",  # fadd.ps in rounding mode 6
    "csrwi frm, 5; fadd.s f0, f0, f0",
    "csrwi frm, 7; mov.m.x m0, x0, 0; fmul.ps f0, f0, f0",
    "csrwi frm, 6; fcvt.f16.ps f0, f0",
    "csrwi frm, 5; csrwi tensor_fma, 0",
    "csrwi frm, 5; csrwi tensor_quant, 1",
    "csrwi frm, 5; li t0, 0x10009; csrw tensor_reduce, t0",
    "csrwi tensor_fma, 4",
    *(f"csrr t0, {csr}" for csr in ("time", "hpmcounter9", "mstatus", "satp")),
    *(f"csrr t0, {csr:#x}" for csr in (0x7E0, 0x9CC, 0xCC8, 0xCCC, 0x123)),
    *(f"csrw {csr}, zero" for csr in ("hartid", "fccnb", "hpmcounter3", "0x7f9")),
]
FAULTING_LOADS = [
    "ld t0, 0(zero)",
    "li t0, 0x8000001000; lw t0, 0(t0)",  # firmware
    "li t0, 0xC006000000; lb t0, 0(t0)",  # the uncached alias
    "addi t0, s1, 16; flwl.ps f0, (t0)",
    "addi t0, s1, 4; flwg.ps f0, (t0)",
    "fbci.pi f1, 2; fgwl.ps f0, f1(s1)",
    "fbci.pi f1, 1; fghg.ps f0, f1(s1)",
    "mov.m.x m0, x0, 128; flw.ps f0, 0(zero)",
    "fgb.ps f0, f0(zero)",
    "li t0, 0x13FF40100; lw t0, 0(t0)",  # an ESR takes doublewords only
    "li t0, 0x13FF40104; ld t0, 0(t0)",
    "li t0, 0x1FFF40000; ld t0, 0(t0)",  # a machine-mode ESR
]
FAULTING_STORES = [
    "sd zero, 0(zero)",
    "li t0, 0x8000001000; sb zero, 0(t0)",
    "addi t0, s1, 2; amoaddl.w t1, zero, (t0)",
    "addi t0, s1, 4; amoswapg.d zero, zero, (t0)",
    "addi t0, s1, 1; shl zero, (t0)",
    "addi t0, s1, 1; shg zero, (t0)",
    "addi t0, s1, 8; fswl.ps f0, (t0)",
    "addi t0, s1, 8; fswg.ps f0, (t0)",
    "fbci.pi f1, 2; fscwg.ps f0, f1(s1)",
    "fbci.pi f1, 2; famoaddl.pi f0, f1(s1)",
    "li t0, 0x80000040; amoaddl.w t1, zero, (t0)",  # a local atomic on the L2 scratchpad
    "li t0, 0x13FF40100; sw zero, 0(t0)",
    "li t0, 0x13FF40100; amoaddg.d t1, zero, (t0)",
]
# A bus error is an interrupt, so it may arrive some instructions later.
BUS_ERRORS = [
    "li t0, 0xBF800040; amoaddg.w t1, zero, (t0); mv t2, t1",  # through shire 0x7F
    "li t0, 0x80280000; ld t0, 0(t0)",  # past the end of the L2 scratchpad
    "li t0, 0x13FF40800; ld t0, 0(t0)",  # no such ESR
    "li t0, 2 << 58 | 0x80000040; csrw evict_va, t0; csrwi tensor_wait, 6",
    "li t0, 3 << 58 | 0x80000040; csrw flush_va, t0; csrwi tensor_wait, 6",
    "li t0, 1 << 58 | 0x80000040; csrw prefetch_va, t0; csrwi tensor_wait, 4",
]
BAD_JUMPS = ["ret", "li t0, 0x80000000; jr t0", "li t0, 0x8000001000; jr t0"]
ONLY_FOR_HART_0 = [f"csrw tensor_{n}, zero" for n in ("load", "fma", "quant", "store", "reduce")]

# sys_emu's boot code leaves these open and bus errors masked.
SET_UP_BY_FIRMWARE = {
    ".word 0x8800007b": Cause.ILLEGAL,  # cubeface.ps: graphics is switched off
    ".word 0x8000703b": Cause.ILLEGAL,  # bitmixb, likewise
    **dict.fromkeys(["csrr t0, 0x807", "csrr t0, cycle", "csrr t0, instret"], Cause.ILLEGAL),
    "li t0, 0x8003FFFFC0; sb zero, 0(t0)": Cause.STORE_FAULT,
    **dict.fromkeys(BUS_ERRORS, Cause.BUS_ERROR),
}

rng = np.random.default_rng(0)
CASES = {
    **{spell(name, random_fields(rng, name)).strip(): TRAPPING[name] for name in TRAPPING},
    **dict.fromkeys(ILLEGAL + ONLY_FOR_HART_0, Cause.ILLEGAL),
    **dict.fromkeys(FAULTING_LOADS, Cause.LOAD_FAULT),
    **dict.fromkeys(FAULTING_STORES, Cause.STORE_FAULT),
    **dict.fromkeys(BAD_JUMPS, Cause.FETCH_FAULT),
    **SET_UP_BY_FIRMWARE,
}
HARMLESS = [
    "mov.m.x m0, x0, 0; flw.ps f0, 0(zero); fsw.ps f0, 0(zero); fbc.ps f0, 0(zero)",
    "mov.m.x m0, x0, 0; fgw.ps f0, f0(zero); fscwg.ps f0, f0(zero); famoaddl.pi f0, f0(zero)",
    "csrwi frm, 5; fadd.s f0, f0, f0, rne; fmin.ps f0, f0, f0; fcvt.ps.f16 f0, f0",
    "csrwi frm, 5; csrwi tensor_fma, 2; csrwi tensor_fma, 6; csrwi tensor_wait, 7",
    "j 1f; fdiv.s f0, f0, f0; .word 0; 1:",
]
ALL = [*CASES, *HARMLESS]


@pytest.fixture(scope="module")
def traps(machine):
    """Runs one case on one hart. All share a kernel, since a build takes longer than a launch."""
    lines = ["ld s1, 0(a0); ld t0, 8(a0); ld t1, 16(a0); csrr t2, hartid; bne t1, t2, done"]
    lines += [f"li t1, {n}; beq t0, t1, case{n}" for n in range(len(ALL))]
    lines += ["done:", *END]
    for n, case in enumerate(ALL):
        lines += [f"case{n}:", case, "j done"]
    kernel, line = machine.load(lines), machine.device.alloc(64)

    def traps(case, hart=0):
        args = struct.pack("<3Q", line.address, ALL.index(case), hart)
        try:
            machine.launch(kernel, args)
        except etdist.KernelFault as fault:
            return [(fault.hart, fault.cause)]
        except SysEmuError as error:
            return [(ending.hart, ending.cause) for ending in error.failures] or error
        return []

    return traps


@pytest.mark.parametrize("case", CASES)
def test_the_cause_is_the_chips(machine, traps, case):
    if case in SET_UP_BY_FIRMWARE and machine.is_sys_emu:
        pytest.skip("sys_emu runs without the firmware")
    hart = int(case in ONLY_FOR_HART_0)
    assert traps(case, hart) == [(hart, CASES[case])]


@pytest.mark.parametrize("case", HARMLESS)
def test_what_is_masked_unused_or_skipped_does_not_trap(traps, case):
    assert traps(case) == []
