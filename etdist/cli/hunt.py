"""`etdist hunt`."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from etdist.cli import FAILURE, options
from etdist.cli.kernel import Target, kernel_options
from etdist.cli.replay import is_record, keep_program, keep_record, refuse_with_record
from etdist.cli.terminal import progress_line, show

if TYPE_CHECKING:
    from etdist.hunt.findings import Files, Hunt


@click.command("hunt")
@kernel_options("KERNEL|RECORD")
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

    A RECORD is hunted from its own memory. Of a program, this names the launch that first differs.

    \b
    Examples:
      etdist demo --copy kernels
      etdist hunt kernels/race.c out:w.npy:u32:1024 u64:16 --shires 0x1 --seeds 100
    """
    from etdist.hunt.findings import ProgramFailure

    tried = range(seed, seed + seeds)
    files: Files = {}
    if is_record(target.path):
        refuse_with_record(
            target.path, "seeds", "seed", "shrink", "engine", "address", "timeout", "record"
        )
        target.arguments([record])
        hunt = _hunt_record(target.path, tried, shrink, engine, address, launch_options["timeout"])
    else:
        hunt, files = _hunt_kernel(target, tried, shrink, engine, address, record, launch_options)
    show(hunt.report(files))
    if isinstance(failure := hunt.failure, ProgramFailure):
        show(keep_program(failure.program, failure.launch, record, target.path.name))
    elif failure:
        show(keep_record(failure.run, record))
    if failure:
        raise click.exceptions.Exit(FAILURE)


def _hunt_record(
    path: Path, seeds: range, shrink: float, engine: str, address: str | None, timeout: float | None
) -> Hunt:
    from etdist.api.program import WatchedProgram
    from etdist.hunt import programs, search
    from etdist.hunt.trials import Rules
    from etdist.record.file import load

    plan, cores = load(path).recording, search.Cores(engine, address, None)
    search.check_rules(None, None, timeout)
    listed = search.list_seeds(seeds)
    with progress_line() as progress:
        if plan.program or plan.is_shared:
            rules = programs.ProgramRules(None, timeout)
            return programs.hunt(plan, rules, cores, listed, WatchedProgram.of, None, progress)
        plan = plan.under(replace(plan.job.schedule, windows={}))
        every_buffer = Rules(tuple(range(len(plan.job.buffers))), timeout, "hot")
        return search.hunt(plan, every_buffer, cores, listed, None, shrink, progress)


def _hunt_kernel(
    target: Target,
    seeds: range,
    shrink: float,
    engine: str,
    address: str | None,
    record: Path | None,
    launch_options: dict[str, Any],
) -> tuple[Hunt, Files]:
    import numpy as np

    from etdist.api.calls import placed
    from etdist.jobs.labels import Label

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
            seeds=seeds,
            outputs=buffers or None,
            shrink_seconds=shrink,
            progress=progress,
            **launch_options,
        )
    if not hunt.failure:
        return hunt, {}
    files = {}
    for (buffer, output), path in zip(outputs, arguments.outputs, strict=True):
        job, label = hunt.failure.run.job, Label(str(path), np.dtype(output.dtype), output.shape)
        if label.is_plain:
            label = job.label_of(buffer.span)._replace(name=label.name)
        files[job.number_of(buffer)] = label
    return hunt, files
