import io
import random

import pytest
from elftools.elf.elffile import ELFFile

from etdist.errors import InputError
from shires.isa import INSTRUCTIONS
from shires.isa.csrs import Csr
from shires.isa.syntax import disassemble


@pytest.fixture
def assemble(build):
    def assemble(text):
        content = build(text, "-c", "-march=rv64imf", name="code.S")
        code = ELFFile(io.BytesIO(content)).get_section_by_name(".text").data()
        return [int.from_bytes(code[at : at + 4], "little") for at in range(0, len(code), 4)]

    return assemble


def random_word(instruction, rng):
    operands = {
        name: rng.choice(
            [0, 1, 2, 3, 4, 7] if field.kind == "rounding" else range(1 << field.width)
        )
        for name, field in instruction.fields.items()
    }
    return instruction.encode(**operands)


@pytest.mark.parametrize("prefix", ["", "aif."])
def test_every_et_instruction_assembles_from_its_disassembly(assemble, prefix):
    rng = random.Random(1)
    own = [each for each in INSTRUCTIONS.values() if not each.standard]
    words = [random_word(instruction, rng) for instruction in own for _ in range(8)]
    assert assemble("\n".join(prefix + disassemble(word, 0) for word in words)) == words


def test_every_csr_name_stands_for_its_number(assemble):
    words = assemble("\n".join(f"csrr a0, {csr.name.lower()}" for csr in Csr))
    assert [word >> 20 for word in words] == list(Csr)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("FADD.PS ft0,fa0 , fs11", "fadd.ps f0, f10, f27"),
        ("fgw.ps f2, f1 ( a0 )", "fgw.ps f2, f1(a0)"),
        ("flw.ps f1, (x10)", "flw.ps f1, 0(a0)"),
        ("flw.ps f1, (2 + 2) * -8(fp)", "flw.ps f1, -32(s0)"),
        (".equ LANES, 0xF0; here: mov.m.x m1, x0, LANES # why", "mov.m.x m1, zero, 240"),
        ("amoaddg.w a0, a1, 0(a2)", "amoaddg.w a0, a1, (a2)"),
        (".irp n, 7\nfsq2 f\\n, 32 * \\n(sp)\n.endr", "fsq2 f7, 224(sp)"),
        (".macro wait csr\ncsrwi \\csr, 6\n.endm\nwait tensor_wait", "csrrwi zero, tensor_wait, 6"),
    ],
)
def test_spellings(assemble, written, meant):
    assert [disassemble(word, 0) for word in assemble(written)] == [meant]


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("fadd.ps f0, f1", "expected fadd.ps fd, fs1, fs2"),
        ("fadd.ps f0, f1, a0", "'a0' is not an f register"),
        ("flw.ps f0, 2048(a0)", "from -2048 to 2047"),
        ("flw.ps f0, 2 * 1024(a0)", "from -2048 to 2047"),
        ("fnonsense.ps f0", "unrecognized instruction"),
        ("amoadd.w a0, a1, (a2)", "instruction requires"),
    ],
)
def test_bad_assembly_is_reported_at_its_source_line(build, line, complaint):
    with pytest.raises(InputError, match=f"kernel.c:3: error: .*{complaint}"):
        build(f'long entry_point(void)\n{{\n__asm__("{line}");\nreturn 0; }}')
