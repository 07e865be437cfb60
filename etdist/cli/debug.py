"""The `etdist debug` command."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import click

from etdist.cli import options
from etdist.cli.checking import Checking
from etdist.cli.kernel import Target, kernel_options
from etdist.cli.outcome import show_outcome
from etdist.cli.replay import is_record, keep_record, launch_option, refuse_with_record
from etdist.cli.terminal import remark
from etdist.errors import InputError, KernelError

if TYPE_CHECKING:
    from etdist.driver.run import Run


@click.command("debug")
@kernel_options("KERNEL|RECORD")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1. The default is any that is free.",
)
@launch_option
@options.seed
@options.timing
def command(target: Target, port: int, launch: int | None, **launch_options: Any) -> None:
    """Debug a kernel or a record with GDB, forwards and backwards.

    This prints the command that connects GDB. The ARGUMENTs are as for `etdist run`.

    \b
    Examples:
      etdist demo --copy kernels
      etdist debug kernels/hello.c --shires 0x1
      etdist run kernels/hello.c --shires 0x1 --record hello.etrun
      etdist debug hello.etrun --port 3333
    """
    from etdist.debug.server import serve
    from etdist.driver.replay import pick_launch, record_of

    path, from_record = target.path, is_record(target.path)
    if from_record:
        refuse_with_record(path, "port", "launch")
    elif launch is not None:
        raise InputError(f"--launch picks a launch of a program's record, and {path} is no record")
    try:
        if from_record:
            run = serve(pick_launch(record_of(path), launch), port, _invite)
        else:
            run = _launch(target, port, **launch_options)
    except KernelError as error:
        if not from_record:
            error.add_note(keep_record(error.run))
        show_outcome(error.run, Checking())
        raise
    if run:
        show_outcome(run, Checking())
    remark(f"{path}: {f'{run.instructions:,} instructions' if run else 'left before its end'}")


def _invite(gdb_command: str) -> None:
    remark(f"waiting for GDB. In another terminal, run:\n  {gdb_command}")


def _launch(target: Target, port: int, **launch_options: Any) -> Run | None:
    from etdist.api.calls import placed

    arguments = target.arguments([])
    with (
        target.loaded(flags=["-g"]) as (device, kernel),
        placed(device, arguments.values_for(kernel.loaded.elf)) as (args, outputs),
    ):
        run = device.debug(kernel, args, port=port, tell=_invite, **launch_options)
        if run:
            arguments.save([output.read(run, buffer) for buffer, output in outputs])
    return run
