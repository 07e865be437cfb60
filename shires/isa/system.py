"""Fences, calls to the firmware, CSR accesses, and instructions that only trap."""

from __future__ import annotations

from collections.abc import Callable

from memsys.access import Cause
from shires.ir.types import i64
from shires.ir.values import Value
from shires.isa.costs import Cost
from shires.isa.hart import Hart
from shires.isa.table import insn

SYSTEM = "1110011"
Update = Callable[[Value, Value], Value]


@insn("fence", "------------ ----- 000 ----- 0001111")
def fence(h: Hart) -> None:
    h.memory.fence()


@insn("ecall", f"000000000000 00000 000 00000 {SYSTEM}")
def ecall(h: Hart) -> None:
    h.x[10] = h.syscall(h.x[10], h.x[11], h.x[12], h.x[13])


def csr_access(name: str, operation: str, update: Update | None) -> None:
    """Without `update`, the source replaces the register. With it, a zero field only reads."""

    def access(h: Hart, rd: int, csr: int, field: int, source: Value) -> None:
        if update is None:
            h.x[rd] = h.csrs.exchange(csr, lambda _: source)
        elif field:
            h.x[rd] = h.csrs.exchange(csr, lambda old: update(old, source))
        else:
            h.x[rd] = h.csrs.read(csr)

    @insn(f"{name} rd, csr, rs1", f"csr rs1 0{operation} rd {SYSTEM}", Cost.CSR)
    def from_register(h: Hart, rd: int, csr: int, rs1: int) -> None:
        access(h, rd, csr, rs1, h.x[rs1])

    @insn(f"{name}i rd, csr, uimm", f"csr uimm[4:0] 1{operation} rd {SYSTEM}", Cost.CSR)
    def from_immediate(h: Hart, rd: int, csr: int, uimm: int) -> None:
        access(h, rd, csr, uimm, h.constant(i64, uimm))


csr_access("csrrw", "01", None)
csr_access("csrrs", "10", lambda old, source: old | source)
csr_access("csrrc", "11", lambda old, source: old & ~source)


def traps(syntax: str, pattern: str, cause: Cause = Cause.NO_HARDWARE) -> None:
    @insn(syntax, pattern, standard=not pattern.endswith("1111011"))
    def meaning(h: Hart, **_: int) -> None:
        h.trap(cause)


traps("ebreak", f"000000000001 00000 000 00000 {SYSTEM}", Cause.BREAKPOINT)
traps("wfi", f"000100000101 00000 000 00000 {SYSTEM}", Cause.ILLEGAL)
traps("sret", f"000100000010 00000 000 00000 {SYSTEM}", Cause.ILLEGAL)
traps("mret", f"001100000010 00000 000 00000 {SYSTEM}", Cause.ILLEGAL)

# The chip leaves these to firmware, and the firmware emulates none of them.
traps("sfence.vma rs1, rs2", f"0001001 rs2 rs1 000 00000 {SYSTEM}")
traps("fence.i", "------------ ----- 001 ----- 0001111")
traps("fdiv.s fd, fs1, fs2, rm", "0001100 fs2 fs1 rm fd 1010011")
traps("fsqrt.s fd, fs1, rm", "0101100 00000 fs1 rm fd 1010011")
traps("fcvt.l.s rd, fs1, rm", "1100000 00010 fs1 rm rd 1010011")
traps("fcvt.lu.s rd, fs1, rm", "1100000 00011 fs1 rm rd 1010011")
traps("fcvt.s.l fd, rs1, rm", "1101000 00010 rs1 rm fd 1010011")
traps("fcvt.s.lu fd, rs1, rm", "1101000 00011 rs1 rm fd 1010011")
traps("fdiv.ps fd, fs1, fs2, rm", "0001100 fs2 fs1 rm fd 1111011")
traps("fsqrt.ps fd, fs1", "0101100 00000 fs1 000 fd 1111011")
traps("fsin.ps fd, fs1", "0101100 00110 fs1 000 fd 1111011")
traps("frsq.ps fd, fs1", "0101100 01000 fs1 000 fd 1111011")
traps("fdiv.pi fd, fs1, fs2", "0001111 fs2 fs1 000 fd 1111011")
traps("fdivu.pi fd, fs1, fs2", "0001111 fs2 fs1 001 fd 1111011")
traps("frem.pi fd, fs1, fs2", "0001111 fs2 fs1 010 fd 1111011")
traps("fremu.pi fd, fs1, fs2", "0001111 fs2 fs1 011 fd 1111011")
