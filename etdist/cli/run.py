"""The `etdist run` command."""

from __future__ import annotations

from pathlib import Path

import click

from etdist.cli import options
from etdist.cli.checking import Checking, checking_options
from etdist.cli.kernel import Target, kernel_options
from etdist.cli.outcome import show_outcome
from etdist.cli.replay import keep_record
from etdist.cli.terminal import progress_line, remark
from etdist.cli.views import Views, view_options
from etdist.errors import KernelError


@click.command("run")
@kernel_options()
@options.seed
@options.cluster
@options.timeout
@options.record
@options.timing
@checking_options
@options.stats
@view_options
def command(
    target: Target,
    shires: int | None,
    engine: str,
    address: str | None,
    record: Path | None,
    timing: bool,
    checking: Checking,
    views: Views,
    **launch_options: float | None,
) -> None:
    """Run a kernel: an ELF, or a C, C++ or assembly file.

    The ARGUMENTs are the fields of the kernel's argument struct, in order, and must match their
    types. A .npy file is a NumPy array. A .txt, .csv or .tsv file holds numbers as text, of the
    type that its field points to, or as FILE:TYPE says. Any other holds raw bytes.

    \b
      TYPE:VALUE           a scalar: u8 to u64, i8 to i64, f16, f32 or f64
      in:FILE              a pointer to the file's data
      out:FILE:TYPE:SHAPE  a pointer to zeros, saved to FILE afterwards
      inout:FILE:RESULT    a pointer to FILE's data, saved to RESULT afterwards
      random:TYPE:SHAPE    a pointer to random numbers, the same every time
      zeros:BYTES          a pointer to scratch memory
      buffer:BYTES:OFFSET=FILE:...[:RESULT]
                           a pointer to zeros, with files laid over them

    \b
    Examples:
      etdist demo --copy kernels
      etdist run kernels/hello.c --shires 0x1 --check
      etdist run kernels/vecadd.c random:u32:64 random:u32:64 out:c.npy:u32:64 u64:64
    """
    from etdist.api.calls import call

    arguments = target.arguments([record, *views.outputs(), *checking.outputs])
    with target.loaded(engine, address) as (device, kernel):
        views.require_within(shires or (1 << device.config.shires) - 1)
        values = arguments.values_for(kernel.loaded.elf)
        try:
            with progress_line() as progress:
                run, outputs = call(
                    device,
                    kernel,
                    values,
                    shires=shires,
                    progress=progress,
                    check=checking.is_on,
                    timing=timing or bool(views.report),
                    **launch_options,
                )
        except KernelError as error:
            error.add_note(keep_record(error.run, record))
            show_outcome(error.run, checking, error)
            views.show(error.run, checking.as_json)
            raise
        if failing := checking.failing(run.races):
            keep_record(run, record)
        try:
            arguments.save(outputs)
        finally:
            show_outcome(run, checking)
        if record and not failing:
            run.save(record)

    views.show(run, checking.as_json)
    if run.stats:
        remark(str(run.stats))
    written = [*arguments.outputs, *filter(None, [record])]
    saved = f"; wrote {', '.join(map(str, written))}" if written else ""
    remark(
        f"{target.path}: {run.instructions:,} instructions in {run.seconds_on_host:.2f} s{saved}"
    )
    checking.fail_on(run.races)
