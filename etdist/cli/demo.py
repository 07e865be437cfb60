"""The `etdist demo` command."""

from __future__ import annotations

import inspect
import textwrap
from pathlib import Path

import click

from etdist.cli import options
from etdist.cli.checking import Checking, checking_options
from etdist.cli.replay import keep_record
from etdist.cli.terminal import remark, show
from etdist.errors import InputError
from etdist.examples.demos import DEMOS, DemoLauncher
from etdist.examples.flow_demos import FLOW_DEMOS
from etdist.examples.problem import KERNELS
from etdist.host.files import copy_files

_ALL = DEMOS | FLOW_DEMOS
_MENU = "\n".join(f"  {name:<10} {inspect.getdoc(demo)}" for name, demo in _ALL.items())


@click.command("demo", epilog=f"\b\nDemos:\n{_MENU}")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(list(_ALL)))
@options.shires
@options.seed
@options.config
@options.cluster
@options.timing
@checking_options
@options.stats
@click.option(
    "--copy", type=options.PATH, metavar="FOLDER", help="Copy their sources there, and run none."
)
def command(
    names: tuple[str, ...],
    shires: int | None,
    seed: int | None,
    config: str,
    engine: str,
    address: str | None,
    timing: bool,
    checking: Checking,
    stats: bool,
    copy: Path | None,
) -> None:
    """Run example kernels, and check them against NumPy.

    Without a NAME, all but the last four run. Those show the dataflow library.

    \b
    Examples:
      etdist demo matmul --timing
      etdist demo race --shires 0b101 --seed 7
      etdist demo --copy kernels
    """
    if copy:
        if names:
            raise InputError("--copy takes all the kernels, so give no NAME")
        copy_files(sorted(KERNELS.iterdir()), copy)
        remark(f"copied the kernels to {copy}")
        return
    as_json = checking.as_json
    say = remark if as_json else show
    with options.open_device(config, engine, address) as device:
        launcher = DemoLauncher(device, shires, seed, checking.is_on, timing, stats)
        for name in names or DEMOS:
            click.secho(f"{name}: {inspect.getdoc(_ALL[name])}", bold=True, err=as_json)
            for line in _ALL[name](launcher):
                say(textwrap.indent(line, "  "))
    if not names:
        say(
            "\n`etdist demo --copy kernels` gives you the sources. To run one, see `etdist run -h`."
        )
    for run in launcher.racy_runs:
        if checking.failing(run.races):
            keep_record(run)
    races = [race for run in launcher.racy_runs for race in run.races]
    checking.report(races)
    checking.fail_on(races)
