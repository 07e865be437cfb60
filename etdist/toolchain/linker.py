"""Links objects into a kernel that the loader can move."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from etdist.errors import InputError
from etdist.toolchain import libraries, tools
from etdist.toolchain.cache import Product
from etdist.toolchain.locations import SDK
from etdist.toolchain.options import Options

LINK_ADDRESS = 0x80_0580_1000

_FLAGS = (
    "-m elf64lriscv --emit-relocs --gc-sections --no-rosegment --error-limit=0 "
    "-z max-page-size=4096 -z norelro -z nognustack"
)
_UNDEFINED = re.compile(r"undefined (?:hidden )?symbol: (.+)")
_ADVICE = {
    "entry_point": (
        'a kernel defines `int64_t entry_point(void *args, void *env)`, in C++ as extern "C"'
    ),
    "__(atomic|sync)_.*": "the chip has local and global atomics only; see <etsoc/isa/atomic.h>",
    "malloc|calloc|realloc|free|operator new.*": "kernels have no heap; allocate on the host",
}


def link(objects: Sequence[tuple[Path, bytes]], options: Options) -> Product:
    """Link (source, object) pairs, adding library parts until no symbol is missing."""
    with tempfile.TemporaryDirectory(prefix="etdist-") as folder:
        scratch = Path(folder)
        sources: dict[Path, Path] = {}

        def save(source: Path, content: bytes) -> Path:
            path = scratch / f"{len(sources)}.o"
            path.write_bytes(content)
            sources[path] = source
            return path

        own = [save(source, content) for source, content in objects]
        start = libraries.start_up_code([content for _, content in objects])
        # Lazy, like an archive: a kernel's own _start or memcpy wins.
        lazy = [save(SDK / "start.S", start)]
        parts = set(libraries.sdk_parts())
        kernel, makefile = scratch / "kernel.elf", scratch / "inputs.d"
        flags = [*_flags(options), "-o", str(kernel), f"--dependency-file={makefile}"]
        while True:
            lazy += [save(part, libraries.library_object(part)) for part in sorted(parts)]
            try:
                tools.run("ld.lld", *own, *flags, "--start-lib", *lazy, "--end-lib")
            except InputError as error:
                providers = map(libraries.wheel_part, _UNDEFINED.findall(str(error)))
                parts = {part for part in providers if part} - set(sources.values())
                if not parts or "symbol: entry_point" in str(error):
                    raise InputError(_explain(str(error), sources)) from None
            else:
                inputs = tools.read_dependencies(makefile) - sources.keys()
                return Product(kernel.read_bytes(), inputs)


def _flags(options: Options) -> list[str]:
    flags = _FLAGS.split()
    if not any("BASE_ADDRESS=" in flag for flag in options.linker):
        flags.append(f"--defsym=BASE_ADDRESS={LINK_ADDRESS:#x}")
    if not options.has_debug_lines:
        flags.append("--strip-debug")
    # A script sees only the symbols defined before it.
    definitions = [flag for flag in options.linker if flag.startswith("--defsym=")]
    flags += definitions + [flag for flag in options.linker if flag not in definitions]
    return flags if options.has_linker_script else [*flags, "-T", str(SDK / "kernel.ld")]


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
