"""The strip, objdump and addr2line of `etdist sdk`, with the flags that kernel builds give them."""

from __future__ import annotations

import sys
from pathlib import Path

import click

from etdist.cli.disasm import listing
from etdist.cli.terminal import remark, show
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.host.files import replacing

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@click.group()
def tools() -> None:
    pass


@tools.command()
@click.option("-g", "-S", "-s", "--strip-debug", "--strip-all", "--strip-unneeded", is_flag=True)
@click.option("-o", "output", type=click.Path(path_type=Path), help="Write a copy.")
@click.argument("files", nargs=-1, required=True, type=_FILE)
def strip(files: tuple[Path, ...], output: Path | None, **_: bool) -> None:
    """Remove nothing. Loaders need the relocations, and reports need the symbols and lines."""
    if output and len(files) > 1:
        raise click.UsageError("-o goes with a single file")
    if output:
        with replacing(output) as file:
            file.write(files[0].read_bytes())


@tools.command()
@click.option("-d", "-D", "-S", "--disassemble", "lists_code", is_flag=True, help="List the code.")
@click.option("-l", "-w", "-C", "-h", "-z", is_flag=True, help="No effect.")
@click.argument("files", nargs=-1, required=True, type=_FILE)
def objdump(files: tuple[Path, ...], lists_code: bool, **_: bool) -> None:
    """List the instructions of kernels, as `etdist disasm` does."""
    if not lists_code:
        raise click.UsageError("this objdump only disassembles; give -d")
    for path in files:
        show(listing(Elf.read(path)))


@tools.command()
@click.option("-e", "kernel", type=_FILE, required=True, help="The kernel.")
@click.option("-i", "-C", is_flag=True, help="No effect.")
@click.argument("addresses", nargs=-1)
def addr2line(kernel: Path, addresses: tuple[str, ...], **_: bool) -> None:
    """Name the source lines of hexadecimal addresses, by default those on standard input."""
    elf = Elf.read(kernel)
    for address in addresses or sys.stdin:
        try:
            show(elf.locate(int(address, 16)))
        except ValueError:
            show("??:0")


if __name__ == "__main__":
    try:
        tools(prog_name="etdist's")
    except InputError as error:
        remark(f"etdist: {error}")
        sys.exit(1)
