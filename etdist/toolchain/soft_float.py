"""Replaces the float instructions that trap on silicon, where the compiler chose them.

The calls keep every register (see sdk/lib/soft_float_call.S), so vectors that a kernel holds in
f registers survive a division. Inline assembly stays as it was written.
"""

from __future__ import annotations

import re

from etdist.toolchain.statements import FLOAT_REGISTERS, ROUNDING_MODES

_USER_TEXT_OR_TRAP = re.compile(
    r"^\s*#APP\n(?s:.*?)#NO_APP$"
    r"|# Start of file scope inline assembly(?s:.*?)# End of file scope inline assembly"
    r"|^\t(fdiv\.s|fsqrt\.s|fcvt\.lu?\.s|fcvt\.s\.lu?)\t([\w, ]+)",
    re.MULTILINE,
)


def replace_trapping_instructions(assembly: str) -> str:
    return _USER_TEXT_OR_TRAP.sub(
        lambda found: _call(found[1], found[2]) if found[1] else found[0], assembly
    )


def _call(mnemonic: str, operands: str) -> str:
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
        "frrm ra" if mode == "dyn" else f"li ra, {ROUNDING_MODES[mode]}",
        "sd ra, 16(sp)",
        f"lla ra, __etdist_{mnemonic.replace('.', '_')}",
        "sd ra, 0(sp)",
        "call __etdist_soft_float",
        "ld ra, 32(sp)",
        f"{'flw' if result in FLOAT_REGISTERS else 'ld'} {result}, 8(sp)",
        "addi sp, sp, 48",
    ]
    return "\n".join(f"\t{step}" for step in steps)
