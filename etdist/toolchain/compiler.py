"""Compiles one C, C++ or assembly file to assembly that still holds ET mnemonics."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from etdist.host.suffixes import ASSEMBLY, ASSEMBLY_WITH_CPP, CXX, C
from etdist.toolchain import tools
from etdist.toolchain.argument_type import with_argument_type
from etdist.toolchain.codegen import CODE_FLAGS, generate
from etdist.toolchain.line_info import add_line_info
from etdist.toolchain.locations import SDK, WHEEL_LIB
from etdist.toolchain.makefiles import read_rule
from etdist.toolchain.options import GCC_VERSION, Options
from etdist.toolchain.soft_float import replace_trapping_instructions

# The vendor's gcc only warns about these, and kernels repeat its SDK's macros word for word.
_LENIENCE = (
    "-Wno-unknown-warning-option -Wno-ignored-optimization-argument -Wno-error=int-conversion "
    "-Wno-error=incompatible-pointer-types -Wno-error=implicit-function-declaration "
    "-Wno-macro-redefined -Wno-atomic-alignment -Wno-deprecated-ofast"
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
CXX_HEADERS = (WHEEL_LIB / "libcxx/include", *_C_HEADERS)


def compile_to_assembly(source: Path, options: Options) -> tuple[str, set[Path]]:
    """The assembly, and the files that went into it."""
    if options.language_of(source) in (ASSEMBLY, ASSEMBLY_WITH_CPP):
        text, read = preprocess(source, options)
        return add_line_info(text, source), read

    def translate(front_end: list[str]) -> str:
        back_end = [*_clang(options), *options.compiler, "-w"]
        assembly = with_argument_type(
            source, _front_end(source, options), lambda: generate(front_end, back_end, options)
        )
        return _CHECKSUM.sub(r"\1", replace_trapping_instructions(assembly))

    return _recording_inputs(source, options, translate)


def preprocess(source: Path, options: Options, mode: str = "-E") -> tuple[str, set[Path]]:
    """The text, and the files that went into it. Other modes are -M and -fsyntax-only."""
    if options.language_of(source) == ASSEMBLY:
        return tools.decode(source.read_bytes()), {source}
    return _recording_inputs(source, options, lambda front_end: tools.run(*front_end, mode), mode)


def _recording_inputs(
    source: Path, options: Options, work: Callable[[list[str]], str], mode: str = ""
) -> tuple[str, set[Path]]:
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        makefile = Path(scratch) / "inputs.d"
        makefile.touch()  # preprocessed sources leave it empty
        record = ["-M" if mode == "-M" else "-MD", "-MT", "kernel", "-MF", str(makefile)]
        text = work([*_front_end(source, options), *record])
        return text, {source, *read_rule(makefile)}


def _clang(options: Options) -> list[str]:
    architecture = f"-march={options.architecture}"
    return ["clang", *tools.TARGET, architecture, *CODE_FLAGS.split(), "-o", "-"]


def _front_end(source: Path, options: Options) -> list[str]:
    language = options.language_of(source) or C
    is_cxx = language.startswith(CXX)
    flags = ["-nostdinc", "-D__ETDIST__", f"-fgnuc-version={GCC_VERSION}", *_LENIENCE.split()]
    if is_cxx:
        flags += [f"-std={options.cxx_standard}", *_CXX.split()]
        flags += ["-include", str(SDK / "include/etdist/libcxx_config.h")]
    elif language != ASSEMBLY_WITH_CPP:
        flags.append(f"-std={options.c_standard}")
    flags += ["-include", str(SDK / "include/etdist/prelude.h"), *options.compiler]
    headers = CXX_HEADERS if is_cxx else _C_HEADERS
    last = options.language_folders.get(CXX if is_cxx else C, [])
    flags += [f"-isystem{folder}" for folder in (*headers, *last)]
    return [*_clang(options), *flags, "-x", language, tools.as_operand(source)]
