"""The options of `run` and `replay` that show a run: --trace, --profile and --log."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from etdist.cli.options import PATH, WIDEST_MASK, gathered, parse_mask
from etdist.cli.terminal import progress_line, remark, show
from etdist.errors import InputError

if TYPE_CHECKING:
    from etdist.driver.run import Run


class Views(NamedTuple):
    trace: Path | None
    trace_shires: int | None
    trace_harts: int | None
    profile: bool
    log: list[int]

    def outputs(self) -> list[Path]:
        if (self.trace_shires or self.trace_harts) and not self.trace:
            raise InputError("--trace-shires and --trace-harts need --trace FILE")
        return [self.trace] if self.trace else []

    def require_within(self, launched: int) -> None:
        """Before the run, which may be long."""
        if self.log or self.trace_shires:
            from etdist.views.instructions import require_harts
            from etdist.views.timeline import require_any_shire

            require_harts(self.log, launched)
            require_any_shire(self.trace_shires or launched, launched)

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
            masks = self.trace_shires or WIDEST_MASK, self.trace_harts or WIDEST_MASK
            with progress_line() as progress:
                is_whole = views.save_timeline(run, self.trace, *masks, progress)
            advice = "" if is_whole else "; it ends early, so narrow it with --trace-harts"
            remark(f"{self.trace}: open this timeline in Perfetto{advice}")


def _parse_harts(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int]:
    harts: list[int] = []
    for part in [] if text is None else text.split(","):
        span = re.fullmatch(r" *([0-9]{1,4})(?:-([0-9]{1,4}))? *", part)
        if not span or not (numbers := range(int(span[1]), int(span[2] or span[1]) + 1)):
            raise InputError(f"--log {text}: give hart numbers, such as 0 or 0,64-67")
        harts += numbers
    return harts


view_options = gathered(
    "views",
    Views,
    click.option(
        "--trace",
        type=PATH,
        metavar="FILE",
        help="Write a timeline for Perfetto.",
    ),
    click.option(
        "--trace-shires", metavar="MASK", callback=parse_mask, help="Trace only these shires."
    ),
    click.option(
        "--trace-harts",
        metavar="MASK",
        callback=parse_mask,
        help="Trace only these harts of each shire.",
    ),
    click.option("--profile", is_flag=True, help="List the hottest source lines."),
    click.option(
        "--log",
        metavar="HARTS",
        callback=_parse_harts,
        help="Print each instruction of these harts, such as 0,64-67.",
    ),
)
