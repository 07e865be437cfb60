"""Builds kernels from C, C++ and assembly, with the clang and lld of the ziglang wheel."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from etdist.errors import InputError
from etdist.host.suffixes import SOURCE_SUFFIXES
from etdist.toolchain import cache
from etdist.toolchain.environment import SEARCH_PATHS, user_options

__all__ = ["SOURCE_SUFFIXES", "compile_kernel", "refuse_if_built"]


def compile_kernel(sources: Sequence[Path], flags: Sequence[str] = ()) -> bytes:
    """Return the ELF of a kernel, given gcc-style flags. Raises InputError if it does not build."""
    paths = [Path(source) for source in sources]

    def build() -> cache.Product:
        # A cached kernel needs neither the compiler driver nor the instruction table.
        from etdist.toolchain.build import build_kernel
        from etdist.toolchain.inputs import with_all_inputs

        options = user_options(flags)
        return with_all_inputs(build_kernel(paths, options), options)

    variables = [os.environ.get(name) for name in SEARCH_PATHS]
    recipe = ["kernel", str(Path.cwd()), variables, [str(path) for path in paths], [*flags]]
    return cache.fetch(recipe, build)


def refuse_if_built(kernel: Path, flags: Sequence[str]) -> None:
    if flags and kernel.suffix not in SOURCE_SUFFIXES:
        raise InputError(f"{kernel} is already built, so {flags[0]} would change nothing")
