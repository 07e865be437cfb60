"""Code is specialised for the active lanes and for unread flags. That must change no result."""

import struct

import pytest

from etdist.elf import Elf
from shires.translate.features import reads_flags
from shires.translate.regions import Text
from tests.shires.machine import END, build

INEXACT, UNDERFLOW, OVERFLOW, INVALID, DENORMAL = 1, 2, 4, 16, 1 << 31


def bits(number):
    return struct.unpack("<I", struct.pack("<f", number))[0]


def test_a_loop_may_switch_lanes_off_and_on(machine):
    [row] = machine.observe(
        """
        fbci.pi f0, 0; li t0, 10
        1: mov.m.x m0, zero, 0x03; faddi.pi f0, f0, 1; fsw.ps f0, 32(s1)
        mov.m.x m0, zero, 0xFF; faddi.pi f0, f0, 2; addi t0, t0, -1; bnez t0, 1b
        fsw.ps f0, 0(s1); lw s2, 4(s1); lw s3, 8(s1); lw s4, 36(s1); ld s5, 40(s1)
        """,
        harts=1,
    )
    assert row[:4] == [30, 20, 28, 105]


@pytest.mark.parametrize(
    ("after", "is_read"),
    [
        ("flt.s t1, f0, f1; csrw fflags, a3; li a3, 0", False),
        ("flt.s t1, f0, f1; csrw fflags, a3; sd a3, 0(a0); li a3, 0", True),
        ("beqz a0, 1f; li a3, 0; 1: sd a3, 0(a0)", True),
        ("ret", True),
    ],
)
def test_flags_that_are_only_saved_and_restored_are_not_read(tmp_path, after, is_read):
    (tmp_path / "k.elf").write_bytes(build(tmp_path, ["csrr a3, fflags", after, *END]))
    assert reads_flags(Text(Elf.read(tmp_path / "k.elf").code)) == is_read


@pytest.mark.parametrize(
    ("a", "b", "c", "flags"),
    [
        (1.5, 2.0, 1.0, 0),
        (3e38, 2.0, 0.0, OVERFLOW),
        (1e-30, 1e-30, 0.0, UNDERFLOW),
        (float("inf"), 0.0, 1.0, INVALID),
        (1e-40, 1.0, 1.0, DENORMAL),
    ],
)
def test_a_multiply_add_raises_its_flags_after_an_inexact_result(machine, a, b, c, flags):
    loads = [f"li t0, {bits(x)}; fmv.w.x f{n}, t0" for n, x in enumerate((a, b, c))]
    code = f"csrwi fflags, {INEXACT}; fmadd.s f3, f0, f1, f2; csrr s2, fflags"
    [row] = machine.observe(";".join([*loads, code]), harts=1)
    assert row[0] == INEXACT | flags
