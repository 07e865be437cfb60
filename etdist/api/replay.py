"""`etdist.replay`."""

from typing import Any

from etdist.api.program import WatchedProgram
from etdist.driver.options import LaunchOptions, OnProgress
from etdist.driver.replay import Source, only_launch, pick_launch, record_of, repeat
from etdist.report.lapses import issuing_warnings


def replay(
    source: Source | WatchedProgram,
    engine: str = "local",
    address: str | None = None,
    *,
    launch: int | None = None,
    check: bool = False,
    timeout: float | None = None,
    progress: OnProgress | None = None,
) -> Any:
    """Repeat a Run, a program or a record file exactly, and give a Run or a program back.

    With `launch`, that is the Run of one launch of a program. If a launch failed, this raises the
    same error; a program first goes on to its end, and is the error's `program`.
    """
    options = LaunchOptions(check=check, timeout=timeout, progress=progress)
    record = source.record() if isinstance(source, WatchedProgram) else record_of(source)
    if launch is None and record.recording.program:
        program = repeat(
            record, lambda again: WatchedProgram.of(again, record.ledger), options, engine, address
        )
        with issuing_warnings(program.warnings):
            if program.failure:
                vars(program.failure)["program"] = program
                raise program.failure
            return program
    ended = repeat(pick_launch(record, launch), only_launch, options, engine, address)
    with issuing_warnings(ended.run.warnings if ended.run else []):
        return ended.outcome()
