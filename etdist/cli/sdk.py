"""The `etdist sdk` command."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from etdist.cli.terminal import remark, show


@click.command("sdk")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path, readable=False))
def command(folder: Path) -> None:
    """Write a prefix in which Make and CMake files find `etdist cc` as the vendor's GCC.

    DIR gets riscv64-unknown-elf-gcc and its tools, the CMake toolchain file and the SDK's packages.
    It may hold the vendor's host runtime: no file from elsewhere is replaced. The output is the
    shell commands that point builds at DIR.

    \b
    Examples:
      etdist sdk et
      et/bin/riscv64-unknown-elf-gcc --version
    """
    from etdist.toolchain.prefix import write_prefix

    for path in write_prefix(folder):
        remark(f"kept {path}, which etdist did not write")
    whole = folder.resolve()
    show(f"export ET_PLATFORM={shlex.quote(str(whole))}")
    show(f'export PATH={shlex.quote(str(whole / "bin"))}:"$PATH"')
