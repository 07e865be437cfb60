"""Repeats a recorded run, on a chip of its own."""

import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from etdist.driver.execution import execute
from etdist.driver.run import Run
from etdist.engines import open_engine
from etdist.errors import Divergence, InputError
from etdist.host.values import check_seconds
from etdist.record.file import Record, load, this_simulator
from etdist.report.lapses import with_warnings

Source = Run | Record | str | os.PathLike[str]


def record_of(source: Source) -> Record:
    if isinstance(source, Run):
        return Record(source.repetition, this_simulator())
    if isinstance(source, str | os.PathLike):
        return load(Path(source))
    if not isinstance(source, Record):
        raise InputError(f"replay takes a Run or a record's path, not {type(source).__name__}")
    return source


def replay(
    source: Source,
    engine: str = "local",
    address: str | None = None,
    *,
    check: bool = False,
    timeout: float | None = None,
    progress: Callable[[int], object] | None = None,
) -> Run:
    """Repeat a Run, or a record file, exactly. If it failed, this raises the same error."""
    check_seconds("timeout", timeout)
    job, simulator = record_of(source)
    with closing(open_engine(engine, job.config, address, "hot", None)) as opened:
        try:
            return with_warnings(
                lambda: execute(opened, job.new_store(), job, timeout, progress, check=check)
            )
        except Divergence as error:
            if simulator == this_simulator():
                raise
            raise Divergence(
                f"{error}\n  {simulator} made the record, and this is {this_simulator()}"
            ) from None
