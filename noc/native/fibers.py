"""Switching stacks, so that a routine can wait in the middle of its work, and the float mode."""

import platform

from noc.native.routines import primitive, routine
from noc.native.structs import WORD, Words

if platform.machine() in ("arm64", "aarch64"):
    _SWITCH = [
        *("adr x3, 1f", "stp x3, x29, [sp, -16]!", "mov x3, sp", "str x3, [x0]"),
        *("mov sp, x1", "mov x0, x2", "ldp x3, x29, [sp], 16", "br x3", "1:"),
    ]
    _OPERANDS = ["x0", "x1", "x2"]
    _LOST = [*(f"x{n}" for n in range(3, 29)), "lr", *(f"q{n}" for n in range(32)), "cc"]
    _LOST += [f"p{n}" for n in range(16)]
    FLUSH_DENORMALS = 1 << 24
    FLUSHES_BEFORE_ROUNDING = True
    _SET_MODE = """%old = call i64 @llvm.aarch64.get.fpcr()
        call void @llvm.aarch64.set.fpcr(i64 %a0)
        ret i64 %old"""
else:
    _SWITCH = [
        # A function that makes no call may keep values in the 128 bytes below the stack pointer.
        *("lea -128(%rsp), %rsp", "push %rbp", "lea 1f(%rip), %rax", "push %rax"),
        *("mov %rsp, (%rdi)", "mov %rsi, %rsp", "mov %rdx, %rdi", "pop %rax", "jmp *%rax"),
        *("1:", "pop %rbp", "lea 128(%rsp), %rsp"),
    ]
    _OPERANDS = ["di", "si", "dx"]
    _LOST = ["rax", "rbx", "rcx", *(f"r{n}" for n in range(8, 16)), "flags"]
    _LOST += [*(f"xmm{n}" for n in range(32)), *(f"k{n}" for n in range(8))]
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
# a new fiber's function gets. It jumps, because the host would mispredict every return.
_ASSEMBLY = "\\0A".join(_SWITCH)
_CONSTRAINTS = ",".join(
    [*(f"={{{name}}}" for name in _OPERANDS), "0,1,2", *(f"~{{{name}}}" for name in _LOST)]
)
switch = primitive(
    "switch_stacks",
    3,
    f"""call {{i64, i64, i64}} asm sideeffect "{_ASSEMBLY}", "{_CONSTRAINTS},~{{memory}}"
        (i64 %a0, i64 %a1, i64 %a2)
    ret i64 0""",
)
# `set_float_mode` returns the mode that it replaced.
set_float_mode = primitive("set_float_mode", 1, _SET_MODE, "noinline")


@routine
def new_fiber(stack_top: int, entry: int) -> int:
    """Prepare a stack that `switch` enters by calling `entry`, which must never return."""
    frame = Words(stack_top - 2 * WORD)
    frame[0], frame[1] = entry, 0
    return frame.pointer
