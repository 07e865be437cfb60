"""Compiles one C, C++ or assembly file to assembly that still holds ET mnemonics."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

from etdist.toolchain import tools
from etdist.toolchain.codegen import CODE_FLAGS, generate
from etdist.toolchain.line_info import add_line_info
from etdist.toolchain.locations import SDK, WHEEL_LIB
from etdist.toolchain.options import CXX_SUFFIXES, Options
from etdist.toolchain.soft_float import replace_trapping_instructions

# The vendor's gcc only warns about these, and kernels repeat its SDK's macros word for word.
_LENIENCE = (
    "-Wno-unknown-warning-option -Wno-ignored-optimization-argument -Wno-error=int-conversion "
    "-Wno-error=incompatible-pointer-types -Wno-error=implicit-function-declaration "
    "-Wno-macro-redefined -Wno-atomic-alignment"
)
_CXX = (
    "-fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-c++-static-destructors "
    "-D_GNU_SOURCE -Wno-register"
)
# clang gives some of libc++'s headers none, and then the assembler warns about the mixture.
_CHECKSUM = re.compile(r'^(\s*\.file\s.*") md5 0x\w+$', re.MULTILINE)
_C_HEADERS = (
    SDK / "include",
    WHEEL_LIB / "libc/include/riscv64-linux-musl",
    WHEEL_LIB / "libc/include/generic-musl",
    WHEEL_LIB / "include",
)
_CXX_HEADERS = (WHEEL_LIB / "libcxx/include", *_C_HEADERS)


def compile_to_assembly(source: Path, options: Options) -> tuple[str, set[Path]]:
    """The assembly, and the files that went into it."""
    if source.suffix == ".s":
        return add_line_info(tools.decode(source.read_bytes()), source), {source}

    code = [
        "clang",
        *tools.TARGET,
        f"-march={options.architecture}",
        *CODE_FLAGS.split(),
        "-o",
        "-",
    ]
    # A name must not pass for a flag, or for a file of flags.
    name = str(source.absolute() if str(source).startswith(("-", "@")) else source)
    front_end = [*code, *_language_flags(source, options), name]
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        makefile = Path(scratch) / "inputs.d"
        record_inputs = ["-MD", "-MT", "kernel", "-MF", str(makefile)]
        if source.suffix == ".S":
            assembly = add_line_info(tools.run(*front_end, *record_inputs, "-E"), source)
        else:
            back_end = [*code, *options.compiler, "-w"]
            assembly = generate([*front_end, *record_inputs], back_end, options)
            assembly = _CHECKSUM.sub(r"\1", replace_trapping_instructions(assembly))
        return assembly, tools.read_dependencies(makefile)


def _language_flags(source: Path, options: Options) -> list[str]:
    is_cxx = source.suffix in CXX_SUFFIXES
    flags = ["-nostdinc", "-D__ETDIST__", *_LENIENCE.split()]
    if is_cxx:
        flags += [f"-std={options.cxx_standard}", *_CXX.split()]
        flags += ["-include", str(SDK / "include/etdist/libcxx_config.h")]
    elif source.suffix != ".S":
        flags.append(f"-std={options.c_standard}")
    flags += ["-include", str(SDK / "include/etdist/prelude.h")]
    headers = _CXX_HEADERS if is_cxx else _C_HEADERS
    return [*flags, *options.compiler, *(f"-isystem{folder}" for folder in headers)]
