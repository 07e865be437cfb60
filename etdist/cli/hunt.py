"""`etdist hunt`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from etdist.cli import FAILURE, options
from etdist.cli.kernel import Target, kernel_options
from etdist.cli.replay import keep_record
from etdist.cli.terminal import progress_line, show


@click.command("hunt")
@kernel_options()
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
@options.cluster
@options.timeout
@options.record
def command(
    target: Target,
    seeds: int,
    seed: int,
    shrink: float,
    engine: str,
    address: str | None,
    record: Path | None,
    **launch_options: Any,
) -> None:
    """Look for a schedule under which a kernel fails, or gives another answer.

    The KERNEL and its ARGUMENTs are as for `etdist run`, but outputs are compared, not saved. A
    failing run is shrunk to few shires and few forced choices, and saved as a record.

    \b
    Examples:
      etdist demo --copy kernels
      etdist hunt kernels/race.c out:w.npy:u32:1024 u64:16 --shires 0x1 --seeds 100
    """
    from etdist.examples.call import placed

    arguments = target.arguments([record], saves=False)
    with (
        target.loaded(engine, address) as (device, kernel),
        placed(device, arguments.values_for(kernel.loaded.elf)) as (args, outputs),
        progress_line() as progress,
    ):
        buffers = [buffer for buffer, _ in outputs]
        hunt = device.hunt(
            kernel,
            args,
            seeds=range(seed, seed + seeds),
            outputs=buffers or None,
            shrink_seconds=shrink,
            progress=progress,
            **launch_options,
        )
    if not hunt.failure:
        show(str(hunt))
        return
    numbers = [hunt.failure.run.job.number_of(buffer) for buffer in buffers]
    paths = zip(numbers, arguments.outputs, strict=True)
    show(hunt.report({number: f"{path} (buffer {number})" for number, path in paths}))
    show(keep_record(hunt.failure.run, record))
    raise click.exceptions.Exit(FAILURE)
