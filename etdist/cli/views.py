"""The options of `run` and `replay` that show a run: --trace, --profile and --log."""

from __future__ import annotations

import contextlib
import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from etdist.cli.terminal import progress_line, remark, show
from etdist.errors import InputError

if TYPE_CHECKING:
    from etdist.run import Run

EVERY = (1 << 64) - 1


class Views(NamedTuple):
    trace: Path | None
    trace_shires: int | None
    trace_harts: int | None
    profile: bool
    log: list[int]

    @property
    def outputs(self) -> list[Path]:
        return [self.trace] if self.trace else []

    def show(self, run: Run, as_json: bool) -> None:
        if not any(self):
            return
        from etdist import views

        say = remark if as_json else show
        if self.log:
            views.log(run, self.log, say)
        if self.profile:
            with progress_line() as progress:
                profile = views.profile(run, progress)
            say(str(profile))
        if self.trace:
            masks = self.trace_shires or EVERY, self.trace_harts or EVERY
            with progress_line() as progress:
                is_whole = views.save_timeline(run, self.trace, *masks, progress)
            advice = "" if is_whole else "; it ends early, so narrow it with --trace-harts"
            remark(f"{self.trace}: open this timeline in Perfetto{advice}")


def _parse_mask(_context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    with contextlib.suppress(ValueError):
        if 0 < (mask := int(text, 0)) <= EVERY:
            return mask
    raise InputError(f"{option.opts[0]} {text}: give a mask of up to 64 bits, such as 0xF")


def _parse_harts(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int]:
    harts: list[int] = []
    for part in [] if text is None else text.split(","):
        span = re.fullmatch(r" *([0-9]{1,4})(?:-([0-9]{1,4}))? *", part)
        if not span or not (numbers := range(int(span[1]), int(span[2] or span[1]) + 1)):
            raise InputError(f"--log {text}: give hart numbers, such as 0 or 0,64-67")
        harts += numbers
    return harts


_OPTIONS = [
    click.option(
        "--trace",
        type=click.Path(path_type=Path, readable=False),
        metavar="FILE",
        help="Write a timeline for Perfetto.",
    ),
    click.option(
        "--trace-shires", metavar="MASK", callback=_parse_mask, help="Trace only these shires."
    ),
    click.option(
        "--trace-harts",
        metavar="MASK",
        callback=_parse_mask,
        help="Trace only these harts of each shire.",
    ),
    click.option("--profile", is_flag=True, help="List the hottest source lines."),
    click.option(
        "--log",
        metavar="HARTS",
        callback=_parse_harts,
        help="Print each instruction of these harts, such as 0,64-67.",
    ),
]


def view_options(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets them as one parameter, `views`."""

    @functools.wraps(command)
    def gather(**parameters: Any) -> None:
        views = Views(*map(parameters.pop, Views._fields))
        if (views.trace_shires or views.trace_harts) and not views.trace:
            raise InputError("--trace-shires and --trace-harts need --trace FILE")
        command(views=views, **parameters)

    return functools.reduce(lambda inner, option: option(inner), reversed(_OPTIONS), gather)
