"""Options that several subcommands share, and the Device that they describe."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from etdist.errors import InputError

if TYPE_CHECKING:
    from etdist.api.device import Device


Decorator = Callable[[Callable[..., None]], Callable[..., None]]
PATH = click.Path(path_type=Path, readable=False)
WIDEST_MASK = (1 << 64) - 1


def several(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda inner, add: add(inner), options[::-1], command)


def gathered(name: str, kind: Any, *options: Decorator) -> Decorator:
    """Add options, and hand those that are fields of the named tuple `kind` over as one value."""

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def gather(**parameters: Any) -> None:
            parameters[name] = kind(*map(parameters.pop, kind._fields))
            command(**parameters)

        return several(*options)(gather)

    return decorate


def parse_mask(_context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if 0 < (mask := int(text, 0)) <= WIDEST_MASK:
            return mask
    raise InputError(f"{option.opts[0]} {text}: give a mask that is not 0, such as 0xF or 0b101")


def _parse_level(_context: click.Context, _option: click.Parameter, text: str | None) -> str | None:
    # A sweep fills in what is between braces.
    if text is not None and not re.fullmatch(r"[0-3szg]|fast|\{.+\}", text):
        raise InputError(f"-O {text}: give a level, such as -O0, -O3 or -Os")
    return text


config = click.option(
    "--config",
    default="et-soc1",
    metavar="CHIP",
    help="et-soc1 (32 shires, the default), small (4), tiny (2), or a TOML file.",
)
engine = click.option(
    "--engine",
    type=click.Choice(["local", "ray"]),
    default="local",
    help="Threads in this process (the default), or Ray actors.",
)
address = click.option(
    "--address", metavar="HOST:PORT", help="The Ray cluster to join, with --engine ray."
)
shires = click.option(
    "--shires",
    metavar="MASK",
    callback=parse_mask,
    help="The shires to run on, a bit each, such as 0xF. The default is all.",
)
seed = click.option(
    "--seed", type=click.IntRange(min=0), metavar="N", help="Run in a repeatable order."
)
macros = click.option("-D", "macros", multiple=True, metavar="NAME[=VALUE]", help="Define a macro.")
folders = click.option(
    "-I", "folders", multiple=True, metavar="FOLDER", help="Look for headers there."
)
level = click.option(
    "-O",
    "level",
    metavar="LEVEL",
    callback=_parse_level,
    help="Optimise as gcc does: 0 to 3, s, z, g or fast. The default is 2.",
)
max_instructions = click.option(
    "--max-instructions", type=click.IntRange(min=1), metavar="N", help="Fail after that many."
)
timeout = click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    metavar="SECONDS",
    help="Fail after that long.",
)
stats = click.option(
    "--stats", is_flag=True, help="Show what the steps cost, and project that onto more cores."
)
record = click.option(
    "--record",
    type=PATH,
    metavar="FILE",
    help="Save the record there. By default, a failure's gets a new name in this folder.",
)
timing = click.option("--timing", is_flag=True, help="Predict how long the chip would take.")
cluster = several(engine, address)
building = several(macros, folders, level)


def build_flags(macros: Sequence[str], folders: Sequence[str], level: str | None) -> list[str]:
    flags = [*(f"-D{macro}" for macro in macros), *(f"-I{folder}" for folder in folders)]
    return [*flags, f"-O{level}"] if level else flags


def open_device(config: str, engine: str, address: str | None) -> Device:
    from etdist.api.device import Device

    return Device(config=config, engine=engine, address=address)
