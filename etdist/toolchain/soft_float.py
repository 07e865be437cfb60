"""Replaces the float instructions that trap on silicon, where the compiler chose them.

In IR, division and square root become calls to short routines that take few registers (see
sdk/lib/soft_float_fast.S). Those still left in the assembly become calls that keep every register
(see sdk/lib/soft_float_call.S). Either way, vectors that a kernel holds in f registers survive.
Inline assembly stays as it was written.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from etdist.toolchain import ir
from etdist.toolchain.encoder import csr_of
from etdist.toolchain.statements import FLOAT_REGISTERS, ROUNDING_MODES, Statement
from shires.isa.csrs import Csr

_DIVISION_OR_ROOT = re.compile(r"^  %.*? = (?:fdiv |.* @llvm\.sqrt\.).*", re.MULTILINE)
_ROUTINES = {1: ("__etdist_root", "{f14}"), 2: ("__etdist_divide", "{f14},{f15}")}
# No name may resemble a mnemonic, because builds search their listings for those that trap.
_EXACT_ROUTINES = {
    "fdiv.s": "exact_quotient",
    "fsqrt.s": "exact_root",
    "fcvt.l.s": "l_from_s",
    "fcvt.lu.s": "lu_from_s",
    "fcvt.s.l": "s_from_l",
    "fcvt.s.lu": "s_from_lu",
}
# A conversion that fits in 32 bits has an instruction. These leave ra at zero if it does.
# The exponent field of 2^31 is 98 short of 256.
_FITS_A_WORD = {
    "fcvt.l.s": "fmv.x.w ra, {}; slli ra, ra, 33; srli ra, ra, 56; addi ra, ra, 98; srli ra, ra, 8",
    "fcvt.lu.s": "fmv.x.w ra, {}; srliw ra, ra, 23; addi ra, ra, 98; srli ra, ra, 8",
    "fcvt.s.l": "srai ra, {}, 31; addi ra, ra, 1; srli ra, ra, 1",
    "fcvt.s.lu": "srli ra, {}, 31",
}
_CLOBBERS = "~{f11},~{f12},~{x5},~{x6}"

_USER_TEXT_OR_TRAP = re.compile(
    r"^\s*#APP\n(?s:.*?)#NO_APP$"
    r"|# Start of file scope inline assembly(?s:.*?)# End of file scope inline assembly"
    r"|^\t(fdiv\.s|fsqrt\.s|fcvt\.lu?\.s|fcvt\.s\.lu?)\t([\w, ]+)",
    re.MULTILINE,
)


def call_fast_routines(text: str) -> str:
    return _DIVISION_OR_ROOT.sub(lambda found: _fast_call(found[0], f"%et.q{found.start()}"), text)


def _fast_call(line: str, name: str) -> str:
    each = ir.parse(line)
    if not each or not (shape := re.fullmatch(r"float|<(\d+) x float>", each.type)):
        return line

    def call(values: list[str]) -> str:
        routine, inputs = _ROUTINES[len(values)]
        arguments = ", ".join(f"float {value}" for value in values)
        return f'call float asm "call t0, {routine}", "={{f13}},{inputs},{_CLOBBERS}"({arguments})'

    values = [operand.value for operand in each.operands]
    steps = [] if shape[1] else [(each.result, call(values))]
    whole, lanes = "poison", int(shape[1] or 0)
    for lane in range(lanes):
        parts = {f"{name}.{lane}.{i}": value for i, value in enumerate(values)}
        steps += [(p, f"extractelement {each.type} {v}, i32 {lane}") for p, v in parts.items()]
        steps.append((f"{name}.{lane}", call(list(parts))))
        filled = f"insertelement {each.type} {whole}, float {name}.{lane}, i32 {lane}"
        whole = each.result if lane == lanes - 1 else f"{name}.to{lane}"
        steps.append((whole, filled))
    return "\n".join(f"  {result} = {step}{each.location}" for result, step in steps)


def flag_keeping_request(statements: Iterable[Statement]) -> list[str]:
    """The short routines raise flags, so code that can read them links ones that do not."""
    return [".globl __etdist_keep_flags"] if any(map(_may_read_flags, statements)) else []


def _may_read_flags(statement: Statement) -> bool:
    if statement.mnemonic.startswith("csrr"):
        is_named = not {"fflags", "fcsr"}.isdisjoint(statement.operands)
        return is_named or csr_of(statement) in (Csr.FFLAGS, Csr.FCSR)
    if statement.mnemonic in ("fsflags", "fsflagsi", "fscsr", "fssr"):
        return len(statement.operands) == 2
    return statement.mnemonic in ("frflags", "frcsr", "frsr")


def replace_trapping_instructions(assembly: str) -> str:
    def replace(found: re.Match[str]) -> str:
        return _call(found[1], found[2], f".Let.soft{found.start()}") if found[1] else found[0]

    return _USER_TEXT_OR_TRAP.sub(replace, assembly)


def _call(mnemonic: str, operands: str, label: str) -> str:
    result, *sources = operands.replace(",", " ").split()
    mode = sources.pop() if sources[-1] in ROUNDING_MODES else "dyn"
    steps = [
        "addi sp, sp, -48",
        "sd ra, 32(sp)",
        *(
            f"fmv.x.w ra, {source}; sd ra, {offset}(sp)"
            if source in FLOAT_REGISTERS
            else f"sd {source}, {offset}(sp)"
            for source, offset in zip(sources, (8, 24), strict=False)
        ),
    ]
    if mnemonic in _FITS_A_WORD:
        steps += [
            _FITS_A_WORD[mnemonic].format(*sources),
            f"bnez ra, {label}",
            "ld ra, 32(sp)",
            f"{re.sub('lu?', 'w', mnemonic)} {operands}",
            f"j {label}.done",
            f"{label}:",
        ]
    steps += [
        "frrm ra" if mode == "dyn" else f"li ra, {ROUNDING_MODES[mode]}",
        "sd ra, 16(sp)",
        f"lla ra, __etdist_{_EXACT_ROUTINES[mnemonic]}",
        "sd ra, 0(sp)",
        "call __etdist_soft_float",
        "ld ra, 32(sp)",
        f"{'flw' if result in FLOAT_REGISTERS else 'ld'} {result}, 8(sp)",
        f"{label}.done:",
        "addi sp, sp, 48",
    ]
    return "\n".join(f"\t{step}" for step in steps)
