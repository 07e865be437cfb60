"""The `etdist exec` command."""

from __future__ import annotations

import os
import re
import socket
import sys
import warnings
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import click

from etdist.card import process
from etdist.cli import options
from etdist.cli.checking import Checking, checking_options
from etdist.cli.terminal import remark
from etdist.cli.views import Views, view_options
from etdist.errors import InputError, KernelWarning


def _parse_launches(_: click.Context, __: click.Parameter, text: str | None) -> range | None:
    if text is None:
        return None
    if found := re.fullmatch(r"([0-9]*)\.\.([0-9]*)|([0-9]+)", text):
        first, last = found[1] or found[3] or 0, found[2] or found[3] or sys.maxsize - 1
        if launches := range(int(first), int(last) + 1):
            return launches
    raise InputError(f"--launches {text}: give a number or a range, such as 7, 0..9 or 100..")


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="[--] PROGRAM [ARGUMENT]...", nargs=-1, required=True)
@click.option("--cards", type=int, default=1, metavar="N", help="How many cards. The default is 1.")
@options.config
@options.seed
@options.cluster
@options.timing
@checking_options
@view_options
@click.option(
    "--kernel",
    "kernels",
    multiple=True,
    metavar="NAME",
    help="Check, time and view only this kernel. NAME may have * and ?.",
)
@click.option(
    "--launches",
    metavar="A..B",
    callback=_parse_launches,
    help="And only these of its launches, counted from 0.",
)
@click.option(
    "--symbols",
    type=options.PATH,
    multiple=True,
    metavar="PATH",
    help="A kernel's ELF, or a folder of them, for names and source lines.",
)
@click.option("--record", type=options.PATH, metavar="FILE", help="Save the whole program there.")
@click.option(
    "--patience",
    type=click.FloatRange(min=0),
    default=10,
    metavar="SECONDS",
    help="How long a kernel may only wait for the program, before it has hung. The default is 10.",
)
@options.timeout
@options.max_instructions
def command(words: tuple[str, ...], **settings: Any) -> None:
    """Run a program that was built for a real card, on simulated ones.

    Its input, output, signals and exit status pass through. etdist's own output, kernels' prints
    included, goes to standard error. A launch that fails or has a finding is saved in this folder.

    \b
    Examples:
      etdist exec -- ls /dev/et0_ops /dev/et0_mgmt
      etdist exec --cards 2 --config tiny -- sh -c "ls /dev/et*_ops"
    """
    process.run(words, partial(_serve, Path(words[0]).name, **settings))


def _serve(
    name: str,
    folder: Path,
    line: socket.socket,
    *,
    cards: int,
    config: str,
    engine: str,
    address: str | None,
    checking: Checking,
    views: Views,
    kernels: tuple[str, ...],
    launches: range | None,
    symbols: tuple[Path, ...],
    record: Path | None,
    patience: float,
    **launch_options: Any,
) -> None:
    from etdist.api.machine import Machine
    from etdist.card.firmware import Firmware
    from etdist.card.nodes import nodes_of
    from etdist.card.server import Server
    from etdist.card.symbols import KernelFiles
    from etdist.card.tools import Selection, Tools
    from etdist.cli.exec_output import Output
    from etdist.driver.options import LaunchOptions
    from etdist.host.files import check_outputs
    from etdist.host.values import check_seconds

    if not checking.as_json:
        os.dup2(2, 1)  # standard output is the program's
    # Tools shows the lapses, with their kernels' names.
    warnings.filterwarnings("ignore", "(?!no progress)", KernelWarning)
    check_seconds("--patience", patience or None)
    outputs = [*filter(None, [record]), *views.outputs(), *checking.outputs]
    check_outputs(outputs, inputs=symbols)
    views.require_program()
    launch_options["timing"] |= bool(views.report)
    asked = LaunchOptions(check=checking.is_on, **launch_options)
    selection = Selection(kernels, launches)
    output = Output(selection, checking, views, record)
    tools = Tools(asked, selection, KernelFiles(symbols), _warn, output.launched)

    with Machine(cards, config, engine, address) as machine, ExitStack() as watching:
        firmwares: list[Firmware] = []
        for dispatcher in machine.dispatchers:
            Firmware(dispatcher, tools, firmwares, patience)
        if tools.is_watching or outputs or any(views):
            watch = machine.watch(timing=asked.timing, record=bool(record))
            output.program = watching.enter_context(watch)
        nodes = [node for firmware in firmwares for node in nodes_of(firmware, folder)]
        server = Server(folder, nodes, tools.files)
        try:
            line.send(b"\0")
            server.serve(line)
        finally:
            for firmware in firmwares:
                firmware.stop()
            for firmware in firmwares:
                firmware.wait()
    output.finish(name)
    if tools.error:
        raise tools.error


def _warn(text: str) -> None:
    remark(f"etdist: warning: {text}")
