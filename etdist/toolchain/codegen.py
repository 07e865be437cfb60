"""Takes C and C++ through LLVM to assembly in which no vector loses a lane."""

import re

from etdist.errors import InputError
from etdist.toolchain import tools
from etdist.toolchain.lanes import Module
from etdist.toolchain.lost_lanes import LostLanes, check_file
from etdist.toolchain.options import Options
from etdist.toolchain.soft_float import call_fast_routines
from etdist.toolchain.vector_spills import keep_vectors_whole, spill_bytes
from etdist.toolchain.vector_state import (
    has_packed_assembly,
    inline_register_sharers,
    inline_vector_users,
    thread_registers,
)
from etdist.toolchain.vector_types import has_vector_types, keep_vector_stores, lower_vector_types

# The external-assembler mode passes inline assembly through without reading it.
# Kernels leave a stride in x31 for later asm statements, so the compiler must keep off it.
CODE_FLAGS = (
    "-mcmodel=medany -mno-strict-align -fno-integrated-as -fno-addrsig -fno-pic -O2 "
    "-gline-tables-only -ffunction-sections -fdata-sections -fno-math-errno "
    "-fomit-frame-pointer -ftls-model=local-exec -fno-color-diagnostics -ffixed-x31 "
    # An access or a call that is merged from two branches would have no line for a report.
    "-mllvm -sink-common-insts=false -mllvm -enable-tail-merge=false "
    "-mllvm -opt-disable=mldst-motion "
    # As in gcc, an atomic load or store is a plain one between fences.
    "-Xclang -target-feature -Xclang +forced-atomics"
)
_NO_PASSES = ("-Xclang", "-disable-llvm-passes")
# The pass that widens spills finds them by their comments, within their own function.
_VISIBLE_SPILLS = ("-fverbose-asm", "-mno-outline")
# LLVM counts a vector operation as eight, and would leave short loops over accumulators rolled.
_UNROLL_VECTORS = (
    "-mllvm",
    "-unroll-threshold-default=600",
    "-mllvm",
    "-unroll-threshold-aggressive=900",
)
# Strength reduction gives each array of each loop a pointer of its own. In deep nests these fill
# the stack, to twice gcc's frame. It is kept where it does little harm, because it is faster.
_MANY_SPILL_BYTES = 512
_FEWER_POINTERS = ("-mllvm", "-disable-lsr")
# Jump threading takes minutes over a generated switch with a case for each minion.
_HUGE_SWITCH = re.compile(r" \[\n(?:    i\d+ -?\d+, label .*\n){256}")
_NO_THREADING = ("-mllvm", "-opt-disable=jump-threading")
_FAST_CONVENTION = re.compile(r"^((?:define|  [^\"\n]*?call) [\w ]*?)fastcc ", re.MULTILINE)


def generate(front_end: list[str], back_end: list[str], options: Options) -> str:
    def stage(text: str, *flags: str) -> str:
        return tools.run(*back_end, *flags, "-S", "-x", "ir", "-", stdin=text)

    try:
        ir = tools.run(*front_end, "-S", "-emit-llvm", *_NO_PASSES)
    except InputError as error:
        # Older kernels start at `main(arguments)`, which clang takes only in freestanding code.
        if "'main'" not in str(error) or "-ffreestanding" in front_end:
            raise
        return generate([*front_end, "-ffreestanding"], back_end, options)

    if _HUGE_SWITCH.search(ir):
        back_end = [*back_end, *_NO_THREADING]

    def optimise(text: str, *flags: str) -> str:
        # LLVM's own convention for local functions would pass a twelfth argument in x31.
        return _FAST_CONVENTION.sub(r"\1", stage(text, "-emit-llvm", *flags))

    def emit(text: str) -> str:
        assembly = stage(text, *_NO_PASSES, *_VISIBLE_SPILLS)
        if spill_bytes(assembly) <= _MANY_SPILL_BYTES:
            return assembly
        leaner = stage(text, *_NO_PASSES, *_VISIBLE_SPILLS, *_FEWER_POINTERS)
        return min(assembly, leaner, key=spill_bytes)

    has_types = has_vector_types(ir)
    if not has_types and not has_packed_assembly(ir):
        return emit(call_fast_routines(optimise(ir)))

    # Unoptimised code would keep every vector in a 4-byte stack variable. Errors need lines.
    needed = ["-O2"] * options.is_unoptimised + ["-gline-tables-only"] * (" !dbg " not in ir)
    if needed:
        ir = tools.run(*front_end, "-S", "-emit-llvm", *_NO_PASSES, *needed, "-w")
        back_end = [*back_end, *needed]

    def follow_lanes(text: str) -> tuple[Module, str]:
        text = thread_registers(stage(inline_register_sharers(text), "-O0", "-emit-llvm"))
        if has_types:
            text = lower_vector_types(optimise(keep_vector_stores(text), *_UNROLL_VECTORS))
        module = Module(text if has_types else optimise(text))
        return module, check_file(module)

    try:
        module, notes = follow_lanes(ir)
    except LostLanes:
        # A struct or a pointer that takes vectors to a helper is gone once that is inlined.
        module, notes = follow_lanes(inline_vector_users(ir))
    return keep_vectors_whole(call_fast_routines(module.marked()), emit) + notes
