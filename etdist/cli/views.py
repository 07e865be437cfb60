"""The options that show a run: --report, --trace, --profile and --log."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import click

from etdist.cli.options import PATH, WIDEST_MASK, gathered, parse_mask
from etdist.cli.terminal import progress_line, remark, show
from etdist.errors import InputError

if TYPE_CHECKING:
    from etdist.api.program import WatchedProgram
    from etdist.driver.run import Run
    from etdist.record.file import Record


class Earlier(NamedTuple):
    """It is read before the run, which may be long, and whose own record may replace it."""

    path: Path
    record: Record


class Views(NamedTuple):
    report: Path | None
    against: Earlier | None
    trace: Path | None
    trace_shires: int | None
    trace_harts: int | None
    profile: bool
    log: list[int]

    def outputs(self) -> list[Path]:
        if (self.trace_shires or self.trace_harts) and not self.trace:
            raise InputError("--trace-shires and --trace-harts need --trace FILE")
        if self.against and not self.report:
            raise InputError("--against needs --report FILE")
        files = [path for path in (self.report, self.trace) if path]
        if self.against:
            from etdist.host.files import check_outputs

            check_outputs(files, [self.against.path])
        return files

    @property
    def _earlier(self) -> Record | None:
        return self.against.record if self.against else None

    @property
    def suit_program(self) -> bool:
        """Whether all that is asked for can be shown of a whole program."""
        return not any(self._replace(report=None, against=None, trace=None))

    def require_within(self, launched: int) -> None:
        """Before the run, which may be long."""
        if self.against and len(self.against.record.recording.subjects) > 1:
            raise InputError(f"--against {self.against.path}: give the record of a single launch")
        if self.log or self.trace_shires:
            from etdist.views.instructions import require_harts
            from etdist.views.timeline import require_any_shire

            require_harts(self.log, launched)
            require_any_shire(self.trace_shires or launched, launched)

    def require_program(self) -> None:
        """Before the run too."""
        if self.against:
            from etdist.views.program_report import ledger_of

            ledger_of(self.against.record)

    def report_program(self, program: WatchedProgram, title: str) -> None:
        if self.report:
            with progress_line() as progress:
                program.report(self.report, self._earlier, title=title, progress=progress)
            point_to_report(self.report)

    def show(self, run: Run, as_json: bool) -> None:
        if run.timing and not (self.profile or self.report or as_json):
            remark("for what bounds it, and at which line, add --profile or --report FILE")
        if not any(self):
            return
        from etdist import views

        say = remark if as_json else show
        if self.log:
            views.log(run, self.log, say)
        if self.profile or self.report:
            with progress_line() as progress:
                if self.report:
                    profile = views.save_report(run, self.report, self._earlier, progress)
                else:
                    profile = views.profile(run, progress)
            if shown := profile if self.profile else profile.verdict:
                say(f"\n{shown}" if run.timing else str(shown))
        if self.report:
            point_to_report(self.report)
        if self.trace:
            masks = self.trace_shires or WIDEST_MASK, self.trace_harts or WIDEST_MASK
            with progress_line() as progress:
                is_whole = views.save_timeline(run, self.trace, *masks, progress)
            advice = "" if is_whole else "; it ends early, so narrow it with --trace-harts"
            remark(f"{self.trace}: open this timeline in Perfetto{advice}")


def point_to_report(path: Path) -> None:
    remark(f"{path}: open this report in a browser")


def _load(_context: click.Context, _option: click.Parameter, path: Path | None) -> Earlier | None:
    if path is None:
        return None
    from etdist.record.file import load

    return Earlier(path, load(path))


def _parse_harts(_context: click.Context, _option: click.Parameter, text: str | None) -> list[int]:
    harts: list[int] = []
    for part in [] if text is None else text.split(","):
        span = re.fullmatch(r" *([0-9]{1,4})(?:-([0-9]{1,4}))? *", part)
        if not span or not (numbers := range(int(span[1]), int(span[2] or span[1]) + 1)):
            raise InputError(f"--log {text}: give hart numbers, such as 0 or 0,64-67")
        harts += numbers
    return harts


report_option = click.option(
    "--report", type=PATH, metavar="FILE", help="Write an HTML page on where the time goes."
)
view_options = gathered(
    "views",
    Views,
    report_option,
    click.option(
        "--against",
        type=PATH,
        metavar="RECORD",
        callback=_load,
        help="In the report, compare with that run.",
    ),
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
    click.option(
        "--profile", is_flag=True, help="List the hottest lines, and with --timing a verdict."
    ),
    click.option(
        "--log",
        metavar="HARTS",
        callback=_parse_harts,
        help="Print each instruction of these harts, such as 0,64-67.",
    ),
)
