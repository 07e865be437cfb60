"""From sources and options to a kernel."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from etdist.errors import InputError
from etdist.host.cores import usable_cores
from etdist.host.suffixes import OBJECT_SUFFIXES, SOURCE_SUFFIXES
from etdist.toolchain.cache import Product
from etdist.toolchain.linker import link
from etdist.toolchain.objects import compile_object
from etdist.toolchain.options import Options


def build_kernel(files: Sequence[Path], options: Options) -> Product:
    """The product's inputs are the files that the build read."""
    if not files:
        raise InputError("no source files to compile")
    if not options.links and len(files) > 1:
        raise InputError("-c takes one source file at a time")
    for file in files:
        check_input(file, options)

    sources = [file for file in files if options.language_of(file)]
    objects = dict(zip(sources, compile_all([(each, options) for each in sources]), strict=True))
    if not options.links:
        return objects.get(files[0]) or Product(files[0].read_bytes(), files)
    kernel = link([(file, objects.get(file)) for file in files], options)
    products = [*objects.values(), kernel]
    read = {path for product in products for path in product.inputs}
    return Product(kernel.content, read, all(product.is_repeatable for product in products))


def compile_all(sources: Sequence[tuple[Path, Options]]) -> list[Product]:
    with ThreadPoolExecutor(usable_cores()) as pool:
        return list(pool.map(lambda source: compile_object(*source), sources))


def check_input(file: Path, options: Options) -> None:
    if not file.is_file():
        raise InputError(f"{file}: {'not a file' if file.exists() else 'no such file'}")
    if not options.language_of(file) and file.suffix not in OBJECT_SUFFIXES:
        known = ", ".join(SOURCE_SUFFIXES + OBJECT_SUFFIXES)
        raise InputError(f"{file}: cannot compile this kind of file; use {known}, or give -x")
    if not os.access(file, os.R_OK):
        raise InputError(f"{file}: permission denied")
