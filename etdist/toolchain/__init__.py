"""Builds kernels from C, C++ and assembly, with the clang and lld of the ziglang wheel."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from etdist.toolchain import cache
from etdist.toolchain.options import SOURCE_SUFFIXES

__all__ = ["SOURCE_SUFFIXES", "compile_kernel"]


def compile_kernel(sources: Sequence[Path], flags: Sequence[str] = ()) -> bytes:
    """Return the ELF of a kernel, given gcc-style flags. Raises InputError if it does not build."""
    paths = [Path(source) for source in sources]

    def build() -> cache.Product:
        # A cached kernel needs neither the compiler driver nor the instruction table.
        from etdist.toolchain.build import build_kernel

        return build_kernel(paths, flags)

    return cache.fetch(["kernel", str(Path.cwd()), [str(path) for path in paths], [*flags]], build)
