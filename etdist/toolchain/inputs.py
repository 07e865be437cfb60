"""Every path that decides a build: those that it read, and those where it might have looked."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from etdist.toolchain.cache import Product
from etdist.toolchain.compiler import CXX_HEADERS
from etdist.toolchain.locations import is_shipped
from etdist.toolchain.options import Options

_PROBE = re.compile(rb'__has_(?:include|include_next|embed)\s*\(\s*["<]([^">\n]+)')
# The clock, and files that go unlisted: a thin archive's members, the contents of a linker's
# @file, and a header that is looked for under a macro's name.
_UNFORESEEABLE = re.compile(
    rb"__(?:DATE|TIME|TIMESTAMP)__|\A!<thin>|\A@"
    rb'|(?<!define )__has_(?:include|include_next|embed)\s*\(\s*[^"<\s]'
)


def with_all_inputs(product: Product, options: Options) -> Product:
    """Widen the files that a build read to all whose change or appearance would matter."""
    own = {path for path in product.inputs if not is_shipped(path)}
    flags = [*options.compiler, *options.linker]
    texts = [*(path.read_bytes() for path in own if path.is_file()), *map(os.fsencode, flags)]
    if any(map(_UNFORESEEABLE.search, texts)):
        return product._replace(is_repeatable=False)

    searched = {*options.include_folders, *_library_folders(options.linker)}
    searched.update(*options.language_folders.values())
    folders = {Path(), *searched, *(path.parent for path in own)}
    names = {Path(os.fsdecode(name)) for text in texts for name in _PROBE.findall(text)}
    names.update(_names(product.inputs, {*folders, *CXX_HEADERS}))
    rivals = {_first_missing(folder, name) for folder in folders for name in names}
    # Flags such as -fprofile-use=FILE and -Map=FILE name files too.
    named = {Path(flag.partition("=")[2] or flag) for flag in flags}
    return product._replace(inputs=own | rivals | set(filter(os.path.isfile, named)))


def _library_folders(linker_flags: list[str]) -> Iterator[Path]:
    for flag, following in zip(linker_flags, [*linker_flags[1:], "."], strict=False):
        if found := re.fullmatch(r"(?:-L|--library-path=?)(.*)", flag, re.DOTALL):
            yield Path(found[1] or following)


def _names(files: Collection[Path], folders: set[Path]) -> Iterator[Path]:
    """The names under which a search of these folders may have found the files."""
    depths = {folder.parts: len(folder.parts) for folder in folders}
    for file in files:
        for start, depth in depths.items():
            if file.parts[:depth] == start:
                yield Path(*file.parts[depth:])


def _first_missing(folder: Path, name: Path) -> Path:
    """One absent subfolder stands for all the files that could appear in it."""
    for part in name.parts:
        folder /= part
        if not folder.is_dir():
            break
    return folder
