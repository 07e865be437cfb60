"""The `etdist debug` command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from etdist.cli import options
from etdist.cli.kernel import Target, kernel_options
from etdist.cli.outcome import show_outcome
from etdist.cli.replay import keep_record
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
@options.seed
@options.timing
def command(target: Target, port: int, **launch_options: Any) -> None:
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

    path, context = target.path, click.get_current_context()
    is_record = _is_record(path)
    sources = map(context.get_parameter_source, context.params.keys() - {"path", "port"})
    if is_record and ParameterSource.COMMANDLINE in sources:
        raise InputError(f"{path} is a record, which fixes the launch; only --port goes with it")
    try:
        run = serve(path, port, _invite) if is_record else _launch(target, port, **launch_options)
    except KernelError as error:
        if not is_record:
            error.add_note(keep_record(error.run))
        show_outcome(error.run, False)
        raise
    if run:
        show_outcome(run, False)
    remark(f"{path}: {f'{run.instructions:,} instructions' if run else 'left before its end'}")


def _is_record(path: Path) -> bool:
    from etdist.record.file import MAGIC

    try:
        with path.open("rb") as file:
            return path.suffix == ".etrun" or file.read(len(MAGIC)) == MAGIC
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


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
