"""The `etdist disasm` command."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from etdist.cli.terminal import show

if TYPE_CHECKING:
    from etdist.elf import Elf


@click.command("disasm")
@click.argument("kernel", type=click.Path(path_type=Path, readable=False))
def command(kernel: Path) -> None:
    """List the instructions of a kernel, ET's own included.

    KERNEL is an ELF, or a source file to build first.

    \b
    Examples:
      etdist demo --copy kernels
      etdist disasm kernels/vecadd.c
    """
    from etdist.elf import Elf
    from etdist.toolchain import SOURCE_SUFFIXES, compile_kernel

    if kernel.suffix in SOURCE_SUFFIXES:
        elf = Elf.parse(compile_kernel([kernel]), kernel.name)
    else:
        elf = Elf.read(kernel)
    show(listing(elf))


def listing(elf: Elf) -> str:
    return "\n".join(_lines(elf)).lstrip("\n")


def _lines(elf: Elf) -> Iterator[str]:
    from shires.isa import size_of
    from shires.isa.syntax import disassemble

    for start, code in elf.code:
        offset = 0
        while offset < len(code):
            pc, encoding = start + offset, code[offset : offset + size_of(code[offset])]
            match elf.symbol_at(pc):
                case name, 0:
                    yield f"\n{name}:"
            bits = int.from_bytes(encoding, "little")
            is_whole = len(encoding) == size_of(bits)
            text = disassemble(bits, pc) if is_whole else f".byte {', '.join(map(hex, encoding))}"
            yield f"  {pc:x}  {encoding[::-1].hex():<8}  {text:<36}  {elf.locate(pc)}"
            offset += len(encoding)
