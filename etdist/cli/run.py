"""`etdist run`."""

from __future__ import annotations

from pathlib import Path

import click

from etdist.cli import options
from etdist.cli.terminal import progress_line, remark, show_prints
from etdist.errors import KernelError


@click.command("run")
@click.argument("kernel", type=click.Path(path_type=Path, readable=False))
@click.argument("words", metavar="[ARGUMENT]...", nargs=-1)
@options.shires
@options.seed
@options.config
@options.engine
@options.address
@click.option("-D", "macros", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
@click.option("-I", "folders", multiple=True, metavar="FOLDER", help="Look for headers there.")
@click.option(
    "--max-instructions", type=click.IntRange(min=1), metavar="N", help="Fail after that many."
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Fail after that long.",
)
def command(
    kernel: Path,
    words: tuple[str, ...],
    config: str,
    engine: str,
    address: str | None,
    macros: tuple[str, ...],
    folders: tuple[str, ...],
    **launch_options: float | None,
) -> None:
    """Run a kernel: an ELF, or a C, C++ or assembly file.

    The ARGUMENTs are the fields of the kernel's argument struct, in order. A file whose name ends
    in .npy is a NumPy array; any other holds raw bytes.

    \b
      TYPE:VALUE           a scalar: u8 to u64, i8 to i64, f16, f32 or f64
      in:FILE              a pointer to the file's data
      out:FILE:TYPE:SHAPE  a pointer to zeros, saved to FILE afterwards
      inout:FILE:RESULT    a pointer to FILE's data, saved to RESULT afterwards
      zeros:BYTES          a pointer to scratch memory

    \b
    Examples:
      etdist run hello.c --shires 0x1
      etdist run vecadd.c in:a.npy in:b.npy out:c.npy:u32:4096 u64:4096
    """
    from etdist.cli.arguments import KernelArguments
    from etdist.cli.files import check_outputs
    from etdist.examples.call import call

    arguments = KernelArguments.parse(words)
    check_outputs(arguments.outputs, inputs=[kernel, Path(config), *arguments.inputs])
    flags = [*(f"-D{macro}" for macro in macros), *(f"-I{folder}" for folder in folders)]

    with options.open_device(config, engine, address) as device:
        loaded = device.load(kernel, flags=flags)
        try:
            with progress_line() as progress:
                run, outputs = call(
                    device, loaded, arguments.values, progress=progress, **launch_options
                )
        except KernelError as error:
            show_prints(error.run.prints)
            raise
        try:
            arguments.save(outputs)
        finally:
            show_prints(run.prints)

    saved = f"; wrote {', '.join(map(str, arguments.outputs))}" if outputs else ""
    remark(f"{kernel}: {run.instructions:,} instructions in {run.seconds_on_host:.2f} s{saved}")
