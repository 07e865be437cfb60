"""Short loops take as many cycles as on the minion's RTL. docs/accuracy.md has the method."""

from pathlib import Path

import numpy as np
import pytest

from etdist.api.calls import Output, call
from etdist.bench.silicon.rig import KB, KERNELS
from memsys.addresses import LINE

PASSES = 512


def times(count, code):
    return f'REPEAT({count}, "{code}")'


def each_of(count, code):
    return "".join(f'"{code.format(n=n)};"' for n in range(count))


def multiply(lines, columns):
    control = columns // 4 - 1 << 55 | 15 << 51 | lines - 1 << 47
    return f'"li t0, {control:#x}; csrw tensor_fma, t0"'


ONE_HART = {
    "a taken branch": ('""', 13.4),
    "a load and its use": (times(8, "ld t0, 0(a0); add t1, t0, t0"), 53.6),
    "work beside a divide": ('"divw t0, a4, a1;" ' + times(20, "nop"), 38.4),
    "an exponential and its use": (times(8, "fexp.ps f3, f0; fadd.ps f4, f3, f3"), 245),
    "a comparison and its use": (times(8, "flt.s t0, f0, f1; add t1, t0, t0"), 93.4),
    "a mask and its use": (times(8, "mov.m.x m0, x0, 255; flw.ps f3, 0(a0); nop; nop"), 77.1),
    "a write to a CSR": (times(4, "csrw tensor_mask, a1; nop; nop; nop"), 57.6),
    "a wait for nothing": (times(8, "csrwi tensor_wait, 0"), 21.5),
    "a vector off 8 bytes": (times(8, "flw.ps f3, 4(a0); fadd.ps f4, f3, f3"), 86.2),
    "a full replay queue": (f"REPEAT(2, NEXT(64) {times(8, 'sd a1, 0(a3)')})", 102),
    "hits ahead of a miss that has no handler": (
        each_of(6, "flw f1{n}, {n} * 128(a0)") + each_of(6, "fadd.s f2{n}, f1{n}, f1{n}"),
        109,
    ),
    "an awaited tensor load": (
        '"li t6, 64; ori t0, a0, 15; csrw tensor_load, t0; csrwi tensor_wait, 0"',
        194,
    ),
    "a multiply of four columns": (multiply(16, 4), 546),
    "a multiply by one line": (multiply(1, 16), 50.9),
    "a tensor store": ('"li t6, 64; li t0, 0x01f8000080000000; csrw tensor_store, t0"', 160),
}
TWO_HARTS = {
    "branches leave the slot free": ('"nop; nop"', 15.8),
    "straight code does not": (times(62, "nop"), 138),
    "turns at the miss handlers": (
        'NEXT(128) "flw.ps f3, 0(a3); flw.ps f4, 64(a3); fadd.ps f5, f3, f4;" '
        + times(5, "fadd.ps f5, f5, f0"),
        106,
    ),
    "both want both handlers": ('REPEAT(4, NEXT(64) "sd a1, 0(a3)")', 176),
    "a store round the L1 holds a handler": ('NEXT(64) "lw t0, 0(a3); shl t0, (a0)"', 93.1),
    "local gathers keep the sibling's out": (each_of(8, "fgwl.ps f1{n}, f0(a0)"), 8 * 726),
}


@pytest.fixture(scope="module")
def cycles(chip_with):
    """The RTL had a plain memory behind it, with no read buffer."""

    def cycles(body, harts):
        loop = device.load(Path(__file__).with_name("loop.c"), [f"-I{KERNELS}", f"-DBODY={body}"])
        arguments = Output((harts, 8), np.int64), np.zeros(32 * KB, np.uint8), harts, PASSES
        (results,) = call(device, loop, arguments, shires=1, timing=True).outputs
        return results[:, 0].mean() / PASSES

    with chip_with(timing={"read_buffer_lines": 0}) as device:
        yield cycles


@pytest.mark.parametrize("name", ONE_HART)
def test_a_hart_alone(cycles, name):
    body, on_rtl = ONE_HART[name]
    assert cycles(body, 1) == pytest.approx(on_rtl, rel=0.1)


@pytest.mark.parametrize("name", TWO_HARTS)
def test_two_harts_that_share_a_minion(cycles, name):
    body, on_rtl = TWO_HARTS[name]
    assert cycles(body, 2) == pytest.approx(on_rtl, rel=0.15)


@pytest.fixture
def copy(device, tmp_path):
    """One hart copies 4 KB from the L3, an item at a time."""
    source = tmp_path / "copy.c"
    source.write_text(
        """#include <etsoc/isa/hart.h>
        struct arguments { char *bytes; long start, distance, step; };
        long entry_point(struct arguments *args) {
            char *from = args->bytes + args->start;
            _Pragma("nounroll") for (long n = 0; n < 4096 && !get_hart_id(); n += args->step)
                asm volatile(MOVE : : "r"(from + n), "r"(from + n + args->distance));
            return 0;
        }"""
    )

    def cycles(suffix, *shape):
        kernel = device.load(source, [f'-DMOVE="flw{suffix} f0, 0(%0); fsw{suffix} f0, 0(%1)"'])
        arguments = np.zeros(64 * KB, np.uint8), *shape
        return call(device, kernel, arguments, shires=1, timing=True).run.timing.kernel_cycles

    return cycles


def test_a_load_waits_behind_a_store_that_is_a_multiple_of_32_kb_away(copy):
    assert copy("", 0, 32 * KB, 4) > 1.05 * copy("", 0, 32 * KB + 2 * LINE, 4)


def test_a_vector_off_8_bytes_waits_behind_any_store(copy):
    assert copy(".ps", 4, 8 * KB, 32) > 1.5 * copy(".ps", 0, 8 * KB, 32)
