"""The binary tools of `etdist sdk`, with the flags that kernel builds give them."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

import click

from etdist.cli.disasm import listing
from etdist.cli.terminal import remark, show
from etdist.elf import Elf
from etdist.errors import InputError
from etdist.host.files import check_outputs, replacing
from etdist.toolchain.locations import ZIG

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


@tools.command(context_settings={"ignore_unknown_options": True})
@click.option("-I", "--input-target", "kind", help="With `binary`, make an object of the file.")
@click.argument("words", nargs=-1, type=click.UNPROCESSED)
def objcopy(kind: str | None, words: tuple[str, ...]) -> None:
    """Copy the contents of a kernel to a plain file, or a plain file into an object."""
    if kind == "binary":
        embed(words, prog_name="objcopy -I binary")
    os.execv(ZIG, [str(ZIG), "objcopy", *words])


@click.command()
@click.option("-O", "--output-target", type=click.Choice(["elf64-littleriscv"]), required=True)
@click.option("-B", "--binary-architecture", help="No effect.")
@click.option("--rename-section", "renaming", metavar=".data=NAME[,FLAG]...", default=".data=.data")
@click.option("--set-section-alignment", "aligning", metavar=".data=BYTES", default=".data=1")
@click.argument("file", type=click.Path(exists=True, dir_okay=False))
@click.argument("output", type=click.Path(path_type=Path))
def embed(file: str, output: Path, renaming: str, aligning: str, **_: str) -> None:
    from etdist.toolchain.blobs import object_of

    renamed = re.fullmatch(r"\.data=([\w.]+)((?:,\w+)*)", renaming)
    aligned = re.fullmatch(r"([\w.]+)=(0x[0-9a-fA-F]+|[1-9]\d*)", aligning)
    if not renamed or not aligned or int(aligned[2], 0).bit_count() != 1:
        raise click.UsageError("the one section is .data, and its alignment is a power of two")
    alignment = int(aligned[2], 0)
    if aligned[1] != ".data":
        remark(f"{aligning} aligns nothing, as in GNU objcopy: name .data, even if it is renamed")
        alignment = 1
    check_outputs([output], [Path(file)])
    content = object_of(file, renamed[1], "readonly" not in renamed[2].split(","), alignment)
    with replacing(output) as written:
        written.write(content)


if __name__ == "__main__":
    try:
        tools(prog_name="etdist's")
    except InputError as error:
        remark(f"etdist: {error}")
        sys.exit(1)
