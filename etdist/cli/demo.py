"""The `etdist demo` command."""

from __future__ import annotations

import inspect
import textwrap
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from etdist.cli import options
from etdist.cli.checking import Checking, checking_options
from etdist.cli.replay import keep_record
from etdist.cli.terminal import remark, show
from etdist.errors import InputError, printable
from etdist.examples.demos import DEMOS, DemoLauncher
from etdist.examples.flow_demos import FLOW_DEMOS
from etdist.examples.llm_demo import Request, llm
from etdist.examples.problem import KERNELS
from etdist.host.files import copy_files

_ALL = DEMOS | FLOW_DEMOS
_TITLES = {name: inspect.getdoc(demo) for name, demo in [*_ALL.items(), ("llm", llm)]}
_MENU = "\n".join(f"  {name:<10} {title}" for name, title in _TITLES.items())


def _for_llm(field: str, meaning: str, **settings: Any) -> options.Decorator:
    default = Request._field_defaults[field]
    text = f"For llm: {meaning}. The default is {default!r}."
    return click.option(f"--{field}", default=default, help=text, **settings)


_llm_options = options.gathered(
    "request",
    Request,
    _for_llm("cards", "how many cards share the model", metavar="N"),
    _for_llm("model", "a name on Hugging Face, or a folder", metavar="NAME_OR_FOLDER"),
    _for_llm("prompt", "the text to continue", metavar="TEXT"),
    _for_llm("tokens", "the most tokens to add", metavar="N", type=click.IntRange(min=1)),
    _for_llm("weights", "their type", type=click.Choice(["float16", "q8_0", "float32"])),
)


@click.command("demo", epilog=f"\b\nDemos:\n{_MENU}")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(list(_TITLES)))
@options.shires
@options.seed
@options.config
@options.cluster
@options.timing
@checking_options
@options.stats
@_llm_options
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
    request: Request,
    copy: Path | None,
) -> None:
    """Run example kernels, and check them against NumPy.

    Without a NAME, the first seven run. The next four show the dataflow library.

    \b
    Examples:
      etdist demo matmul --timing
      etdist demo race --shires 0b101 --seed 7
      etdist demo llm --cards 2 --prompt "Once upon a time"
      etdist demo --copy kernels
    """
    _require_apart(names, stats)
    if copy:
        if names:
            raise InputError("--copy takes all the kernels, so give no NAME")
        copy_files(sorted(KERNELS.iterdir()), copy)
        remark(f"copied the kernels to {copy}")
        return
    as_json = checking.as_json
    say = remark if as_json else show

    def write(text: str) -> None:
        click.echo(printable(text), nl=False, err=as_json)

    from etdist.api.machine import Machine  # `etdist demo --help` does without the simulator

    with Machine(request.cards, config, engine, address) as machine:
        launcher = DemoLauncher(machine[0], shires, seed, checking.is_on, timing, stats)
        for name in names or DEMOS:
            click.secho(f"{name}: {_TITLES[name]}", bold=True, err=as_json)
            lines = (
                llm(launcher, machine, request, write) if name == "llm" else _ALL[name](launcher)
            )
            for line in lines:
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


def _require_apart(names: tuple[str, ...], stats: bool) -> None:
    """The model's demo is a whole program, so it shares neither a run nor all options."""
    if "llm" in names:
        if len(names) > 1 or stats:
            raise InputError("llm runs alone, and without --stats")
        return
    for field in Request._fields:
        if click.get_current_context().get_parameter_source(field) is ParameterSource.COMMANDLINE:
            raise InputError(f"--{field} is for the demo llm")
