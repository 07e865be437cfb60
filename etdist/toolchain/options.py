"""Sorts gcc-style flags into those for the compiler and those for the linker."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from etdist.errors import InputError

C_SUFFIXES = (".c",)
CXX_SUFFIXES = (".cc", ".cpp", ".cxx", ".C")
ASSEMBLY_SUFFIXES = (".S", ".s")
SOURCE_SUFFIXES = C_SUFFIXES + CXX_SUFFIXES + ASSEMBLY_SUFFIXES
OBJECT_SUFFIXES = (".o", ".a")

_INCLUDE = ("-I", "-isystem", "-iquote", "-idirafter")
_PREPROCESSOR = ("-D", "-U", "-include", "-imacros")
_LINKER = ("-T", "-L", "-l", "-e", "-u", "-z")
_VALUED = (*_INCLUDE, *_PREPROCESSOR, *_LINKER, "-Xlinker", "-mllvm", "-Xclang")

# Either they describe how kernels are linked anyway, or they tune gcc alone.
_WITHOUT_EFFECT = re.compile(
    r"-(nostdlib|nostartfiles|nodefaultlibs|nolibc|static|pipe|no-pie|pie|l(c|m|gcc|stdc\+\+)"
    r"|-?specs=.*|f(no-)?(lto.*|fat-lto-objects|pic|PIC|pie|PIE|stack-usage|tree-.*|use-ld=.*)"
    r"|m(no-)?(riscv-attribute|fdiv|explicit-relocs)|mcmodel=(medany|medium))"
)
_FOR_THE_COMPILER = re.compile(r"-([OgfmW].*|w|pedantic.*|ansi|nostdinc.*|-param.*)")
_OTHER_OUTPUT = re.compile(r"-([SE]|o.*|M.*|shared)")
_CHIP_ARCHITECTURE = re.compile(r"-march=(rv64imfc?)(_(zicsr|zifencei|x\w+))*")


@dataclass
class Options:
    architecture: str = "rv64imfc"
    c_standard: str = "gnu17"
    cxx_standard: str = "gnu++20"
    links: bool = True
    compiler: list[str] = field(default_factory=list)
    linker: list[str] = field(default_factory=list)
    include_folders: list[Path] = field(default_factory=list)

    @property
    def has_linker_script(self) -> bool:
        script = re.compile(r"--?script(=.*)?|-T(?!(text|data|bss)(=|$)).*")
        return any(script.fullmatch(flag) for flag in self.linker)

    @property
    def has_debug_lines(self) -> bool:
        return [flag for flag in self.compiler if flag.startswith("-g")][-1:] != ["-g0"]

    @property
    def is_unoptimised(self) -> bool:
        return [flag for flag in self.compiler if flag.startswith("-O")][-1:] == ["-O0"]


def parse_flags(flags: Sequence[str]) -> Options:
    options = Options()
    for flag, value in _with_values(flags):
        if _WITHOUT_EFFECT.fullmatch(flag + value):
            continue
        if flag in _LINKER:
            options.linker += [flag, value]
        elif flag == "-Xlinker":
            options.linker.append(value)
        elif flag in _VALUED:
            options.compiler += [flag, value]
            if flag in _INCLUDE:
                options.include_folders.append(Path(value))
        else:
            _take_switch(options, flag)
    return options


def _take_switch(options: Options, flag: str) -> None:
    if flag.startswith("-Wl,"):
        options.linker += flag.split(",")[1:]
    elif flag == "-c":
        options.links = False
    elif flag == "-s":
        # The loader needs the relocations, and they need the symbols.
        options.compiler.append("-g0")
    elif re.match(r"-T(text|data|bss)=", flag):
        options.linker.append(flag)
    elif standard := re.fullmatch(r"--?std=(.+)", flag):
        if "++" in flag:
            options.cxx_standard = standard[1]
        else:
            options.c_standard = standard[1]
    elif architecture := _CHIP_ARCHITECTURE.fullmatch(flag):
        options.architecture = architecture[1]
    elif flag.startswith("-march="):
        raise InputError(f"{flag}: the chip runs rv64imfc or rv64imf, with no A or D extension")
    elif flag.startswith("-mabi=") and flag != "-mabi=lp64f":
        raise InputError(f"{flag}: kernels and the SDK use -mabi=lp64f")
    elif flag.startswith("-mcmodel="):
        raise InputError(f"{flag}: kernels lie above 4 GB and may move, so they need medany")
    elif _FOR_THE_COMPILER.fullmatch(flag):
        options.compiler.append(flag)
    elif _OTHER_OUTPUT.fullmatch(flag):
        raise InputError(f"{flag} is not supported: a build gives a kernel, or with -c an object")
    else:
        raise InputError(f"unknown compiler flag {flag!r}")


def _with_values(flags: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each flag with its value, which may be joined to it, follow it, or not exist."""
    remaining = iter(flags)
    for flag in remaining:
        name = next((name for name in _VALUED if flag.startswith(name)), None)
        if name is None or re.match(r"-T(text|data|bss)=", flag):
            yield flag, ""
        elif value := flag.removeprefix(name) or next(remaining, ""):
            yield name, value
        else:
            raise InputError(f"{flag} needs a value")
