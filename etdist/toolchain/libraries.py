"""The code that kernels link against: the SDK, and the C library inside the ziglang wheel.

A part is compiled when a kernel first needs it, and cached.
"""

from __future__ import annotations

import functools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from etdist.toolchain import cache, tools
from etdist.toolchain.assembler import assemble
from etdist.toolchain.locations import SDK, WHEEL_LIB
from etdist.toolchain.objects import compile_object
from etdist.toolchain.options import Options, parse_flags
from etdist.toolchain.soft_float import replace_trapping_instructions

_MUSL = WHEEL_LIB / "libc/musl"
_MUSL_FLAGS = [
    *("-w", "-g0", "-std=c99", "-ffreestanding", "-ffp-contract=off", "-D_XOPEN_SOURCE=700"),
    *(f"-I{_MUSL / part}" for part in ("arch/riscv64", "arch/generic")),
    *(f"-I{_MUSL / part}" for part in ("src/include", "src/internal")),
]
# Symbols of musl that are not in the file of their name.
_MUSL_FILES = {
    "__pow_log_data": "pow_data",
    "__powf_log2_data": "powf_data",
    "__exp_data": "exp_data",
    "__exp2f_data": "exp2f_data",
    "__lgamma_r": "lgamma_r",
    "__lgammaf_r": "lgammaf_r",
    "__signgam": "signgam",
}

_COMPILER_RUNTIME = WHEEL_LIB / "compiler_rt.zig"
_MATH_HEADER = WHEEL_LIB / "libc/include/generic-musl/math.h"
_ZIG_LIBC = WHEEL_LIB / "c.zig"
# The rest of Zig's C library needs Linux.
_PORTABLE_ZIG_LIBC = ("ctype", "inttypes", "math", "stdlib", "string", "strings")
_NOT_FROM_ZIG = re.compile(
    # The SDK has these.
    r"mem(cpy|move|set|cmp)|bcmp|strlen|__extendsfdf2|((exp|log)(2|10)?|pow|sin|cos|tanh|sqrt)f"
    # These take a lock, which non-coherent caches defeat.
    r"|__(atomic|sync)_.*"
)


def start_up_code(objects: Sequence[bytes]) -> bytes:
    """The `_start` that these objects need."""
    features = {"CONSTRUCTORS": [b".init_array"], "THREAD_LOCALS": [b".tdata", b".tbss"]}
    flags = [
        f"-DETDIST_{feature}"
        for feature, sections in features.items()
        if any(section in content for section in sections for content in objects)
    ]
    return _compiled(SDK / "start.S", flags)


def sdk_parts() -> list[Path]:
    return sorted((SDK / "lib").glob("*.[cS]"))


def wheel_part(symbol: str) -> Path | None:
    """The part of the wheel that may define a symbol."""
    musl_file = _MUSL / "src/math" / f"{_MUSL_FILES.get(symbol, symbol)}.c"
    if not symbol.isidentifier() or _NOT_FROM_ZIG.fullmatch(symbol):
        return None
    if re.fullmatch(r"fe(clear|raise|test)except|fe[gs]etenv|_*fe[gs]etround", symbol):
        return _MUSL / "src/fenv" / ("fesetround.c" if symbol == "fesetround" else "riscv64/fenv.S")
    if symbol in _zig_libc_symbols():
        return _ZIG_LIBC
    if musl_file.is_file():
        return musl_file
    # The runtime takes seconds to build, which a misspelt name should not cost.
    is_math = re.search(rf"\b{symbol}\(", _MATH_HEADER.read_text("utf-8"))
    return _COMPILER_RUNTIME if is_math or symbol.startswith("__") else None


def library_object(part: Path) -> bytes:
    if part.suffix == ".zig":
        return cache.fetch(["library", str(part)], lambda: _compile_zig(part))
    return _compiled(part, _MUSL_FLAGS if part.is_relative_to(_MUSL) else [])


def _compiled(source: Path, flags: list[str]) -> bytes:
    def build() -> cache.Product:
        # The cache's key covers the SDK and the wheel, so there are no inputs to watch.
        return cache.Product(compile_object(source, parse_flags(flags)).content)

    return cache.fetch(["library", str(source), flags], build)


@functools.cache
def _zig_libc_symbols() -> frozenset[str]:
    text = "".join((WHEEL_LIB / f"c/{name}.zig").read_text("utf-8") for name in _PORTABLE_ZIG_LIBC)
    return frozenset(re.findall(r'symbol\(&.*, "(\w+)"\)', text))


def _compile_zig(root: Path) -> cache.Product:
    is_libc = root == _ZIG_LIBC
    target = ["riscv64-linux-musl", "-lc"] if is_libc else ["riscv64-freestanding-none"]
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        output = Path(scratch) / "library.s"
        tools.run(
            *("build-obj", str(root), "-target", *target),
            *("-mcpu", "generic_rv64+m+f+c-a-d", "-mcmodel=medany", "-OReleaseSmall", "-fstrip"),
            *("-ffunction-sections", "-fdata-sections", "-fsingle-threaded", "-fno-PIC"),
            *("-fno-builtin", "-fno-emit-bin", f"-femit-asm={output}"),
            *("--cache-dir", scratch, "--global-cache-dir", scratch),
        )
        assembly = replace_trapping_instructions(tools.decode(output.read_bytes()))

    def keep_if_offered(export: re.Match[str]) -> str:
        portable = not is_libc or export[1] in _zig_libc_symbols()
        return export[0] if portable and not _NOT_FROM_ZIG.fullmatch(export[1]) else ""

    defined = set(re.findall(r"^(\w+)(?::| =)", assembly, re.MULTILINE))
    assembly = re.sub(
        r"^\s*\.(?:weak|globl)\s+(\w+)$",
        lambda export: keep_if_offered(export) if export[1] in defined else export[0],
        assembly,
        flags=re.MULTILINE,
    )
    return cache.Product(assemble(assembly, root, Options())[0])
