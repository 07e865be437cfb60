"""From sources and flags to a kernel."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from etdist.cores import usable_cores
from etdist.errors import InputError
from etdist.toolchain.cache import Product
from etdist.toolchain.linker import link
from etdist.toolchain.locations import SDK, WHEEL
from etdist.toolchain.objects import compile_object
from etdist.toolchain.options import OBJECT_SUFFIXES, SOURCE_SUFFIXES, Options, parse_flags


def build_kernel(sources: Sequence[Path], flags: Sequence[str]) -> Product:
    options = parse_flags(flags)
    if not sources:
        raise InputError("no source files to compile")
    if not options.links and len(sources) > 1:
        raise InputError("-c takes one source file at a time")
    for source in sources:
        _check_source(source)

    with ThreadPoolExecutor(usable_cores()) as pool:
        objects = list(pool.map(lambda source: _object(source, options), sources))
    contents = [(source, each.content) for source, each in zip(sources, objects, strict=True)]
    kernel = link(contents, options) if options.links else objects[0]

    read = {path for product in (*objects, kernel) for path in product.inputs}
    folders = {*options.include_folders, *(source.parent for source in sources)}
    own = {path for path in read if not (path.is_relative_to(WHEEL) or path.is_relative_to(SDK))}
    return Product(kernel.content, own | _rivals(read, folders))


def _check_source(source: Path) -> None:
    if not source.is_file():
        raise InputError(f"{source}: {'not a file' if source.exists() else 'no such file'}")
    known = SOURCE_SUFFIXES + OBJECT_SUFFIXES
    if source.suffix not in known:
        raise InputError(f"{source}: cannot compile this kind of file; use {', '.join(known)}")
    if not os.access(source, os.R_OK):
        raise InputError(f"{source}: permission denied")


def _object(source: Path, options: Options) -> Product:
    if source.suffix in OBJECT_SUFFIXES:
        return Product(source.read_bytes(), [source])
    return compile_object(source, options)


def _rivals(headers: set[Path], folders: set[Path]) -> set[Path]:
    """Where a new file could take the place of a header that was read."""
    names = {
        header.relative_to(folder)
        for header in headers
        for folder in (*folders, SDK / "include")
        if header.is_relative_to(folder)
    }
    return {folder / name for folder in folders for name in names}
