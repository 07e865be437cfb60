"""Instructions as text."""

import io
import re

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from shires.isa import INSTRUCTIONS
from shires.isa.syntax import disassemble
from tests.shires.instructions import random_fields
from tests.shires.machine import build


@pytest.mark.parametrize(
    ("bits", "text"),
    [
        (0xFF010113, "addi sp, sp, -16"),
        (0x00813083, "ld ra, 8(sp)"),
        (0xFFFFF537, "lui a0, 0xfffff"),
        (0xFEB51EE3, "bne a0, a1, 0xffc"),
        (0x8082, "c.jr ra"),
        (0xCD002573, "csrrs a0, hartid, zero"),
        (0x12302573, "csrrs a0, 0x123, zero"),
        (0x003170FB, "fadd.ps f1, f2, f3"),
        (0x003110FB, "fadd.ps f1, f2, f3, rtz"),
        (0x003150FB, "fadd.ps f1, f2, f3, 5"),
        (0x60A1108B, "fgw.ps f1, f2(a0)"),
        (0x02B5253B, "amoaddg.w a0, a1, (a0)"),
        (0x57F0707B, "mov.m.x m0, zero, 255"),
        (0x3F80009F, "fbci.ps f1, 0x3f800"),
        (0x00000073, "ecall"),
        (0xFFFFFFFF, ".word 0xffffffff"),
        (0x0000, ".half 0x0000"),
    ],
)
def test_known_words(bits, text):
    assert disassemble(bits, 0x1000) == text


def test_the_text_of_every_instruction_assembles_to_the_same_bits(tmp_path):
    """Clang encodes the standard instructions, so for those this checks the table as well."""
    rng, lines, words = np.random.default_rng(0), [], []
    for name, each in INSTRUCTIONS.items():
        for _ in range(8):
            values = random_fields(rng, name)
            # The bits that a fence ignores are its ordering sets, all on by default.
            bits = each.encode(**values) | (0xFF << 20) * (name == "fence")
            text = disassemble(bits, 0)
            lines.append(re.sub(r"(\S+)$", r". + \1", text) if "offset" in values else text)
            words.append(bits.to_bytes(each.size, "little"))
    code = ELFFile(io.BytesIO(build(tmp_path, lines))).get_section_by_name(".text").data()
    stream = io.BytesIO(code)
    assert [
        line for line, word in zip(lines, words, strict=True) if stream.read(len(word)) != word
    ] == []
