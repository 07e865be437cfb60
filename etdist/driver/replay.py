"""Repeats a recorded run, on a chip of its own."""

import os
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from etdist.driver.checking import find_races, with_census
from etdist.driver.options import LaunchOptions, OnProgress
from etdist.driver.playback import play
from etdist.driver.run import Run
from etdist.engines.opening import open_engine
from etdist.errors import Divergence, InputError
from etdist.record.file import Record, load, this_simulator
from etdist.report.lapses import issuing_warnings

Source = Run | Record | str | os.PathLike[str]


def record_of(source: Source) -> Record:
    if isinstance(source, Run):
        return Record(source.recording.with_jobs(watch=None, is_counted=False), this_simulator())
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
    progress: OnProgress | None = None,
) -> Run:
    """Repeat a Run, or a record file, exactly. If it failed, this raises the same error."""
    options = LaunchOptions(timeout=timeout, progress=progress)
    recording, simulator = record_of(source)
    if check and recording.is_shared:
        raise InputError(
            "this run shared the chip with other launches or copies, and only a launch "
            "that runs alone can be checked"
        )
    if check:
        leg = replace(recording.legs[0], starts=(with_census(recording.job),))
        recording = replace(recording, legs=(leg,))
    with closing(open_engine(engine, recording.job.config, address, "hot", None)) as opened:
        try:
            launch = play(recording, opened, options)
            find_races(launch, opened)
        except Divergence as error:
            if simulator == this_simulator():
                raise
            raise Divergence(
                f"{error}\n  {simulator} made the record, and this is {this_simulator()}"
            ) from None
    with issuing_warnings(launch.run.warnings if launch.run else []):
        return launch.outcome()
