"""The C extension: each instruction is a short spelling of a full one."""

from __future__ import annotations

import functools

from shires.isa import integer, system  # noqa: F401  (they enter the full instructions)
from shires.isa.hart import Hart
from shires.isa.table import INSTRUCTIONS, decode, insn

REGISTERS = {"zero": 0, "ra": 1, "sp": 2}
# By short mnemonic: the full one, and what stands for each of its operands.
_EXPANSIONS: dict[str, tuple[str, dict[str, str]]] = {}


def _full_operands(sources: dict[str, str], fields: dict[str, int]) -> dict[str, int]:
    values = REGISTERS | fields
    return {name: values[source] for name, source in sources.items()}


@functools.lru_cache(maxsize=1 << 16)
def expand(bits: int) -> tuple[str, dict[str, int]]:
    """Give the mnemonic and the operands of any instruction's full form, or "" if it is illegal."""
    if not (decoded := decode(bits)):
        return "", {}
    mnemonic, sources = _EXPANSIONS.get(decoded.instruction.mnemonic, ("", {}))
    if mnemonic:
        return mnemonic, _full_operands(sources, decoded.operands)
    return decoded.instruction.mnemonic, decoded.operands


def short(syntax: str, pattern: str, expansion: str, nonzero: str = "") -> None:
    """`expansion` names the full instruction, then what stands for each operand, in order."""
    mnemonic, *spelled = expansion.split()
    full = INSTRUCTIONS[mnemonic]
    names = " ".join(full.operands).replace("(", " ").replace(")", "").split()
    sources = dict(zip(names, spelled, strict=True))
    _EXPANSIONS[syntax.partition(" ")[0]] = mnemonic, sources

    @insn(syntax, pattern, full.cost, full.access, nonzero=nonzero)
    def meaning(h: Hart, **fields: int) -> None:
        full.meaning(h, **_full_operands(sources, fields))


short("c.addi4spn rdp, sp, uimm", "000 uimm[5:4|9:6|2|3] rdp 00", "addi rdp sp uimm", "uimm")
short("c.lw rdp, uimm(rs1p)", "010 uimm[5:3] rs1p uimm[2|6] rdp 00", "lw rdp uimm rs1p")
short("c.ld rdp, uimm(rs1p)", "011 uimm[5:3] rs1p uimm[7:6] rdp 00", "ld rdp uimm rs1p")
short("c.sw rs2p, uimm(rs1p)", "110 uimm[5:3] rs1p uimm[2|6] rs2p 00", "sw rs2p uimm rs1p")
short("c.sd rs2p, uimm(rs1p)", "111 uimm[5:3] rs1p uimm[7:6] rs2p 00", "sd rs2p uimm rs1p")

short("c.addi rd, imm", "000 imm[5] rd imm[4:0] 01", "addi rd rd imm")
short("c.addiw rd, imm", "001 imm[5] rd imm[4:0] 01", "addiw rd rd imm", "rd")
short("c.li rd, imm", "010 imm[5] rd imm[4:0] 01", "addi rd zero imm")
short("c.addi16sp sp, imm", "011 imm[9] 00010 imm[4|6|8:7|5] 01", "addi sp sp imm", "imm")
short("c.lui rd, imm", "011 imm[5] rd imm[4:0] 01", "lui rd imm", "imm")
short("c.srli rdp, uimm", "100 uimm[5] 00 rdp uimm[4:0] 01", "srli rdp rdp uimm")
short("c.srai rdp, uimm", "100 uimm[5] 01 rdp uimm[4:0] 01", "srai rdp rdp uimm")
short("c.andi rdp, imm", "100 imm[5] 10 rdp imm[4:0] 01", "andi rdp rdp imm")
short("c.sub rdp, rs2p", "100011 rdp 00 rs2p 01", "sub rdp rdp rs2p")
short("c.xor rdp, rs2p", "100011 rdp 01 rs2p 01", "xor rdp rdp rs2p")
short("c.or rdp, rs2p", "100011 rdp 10 rs2p 01", "or rdp rdp rs2p")
short("c.and rdp, rs2p", "100011 rdp 11 rs2p 01", "and rdp rdp rs2p")
short("c.subw rdp, rs2p", "100111 rdp 00 rs2p 01", "subw rdp rdp rs2p")
short("c.addw rdp, rs2p", "100111 rdp 01 rs2p 01", "addw rdp rdp rs2p")
short("c.j offset", "101 offset[11|4|9:8|10|6|7|3:1|5] 01", "jal zero offset")
short("c.beqz rs1p, offset", "110 offset[8|4:3] rs1p offset[7:6|2:1|5] 01", "beq rs1p zero offset")
short("c.bnez rs1p, offset", "111 offset[8|4:3] rs1p offset[7:6|2:1|5] 01", "bne rs1p zero offset")

short("c.slli rd, uimm", "000 uimm[5] rd uimm[4:0] 10", "slli rd rd uimm")
short("c.lwsp rd, uimm(sp)", "010 uimm[5] rd uimm[4:2|7:6] 10", "lw rd uimm sp", "rd")
short("c.ldsp rd, uimm(sp)", "011 uimm[5] rd uimm[4:3|8:6] 10", "ld rd uimm sp", "rd")
short("c.jr rs1", "1000 rs1 00000 10", "jalr zero zero rs1", "rs1")
short("c.mv rd, rs2", "1000 rd rs2 10", "add rd zero rs2", "rs2")
short("c.ebreak", "1001 00000 00000 10", "ebreak")
short("c.jalr rs1", "1001 rs1 00000 10", "jalr ra zero rs1", "rs1")
short("c.add rd, rs2", "1001 rd rs2 10", "add rd rd rs2", "rs2")
short("c.swsp rs2, uimm(sp)", "110 uimm[5:2|7:6] rs2 10", "sw rs2 uimm sp")
short("c.sdsp rs2, uimm(sp)", "111 uimm[5:3|8:6] rs2 10", "sd rs2 uimm sp")
