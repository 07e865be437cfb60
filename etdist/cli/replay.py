"""`etdist replay`, and the records that other subcommands leave for it."""

from __future__ import annotations

import itertools
import re
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from etdist.cli import options
from etdist.cli.outcome import fail_on, show_outcome
from etdist.cli.terminal import progress_line, remark
from etdist.cli.views import Views, view_options
from etdist.errors import InputError, KernelError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from etdist.cli.arguments import File
    from etdist.driver.run import Run
    from etdist.jobs.recording import Recording

LONGEST_STEM = 50  # so that any file system takes the name


@click.command("replay")
@click.argument("path", metavar="FILE", type=options.PATH)
@click.option(
    "--buffer",
    "wanted",
    type=(click.IntRange(min=0), str),
    multiple=True,
    metavar="N FILE",
    help="Save the launch's buffer N, counted from 0. FILE:TYPE names its numbers' type.",
)
@options.cluster
@options.timeout
@options.checking
@view_options
def command(
    path: Path,
    wanted: tuple[tuple[int, str], ...],
    engine: str,
    address: str | None,
    timeout: float | None,
    check: bool,
    as_json: bool,
    views: Views,
) -> None:
    """Repeat a recorded run exactly.

    `etdist run` and `etdist hunt` save the record of a run that fails. So does `run.save(path)`.

    \b
    Examples:
      etdist demo --copy kernels
      etdist run kernels/race.c zeros:4096 u64:16 --shires 0x1 --record r.etrun
      etdist replay r.etrun --check --buffer 0 words.bin
    """
    from etdist.cli.arguments import File, save_all
    from etdist.driver.replay import replay
    from etdist.host.files import check_outputs
    from etdist.record.file import load

    files = [File.parse(name) for _, name in wanted]
    paths = [file.path for file in files]
    check_outputs(paths + views.outputs(), inputs=[path])
    record = load(path)
    views.require_within(record.recording.job.entry.shire_mask)
    numbers = [record.recording.job.number_of(number) for number, _ in wanted]
    dtypes = [_type_for(file, record.recording, n) for file, n in zip(files, numbers, strict=True)]
    failure = None
    try:
        with progress_line() as progress:
            run = replay(
                record, engine, address, check=check or as_json, timeout=timeout, progress=progress
            )
    except KernelError as error:
        run, failure = error.run, error
    _point_to(path, run)
    show_outcome(run, as_json, failure)
    save_all(paths, list(map(run.download, numbers, dtypes)))
    views.show(run, as_json)
    if failure:
        raise failure
    remark(f"{path}: {run.instructions:,} instructions in {run.seconds_on_host:.2f} s")
    fail_on(run.races)


def _type_for(file: File, recording: Recording, number: int) -> DTypeLike:
    """Bytes, unless a type is given, or text takes that of the field that points to the buffer."""
    from etdist.cli import array_files, fields
    from memsys.addresses import place_of

    if file.dtype is None and not array_files.is_text(file.path):
        return "u1"
    job = recording.job
    address = job.span_of(number)[0].to_bytes(8, "little")
    if (whole := job.kernel.elf.argument_type) and job.entry.arguments:
        size = whole.size or 8 * len(job.buffers)
        content = recording.new_store().read(place_of(job.entry.arguments), size).tobytes()
        for field in fields.leaves(whole, size):
            if content.startswith(address, field.offset):
                return file.number_type(field)
    return file.number_type(None)


def keep_record(run: Run, path: Path | None = None) -> str:
    """Save a run, by default under a new name here, and give a line that says how to replay it."""
    try:
        if path:
            run.save(path)
        else:
            path = _save_under_new_name(run)
    except InputError as error:
        apology = f"no record was saved: {error}"
        for race in run.races:
            race.replay = apology
        return apology
    return f"replay: {_point_to(path, run)}"


def _point_to(path: Path, run: Run) -> str:
    """The command that replays the run from there. Its reports now end with it too."""
    prefix = "./" * str(path).startswith("-")
    command = f"etdist replay {shlex.quote(prefix + str(path))}{' --check' * bool(run.races)}"
    for race in run.races:
        race.replay = command
    return command


def _save_under_new_name(run: Run) -> Path:
    stem = re.sub(r"[^\w.-]", "_", Path(run.job.kernel.elf.name).stem)[:LONGEST_STEM]
    for count in itertools.count(1):
        path = Path(f"{stem}-{count}.etrun" if count > 1 else f"{stem}.etrun")
        try:
            path.touch(exist_ok=False)
            break
        except FileExistsError:
            continue
        except OSError as error:
            raise InputError(f"cannot write {path}: {error.strerror}") from None
    try:
        run.save(path)
    except BaseException:
        path.unlink()
        raise
    return path
