"""`etdist hunt`."""

from __future__ import annotations

from pathlib import Path

import click

from etdist.cli import FAILURE, options
from etdist.cli.replay import keep_record
from etdist.cli.terminal import progress_line, show


@click.command("hunt")
@click.argument("kernel", type=click.Path(path_type=Path, readable=False))
@click.argument("words", metavar="[ARGUMENT]...", nargs=-1)
@click.option(
    "--seeds", type=click.IntRange(min=1), default=20, metavar="N", help="How many, 20 by default."
)
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, metavar="N", help="The first, 0 by default."
)
@click.option(
    "--shrink",
    type=click.FloatRange(min=0),
    default=60,
    metavar="SECONDS",
    help="Shrink a failure for at most that long, 60 by default.",
)
@options.shires
@options.config
@options.engine
@options.address
@options.macros
@options.folders
@options.max_instructions
@options.timeout
@options.record
def command(
    kernel: Path,
    words: tuple[str, ...],
    seeds: int,
    seed: int,
    shrink: float,
    shires: int | None,
    config: str,
    engine: str,
    address: str | None,
    macros: tuple[str, ...],
    folders: tuple[str, ...],
    max_instructions: int | None,
    timeout: float | None,
    record: Path | None,
) -> None:
    """Look for a schedule under which a kernel fails, or gives another answer.

    The KERNEL and its ARGUMENTs are as for `etdist run`, but outputs are compared, not saved. A
    failing run is shrunk to few shires and few forced choices, and saved as a record.

    \b
    Examples:
      etdist hunt kernel.c in:a.npy out:b.npy:f32:1024
      etdist hunt kernel.elf zeros:4096 --seeds 1000 --engine ray
    """
    from etdist.cli.arguments import KernelArguments
    from etdist.examples.call import placed
    from etdist.files import check_outputs
    from etdist.loader import number_of

    arguments = KernelArguments.parse(words)
    check_outputs([record] if record else [], inputs=[kernel, Path(config), *arguments.inputs])
    with options.open_device(config, engine, address) as device:
        loaded = device.load(kernel, flags=options.build_flags(macros, folders))
        with placed(device, arguments.values) as (args, outputs), progress_line() as progress:
            buffers = [buffer for buffer, _ in outputs]
            hunt = device.hunt(
                loaded,
                args,
                shires,
                range(seed, seed + seeds),
                outputs=buffers or None,
                shrink_seconds=shrink,
                max_instructions=max_instructions,
                timeout=timeout,
                progress=progress,
            )
    if not hunt.failure:
        show(str(hunt))
        return
    numbers = [number_of(buffer, hunt.failure.run.job) for buffer in buffers]
    paths = zip(numbers, arguments.outputs, strict=True)
    show(hunt.report({number: f"{path} (buffer {number})" for number, path in paths}))
    show(keep_record(hunt.failure.run, record))
    raise click.exceptions.Exit(FAILURE)
