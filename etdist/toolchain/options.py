"""Sorts gcc-style flags into those for the compiler and those for the linker."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from etdist.errors import InputError
from etdist.host.suffixes import (
    SOURCE_LANGUAGES,
)

GCC_VERSION = "13.2.0"
"""What sources and build systems are told. CMake offers C++20 only to a gcc that is new enough."""


_INCLUDE = ("-I", "-isystem", "-iquote", "-idirafter")
_PREPROCESSOR = ("-D", "-U", "-include", "-imacros")
_LINKER = ("-T", "-L", "-l", "-e", "-u", "-z")
VALUED = (*_INCLUDE, *_PREPROCESSOR, *_LINKER, "-Xlinker", "-mllvm", "-Xclang", "--param")
_LOOKS_VALUED = re.compile(r"-T(text|data|bss)=.*|-undef")

# These describe how kernels are built anyway.
_IMPLIED = (
    r"-(nostdlib(\+\+)?|nostartfiles|nodefaultlibs|nolibc|static(-lib(gcc|stdc\+\+))?|pipe|v"
    r"|no-pie|pie|rdynamic|pthread|-target=riscv64-.*|mcmodel=(medany|medium)|mdiv|gsplit-dwarf"
    r"|f(no-)?(lto.*|fat-lto-objects|use-linker-plugin|pic|PIC|pie|PIE|use-ld=.*))"
)
# These tune gcc's passes, or ask for its reports.
_FOR_GCC_ALONE = (
    r"-(-?specs=.*|-param.*|mtune=size|m(isa-spec|branch-cost|preferred-stack-boundary)=.*"
    r"|m(no-)?(riscv-attribute|fdiv|explicit-relocs|shorten-memrefs|plt)"
    r"|f(no-)?((tree|ipa|sched|loop|gcse|graphite|var-tracking|if-conversion|move-loop|opt-info"
    r"|dump-|callgraph-info|analyzer|diagnostics-color|reorder-|toplevel-reorder).*"
    r"|(ira|lra|sel-sched|selective-scheduling|shrink-wrap|split-(wide|ivs|paths)|ssa|peephole).*"
    r"|(peel|split|unswitch)-loops|predictive-commoning|(partial|early|indirect)-inlining"
    r"|crossjumping|thread-jumps|dce|dse|code-hoisting|cse-follow-jumps|function-cse|store-merging"
    r"|rerun-cse-after-loop|forward-propagate|cprop-registers|guess-branch-probability"
    r"|aggressive-loop-optimizations|isolate-erroneous-paths-.*|live-range-shrinkage"
    r"|version-loops-for-strides|optimize-strlen|section-anchors|extern-tls-init"
    r"|strict-volatile-bitfields|conserve-stack|stack-usage))"
)
# The SDK stands in for these.
_BUILT_IN_LIBRARY = r"-l(c|c_nano|g|m|gcc|nosys|stdc\+\+|supc\+\+)"
# GNU ld has warnings that lld lacks, and lld refuses the flags that steer them.
_FOR_GNU_LD_ALONE = (
    r"--?(no-)?(warn|error)-(rwx-segments|execstack(-objects)?|search-mismatch|section-align"
    r"|multiple-gp|constructors|alternate-em)"
)
# lld searches every library again anyway, and unlike GNU ld it refuses a group that is left open.
_GROUP = r"--?(start|end)-group|-[()]"
_WITHOUT_EFFECT = re.compile(f"{_IMPLIED}|{_FOR_GCC_ALONE}|{_BUILT_IN_LIBRARY}")
_WITHOUT_EFFECT_ON_LINKER = re.compile(f"{_FOR_GNU_LD_ALONE}|{_GROUP}|{_BUILT_IN_LIBRARY}")
_FOR_THE_COMPILER = re.compile(
    r"-([OgfmW].*|[wCPH]|CC|d[DM]|pedantic.*|ansi|nostdinc.*|undef|trigraphs|MG)"
)
_OTHER_OUTPUT = re.compile(r"-([SEr]|o.*|M(?!G).*|shared|save-temps.*)")
_CHIP_ARCHITECTURE = re.compile(r"-march=(rv64imfc?)(_(zicsr|zifencei|x\w+))*")


@dataclass
class Options:
    architecture: str = "rv64imfc"
    c_standard: str = "gnu17"
    cxx_standard: str = "gnu++20"
    links: bool = True
    language: str | None = None  # if None, a source's suffix tells
    compiler: list[str] = field(default_factory=list)
    linker: list[str] = field(default_factory=list)
    include_folders: list[Path] = field(default_factory=list)
    # Searched last, and only for sources in that language.
    language_folders: dict[str, list[Path]] = field(default_factory=dict)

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

    def language_of(self, source: Path) -> str | None:
        """Name the file's language as -x does. An object or a library has none."""
        return self.language or SOURCE_LANGUAGES.get(source.suffix)


def parse_flags(flags: Sequence[str]) -> Options:
    options = Options()
    for flag, value in with_values(flags, VALUED):
        if _WITHOUT_EFFECT.fullmatch(flag + value):
            continue
        if flag in _LINKER:
            options.linker += [flag, value]
        elif flag == "-Xlinker":
            _take_for_linker(options, value)
        elif flag in VALUED:
            options.compiler += [flag, value]
            if flag in _INCLUDE:
                options.include_folders.append(Path(value))
        else:
            _take_switch(options, flag)
    return options


def _take_switch(options: Options, flag: str) -> None:
    if flag.startswith("-Wl,"):
        for word in flag.split(",")[1:]:
            _take_for_linker(options, word)
    elif flag == "-c":
        options.links = False
    elif flag == "-s" or re.match(r"-T(text|data|bss)=", flag):
        _take_for_linker(options, flag)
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
        raise InputError(f"{flag} is not supported: this build gives a kernel or an object")
    else:
        raise InputError(f"unknown compiler flag {flag!r}")


def _take_for_linker(options: Options, word: str) -> None:
    if word in ("-s", "--strip-all"):
        # The loader needs the relocations, and they need the symbols.
        options.compiler.append("-g0")
    elif not _WITHOUT_EFFECT_ON_LINKER.fullmatch(word):
        options.linker.append(word)


def with_values(flags: Sequence[str], valued: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Each flag with its value, which may be joined to it, follow it, or not exist."""
    remaining = (part for flag in flags for part in _unwrapped(flag))
    for flag in remaining:
        name = next((name for name in valued if flag.startswith(name)), None)
        if name is None or _LOOKS_VALUED.fullmatch(flag):
            yield flag, ""
        elif value := flag.removeprefix(name) or next(remaining, ""):
            yield name, value
        else:
            raise InputError(f"{flag} needs a value")


def _unwrapped(flag: str) -> list[str]:
    """The ordinary flags that one for the preprocessor or the assembler stands for."""
    match flag.split(","):
        case ["-Wp", "-MD" | "-MMD" as kind, makefile]:
            return [kind, "-MF", makefile]
        case ["-Wp", *parts] | ["-Wa", *parts] if flag.startswith(("-Wp,", "-Wa,-I")):
            return parts
    return [flag]
