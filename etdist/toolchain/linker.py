"""Links objects into a kernel that the loader can move."""

from __future__ import annotations

import io
import re
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from etdist.errors import InputError
from etdist.toolchain import libraries, tools
from etdist.toolchain.cache import Product
from etdist.toolchain.locations import SDK
from etdist.toolchain.lost_lanes import check_program
from etdist.toolchain.makefiles import read_rule
from etdist.toolchain.options import Options

LINK_ADDRESS = 0x80_0580_1000

_FLAGS = (
    "-m elf64lriscv -static --emit-relocs --gc-sections --no-rosegment --error-limit=0 "
    "-z max-page-size=4096 -z norelro -z nognustack"
)
_BINARY = (b"\x7fELF", b"!<arch>")
_ERBIUM = b".etdist_erbium"  # the section that <etdist/erbium.h> adds
_E_FLAGS, _SINGLE_FLOAT_ABI = 48, b"\2"
# Some kernels start at main, and so do the programs with which CMake tries a compiler out.
_MAIN = "--defsym=entry_point=main"
_NO_ENTRY = (
    "undefined symbol: entry_point\n"
    'note: a kernel defines `int64_t entry_point(void *args, void *env)`, in C++ as extern "C"'
)
_UNDEFINED = re.compile(r"undefined (?:hidden )?symbol: (.+)")
_ADVICE = {
    "__(atomic|sync)_.*": "the chip has local and global atomics only; see <etsoc/isa/atomic.h>",
    "malloc|calloc|realloc|free|operator new.*": "kernels have no heap; allocate on the host",
}


def link(files: Sequence[tuple[Path, Product | None]], options: Options) -> Product:
    """Link sources, each with its object, and files that are objects or libraries already."""
    with tempfile.TemporaryDirectory(prefix="etdist-") as scratch:
        linker = _Linker(Path(scratch), options, _default_script(files))
        own = [
            linker.save(file, product.content) if product else linker.adopt(file)
            for file, product in files
        ]
        objects = [product.content for _, product in files if product]
        start = libraries.start_up_code(objects)
        kernel = linker.link(own, start)
        # Only now is it known which libraries took part. They may need more of the start-up code.
        objects += [path.read_bytes() for path in kernel.inputs if path.is_file()]
        objects = [each for each in objects if each.startswith(_BINARY)]
        check_program(objects)
        needed = libraries.start_up_code(objects)
        if needed != start:
            kernel = linker.link(own, needed)
        sys.stdout.write(linker.report)
        return kernel


class _Linker:
    def __init__(self, scratch: Path, options: Options, default_script: Path) -> None:
        self.report = ""  # what flags such as --print-memory-usage ask for
        self._scratch = scratch
        self._flags = _flags(options, default_script)
        self._sources: dict[Path, Path] = {}
        self._adopted: set[Path] = set()
        self._parts: list[str] = []
        self._add(libraries.sdk_parts())

    def save(self, source: Path, content: bytes) -> str:
        # A linker script may pick an object by the end of its name.
        path = self._scratch / str(len(self._sources)) / f"{source.stem}.o"
        path.parent.mkdir()
        path.write_bytes(content)
        self._sources[path] = source
        return str(path)

    def adopt(self, file: Path) -> str:
        """An object that was made from a binary file claims no float ABI, which lld refuses."""
        content = file.read_bytes()
        if not _is_bare_data(content):
            return tools.as_operand(file)
        self._adopted.add(file)
        return self.save(file, content[:_E_FLAGS] + _SINGLE_FLOAT_ABI + content[_E_FLAGS + 1 :])

    def link(self, own: list[str], start: bytes) -> Product:
        """Add library parts until no symbol is missing."""
        kernel, makefile = self._scratch / "kernel.elf", self._scratch / "inputs.d"
        outputs = ["-o", str(kernel), f"--dependency-file={makefile}"]
        start_file = self.save(SDK / "start.S", start)
        while True:
            # Lazy, like an archive: a kernel's own _start or memcpy wins.
            lazy = ["--no-whole-archive", "--start-lib", start_file, *self._parts, "--end-lib"]
            try:
                self.report = tools.run("ld.lld", *own, *self._flags, *outputs, *lazy)
            except InputError as error:
                self._provide(str(error))
            else:
                read = read_rule(makefile) - self._sources.keys() | self._adopted
                return Product(kernel.read_bytes(), read, all(map(Path.is_file, read)))

    def _provide(self, complaint: str) -> None:
        """Supply the symbols that the linker misses, or explain its complaint."""
        missing = _UNDEFINED.findall(complaint)
        if "entry_point" in missing and _MAIN not in self._flags:
            self._flags.append(_MAIN)
            return
        if _MAIN in self._flags and "symbol not found: main" in complaint:
            raise InputError(_NO_ENTRY)
        parts = set(filter(None, map(libraries.wheel_part, missing))) - {*self._sources.values()}
        if not parts:
            raise InputError(_explain(complaint, self._sources))
        self._add(parts)

    def _add(self, parts: Iterable[Path]) -> None:
        self._parts += [self.save(part, libraries.library_object(part)) for part in sorted(parts)]


def _is_bare_data(content: bytes) -> bool:
    if content[_E_FLAGS : _E_FLAGS + 1] != b"\0" or b"_binary_" not in content:
        return False
    from elftools.common.exceptions import ELFError
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile

    try:
        sections = ELFFile(io.BytesIO(content)).iter_sections()
        return not any(section["sh_flags"] & SH_FLAGS.SHF_EXECINSTR for section in sections)
    except ELFError:
        return False  # the linker says what is wrong with it


def _default_script(files: Sequence[tuple[Path, Product | None]]) -> Path:
    objects = (product.content if product else file.read_bytes() for file, product in files)
    return SDK / ("erbium.ld" if any(_ERBIUM in each for each in objects) else "kernel.ld")


def _flags(options: Options, default_script: Path) -> list[str]:
    flags = _FLAGS.split()
    if not any("BASE_ADDRESS=" in flag for flag in options.linker):
        flags.append(f"--defsym=BASE_ADDRESS={LINK_ADDRESS:#x}")
    if not options.has_debug_lines:
        flags.append("--strip-debug")
    # A script sees only the symbols defined before it.
    definitions = [flag for flag in options.linker if flag.startswith("--defsym=")]
    flags += definitions + [flag for flag in options.linker if flag not in definitions]
    return flags if options.has_linker_script else [*flags, "-T", str(default_script)]


def _explain(message: str, sources: dict[Path, Path]) -> str:
    for temporary, source in sources.items():
        message = message.replace(str(temporary), source.name)
    missing = _UNDEFINED.findall(message)
    notes = [
        f"note: {advice}"
        for symbols, advice in _ADVICE.items()
        if any(re.fullmatch(symbols, symbol) for symbol in missing)
    ]
    return "\n".join([message, *notes])
