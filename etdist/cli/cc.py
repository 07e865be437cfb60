"""`etdist cc`."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path

import click

from etdist.errors import InputError
from etdist.files import check_outputs, replacing
from etdist.toolchain import compile_kernel
from etdist.toolchain.options import parse_flags


# click would split flags such as -fno-inline into letters, so it gets to parse none of them.
@click.command(
    "cc", context_settings={"ignore_unknown_options": True, "help_option_names": ["--help"]}
)
@click.argument(
    "words", metavar="[FLAG]... SOURCE... [-o KERNEL]", nargs=-1, type=click.UNPROCESSED
)
@click.pass_context
def command(context: click.Context, words: tuple[str, ...]) -> None:
    """Build a kernel ELF from C, C++ and assembly.

    The FLAGs are gcc's: -I, -D, -O, -T, -c, -Wl and so on. Without -o, the kernel takes the first
    source's name, with .elf, in the current folder.

    \b
    Examples:
      etdist demo --copy kernels
      etdist cc kernels/hello.c
      etdist cc -O3 -g -DPACKED kernels/vecadd.c -o packed.elf
    """
    if "-h" in words:
        click.echo(context.get_help())
        return
    sources, flags, output = _sort_words(words)
    options = parse_flags(flags)
    output = output or Path(sources[0].stem + (".elf" if options.links else ".o"))
    check_outputs([output], inputs=[*sources, *map(Path, options.compiler + options.linker)])
    kernel = compile_kernel(sources, flags)
    with replacing(output) as file:
        file.write(kernel)


def _sort_words(words: Sequence[str]) -> tuple[list[Path], list[str], Path | None]:
    sources, flags, output = [], [], None
    remaining = iter(words)
    for word in remaining:
        if word.startswith("-o"):
            name = word.removeprefix("-o") or next(remaining, "")
            if not name or output:
                raise InputError("give -o once, with a file name")
            output = Path(name)
        elif not word.startswith("-"):
            sources.append(Path(word))
        else:
            flags.append(word)
            if not _is_complete(word):
                flags += itertools.islice(remaining, 1)
    parse_flags(flags)  # an unknown flag may have swallowed the source
    if not sources:
        raise InputError("name a source file, as in: etdist cc kernel.c")
    return sources, flags, output


def _is_complete(flag: str) -> bool:
    """False for a flag such as -I, whose value is the next word."""
    try:
        parse_flags([flag])
    except InputError:
        return False
    return True
