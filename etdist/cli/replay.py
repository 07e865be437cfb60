"""`etdist replay`, and the records that other subcommands leave for it."""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Callable
from copy import copy
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from etdist.cli import options
from etdist.cli.checking import Checking, checking_options
from etdist.cli.outcome import show_outcome, show_program
from etdist.cli.terminal import progress_line, remark
from etdist.cli.views import Views, view_options
from etdist.errors import InputError, KernelError

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from etdist.api.program import WatchedProgram
    from etdist.check.race import Race
    from etdist.cli.arguments import File
    from etdist.driver.run import Run

LONGEST_STEM = 50  # so that any file system takes the name

launch_option = click.option(
    "--launch",
    type=click.IntRange(min=0),
    metavar="N",
    help="Of a program's record, take only launch N, counted from 0.",
)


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
@launch_option
@options.cluster
@options.timeout
@checking_options
@view_options
def command(
    path: Path,
    wanted: tuple[tuple[int, str], ...],
    launch: int | None,
    engine: str,
    address: str | None,
    timeout: float | None,
    checking: Checking,
    views: Views,
) -> None:
    """Repeat a recorded run exactly.

    `etdist run` and `etdist hunt` save the record of a run that fails. So do `run.save(path)`
    and `program.save(path)`.

    \b
    Examples:
      etdist demo --copy kernels
      etdist run kernels/race.c zeros:4096 u64:16 --shires 0x1 --record r.etrun
      etdist replay r.etrun --check --buffer 0 words.bin
    """
    from etdist.api.replay import replay
    from etdist.cli.arguments import File, save_all
    from etdist.driver.replay import pick_launch
    from etdist.host.files import check_outputs
    from etdist.record.file import load

    files = [File.parse(name) for _, name in wanted]
    paths = [file.path for file in files]
    check_outputs(paths + views.outputs() + checking.outputs, inputs=[path])
    record = load(path)
    repeat = partial(replay, engine=engine, address=address, check=checking.is_on, timeout=timeout)
    if record.recording.program and launch is None and not wanted and views.suit_program:
        views.require_program()
        _replay_program(path, partial(repeat, record), checking, views)
        return
    record = pick_launch(record, launch)
    views.require_within(record.recording.job.entry.shire_mask)
    numbers = [record.recording.job.number_of(number) for number, _ in wanted]
    failure = None
    try:
        with progress_line() as progress:
            run = repeat(record, progress=progress)
    except KernelError as error:
        run, failure = error.run, error
    _point_to(path, run.races, launch)
    show_outcome(run, checking, failure)
    dtypes = [_type_for(file, run, n) for file, n in zip(files, numbers, strict=True)]
    save_all(paths, list(map(run.download, numbers, dtypes)))
    views.show(run, checking.as_json)
    if failure:
        raise failure
    remark(f"{path}: {run.instructions:,} instructions in {run.seconds_on_host:.2f} s")
    checking.fail_on(run.races)


def _replay_program(
    path: Path, repeat: Callable[..., WatchedProgram], checking: Checking, views: Views
) -> None:
    try:
        with progress_line() as progress:
            program = repeat(progress=progress)
    except KernelError as error:
        if "program" not in vars(error):
            raise
        program = vars(error)["program"]
        error.add_note(f"that was launch {program.failed_launch:,} of the program")
    _point_findings_to(path, program)
    show_program(program, checking)
    views.report_program(program, path.name)
    if trace := views.trace:
        program.save_timeline(trace)
        remark(f"{trace}: open this timeline in Perfetto; for one launch's harts, add --launch N")
    if program.failure:
        raise program.failure
    checking.fail_on(program.races)


def _type_for(file: File, run: Run, number: int) -> DTypeLike:
    """Bytes, unless a type is given, or text takes that of the field that points to the buffer."""
    from etdist.cli import array_files, fields
    from memsys.addresses import place_of

    if file.dtype is None and not array_files.is_text(file.path):
        return "u1"
    job = run.job
    address = job.span_of(number)[0].to_bytes(8, "little")
    if (whole := job.kernel.elf.argument_type) and job.entry.arguments:
        size = whole.size or 8 * len(job.buffers)
        content = run.new_store().read(place_of(job.entry.arguments), size).tobytes()
        for field in fields.leaves(whole, size):
            if content.startswith(address, field.offset):
                return file.number_type(field)
    return file.number_type(None)


def is_record(path: Path) -> bool:
    from etdist.record.file import MAGIC

    try:
        with path.open("rb") as file:
            return path.suffix == ".etrun" or file.read(len(MAGIC)) == MAGIC
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None


def refuse_with_record(path: Path, *allowed: str) -> None:
    """Refuse the running subcommand's other options, which would describe a launch."""
    context = click.get_current_context()
    given = (each for each in context.params if each not in ("path", *allowed))
    if ParameterSource.COMMANDLINE in map(context.get_parameter_source, given):
        listed = ", ".join(f"--{name}" for name in allowed)
        verb = "go" if len(allowed) > 1 else "goes"
        raise InputError(
            f"{path} is a record, which fixes the launch; only {listed} {verb} with it"
        )


def keep_record(run: Run, path: Path | None = None) -> str:
    """Save a run, by default under a new name here, and give a line that says how to replay it."""
    try:
        path = _save(run.save, path, run.job.kernel.elf.name)
    except InputError as error:
        return _apologise(error, run.races)
    return f"replay: {_point_to(path, run.races)}"


def keep_program(program: WatchedProgram, launch: int | None, path: Path | None, name: str) -> str:
    """As `keep_record`. The line is for that launch, and a new name is made from `name`."""
    try:
        path = _save(program.save, path, name)
    except InputError as error:
        return _apologise(error, program.races)
    _point_findings_to(path, program)
    races = [] if launch is None else [copy(race) for race in program.runs[launch].races]
    return f"replay: {_point_to(path, races, launch)}"


def _apologise(error: InputError, races: list[Race]) -> str:
    apology = f"no record was saved: {error}"
    for race in races:
        race.replay = apology
    return apology


def _point_findings_to(path: Path, program: WatchedProgram) -> None:
    for race, launch in zip(program.races, program.first_launches, strict=True):
        _point_to(path, [race], launch)


def _point_to(path: Path, races: list[Race], launch: int | None = None) -> str:
    """The command that replays the record. These findings now end with it too."""
    words = ["./" * str(path).startswith("-") + str(path)]
    words += ["--launch", str(launch)] * (launch is not None) + ["--check"] * bool(races)
    command = f"etdist replay {shlex.join(words)}"
    for race in races:
        race.replay = command
    return command


def _save(save: Callable[[Path], object], given: Path | None, name: str) -> Path:
    if given:
        save(given)
        return given
    stem = re.sub(r"[^\w.-]", "_", Path(name).stem)[:LONGEST_STEM]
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
        save(path)
    except BaseException:
        path.unlink()
        raise
    return path
