"""The `etdist exec` command."""

from __future__ import annotations

import socket
import warnings
from functools import partial
from pathlib import Path

import click

from etdist.card import process
from etdist.cli import options
from etdist.cli.terminal import remark
from etdist.errors import KernelWarning


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="PROGRAM [ARGUMENT]...", nargs=-1, required=True)
@options.config
@options.seed
@options.cluster
@click.option(
    "--symbols",
    type=options.PATH,
    multiple=True,
    metavar="PATH",
    help="A kernel's ELF, or a folder of them, for names and source lines.",
)
def command(words: tuple[str, ...], **settings: object) -> None:
    """Run a program that was built for a real card, on a simulated one.

    \b
    Examples:
      etdist exec -- ls /dev/et0_ops /dev/et0_mgmt
    """
    process.run(words, partial(_serve, **settings))


def _serve(
    folder: Path,
    line: socket.socket,
    config: str,
    seed: int | None,
    engine: str,
    address: str | None,
    symbols: tuple[Path, ...],
) -> None:
    from etdist.card.firmware import Firmware
    from etdist.card.nodes import ManagementNode, OperationsNode
    from etdist.card.server import Server
    from etdist.card.symbols import KernelFiles
    from etdist.card.tools import Tools
    from etdist.cli.replay import keep_record
    from etdist.driver.options import LaunchOptions

    warnings.simplefilter("ignore", KernelWarning)
    tools = Tools(LaunchOptions(seed=seed), KernelFiles(symbols), remark, keep_record)
    with options.open_device(config, engine, address) as device:
        firmware = Firmware(device._dispatcher, tools, [])
        nodes = [kind(firmware, folder) for kind in (OperationsNode, ManagementNode)]
        server = Server(folder, nodes, tools.files)
        line.send(b"\0")
        server.serve(line)
        firmware.stop()
    if tools.error:
        raise tools.error
