"""Switching stacks, so that a routine can wait in the middle of its work, and the float mode."""

import platform

from noc.native.primitives import fill
from noc.native.routines import primitive, routine
from noc.native.structs import WORD, Words

if platform.machine() in ("arm64", "aarch64"):
    _PAIRS = [f"x{n}, x{n + 1}" for n in range(19, 31, 2)] + [
        f"d{n}, d{n + 1}" for n in (8, 10, 12, 14)
    ]
    _SWITCH = [
        "sub sp, sp, 160",
        *(f"stp {pair}, [sp, {16 * n}]" for n, pair in enumerate(_PAIRS)),
        *("mov x3, sp", "str x3, [x0]", "mov sp, x1", "mov x0, x2"),
        *(f"ldp {pair}, [sp, {16 * n}]" for n, pair in enumerate(_PAIRS)),
        *("add sp, sp, 160", "ret"),
    ]
    FRAME_WORDS, RETURN_SLOT = 20, 11
    FLUSH_DENORMALS = 1 << 24
    FLUSHES_BEFORE_ROUNDING = True
    _SET_MODE = """%old = call i64 @llvm.aarch64.get.fpcr()
        call void @llvm.aarch64.set.fpcr(i64 %a0)
        ret i64 %old"""
else:
    _SAVED = ["rbx", "rbp", "r12", "r13", "r14", "r15"]
    _SWITCH = [
        *(f"push %{register}" for register in _SAVED),
        *("mov %rsp, (%rdi)", "mov %rsi, %rsp", "mov %rdx, %rdi"),
        *(f"pop %{register}" for register in reversed(_SAVED)),
        "ret",
    ]
    FRAME_WORDS, RETURN_SLOT = 8, 6
    FLUSH_DENORMALS = 0x9FC0
    FLUSHES_BEFORE_ROUNDING = False
    _SET_MODE = """%cell = alloca i64
        store i64 0, ptr %cell
        call void @llvm.x86.sse.stmxcsr(ptr %cell)
        %old = load i64, ptr %cell
        store i64 %a0, ptr %cell
        call void @llvm.x86.sse.ldmxcsr(ptr %cell)
        ret i64 %old"""

# `switch` takes a pointer to save this stack in, the stack to go on with, and the argument that
# a new fiber's function gets.
_ASSEMBLY = "\\0A".join(_SWITCH)
switch = primitive(
    "switch_stacks",
    3,
    f'call void asm sideeffect "{_ASSEMBLY}", "~{{memory}}"()\nunreachable',
    "naked noinline optnone",
)
# `set_float_mode` returns the mode that it replaced.
set_float_mode = primitive("set_float_mode", 1, _SET_MODE, "noinline")


@routine
def new_fiber(stack_top: int, entry: int) -> int:
    """Prepare a stack that `switch` enters by calling `entry`, which must never return."""
    frame = Words(stack_top - FRAME_WORDS * WORD)
    fill(frame.pointer, 0, FRAME_WORDS * WORD)
    frame[RETURN_SLOT] = entry
    return frame.pointer
