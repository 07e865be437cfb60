"""Takes C and C++ through LLVM to assembly in which no vector loses a lane."""

from etdist.errors import InputError
from etdist.toolchain import tools
from etdist.toolchain.options import Options
from etdist.toolchain.vector_spills import keep_vectors_whole
from etdist.toolchain.vector_state import inline_register_users, thread_registers, uses_vectors

# The external-assembler mode passes inline assembly through without reading it.
# Kernels leave a stride in x31 for later asm statements, so the compiler must keep off it.
CODE_FLAGS = (
    "-mcmodel=medany -mno-strict-align -fno-integrated-as -fno-addrsig -fno-pic -O2 "
    "-gline-tables-only -ffunction-sections -fdata-sections -fno-math-errno "
    "-fomit-frame-pointer -ftls-model=local-exec -fno-color-diagnostics -ffixed-x31 "
    # As in gcc, an atomic load or store is a plain one between fences.
    "-Xclang -target-feature -Xclang +forced-atomics"
)
_NO_PASSES = ("-Xclang", "-disable-llvm-passes")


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
    if not uses_vectors(ir):
        return stage(ir)
    if options.is_unoptimised:
        # Unoptimised code would keep every vector in a 4-byte stack variable.
        ir = tools.run(*front_end, "-S", "-emit-llvm", *_NO_PASSES, "-O2", "-w")
        back_end = [*back_end, "-O2"]
    inlined = stage(inline_register_users(ir), "-O0", "-emit-llvm")
    optimised = stage(thread_registers(inlined), "-emit-llvm")
    return keep_vectors_whole(optimised, lambda text: stage(text, *_NO_PASSES))
