"""Text for the terminal. Results go to standard output, and everything else to standard error."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence

import click

from etdist.errors import printable

QUIET_SECONDS = 1.0


def show(text: str) -> None:
    click.echo(printable(text))


def remark(text: str) -> None:
    click.echo(printable(text), err=True)


def show_prints(prints: Sequence[tuple[int, str]], say: Callable[[str], None] = show) -> None:
    for hart, text in prints:
        for line in text.removesuffix("\n").split("\n"):
            say(f"[hart {hart}] {line}".removesuffix("\r"))


@contextlib.contextmanager
def progress_line() -> Iterator[Callable[[int | str], None]]:
    """Give a `progress` callback, which shows a count or text once the work proves long."""
    started = time.monotonic()
    status = None
    with contextlib.ExitStack() as cleanup:

        def update(done: int | str) -> None:
            nonlocal status
            seconds = time.monotonic() - started
            if seconds < QUIET_SECONDS:
                return
            text = done if isinstance(done, str) else f"{done:,} instructions in {seconds:.0f} s"
            if status is None:
                from rich.console import Console

                status = cleanup.enter_context(Console(stderr=True).status(text))
            status.update(text)

        yield update
