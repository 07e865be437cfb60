"""The `etdist cc` command."""

from __future__ import annotations

import click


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

    The FLAGs are gcc's: -I, -D, -O, -T, -c, -S, -E, -MD, -Wl and so on, so this serves as CC and
    CXX under Make and CMake. Without -o, the kernel takes the first source's name, with .elf, in
    the current folder.

    \b
    Examples:
      etdist demo --copy kernels
      etdist cc kernels/hello.c
      etdist cc -O3 -g -DPACKED kernels/vecadd.c -o packed.elf
    """
    from etdist.cli.gcc import carry_out
    from etdist.toolchain.command_line import parse_command

    if "-h" in words:
        click.echo(context.get_help())
    else:
        carry_out(parse_command(words))
