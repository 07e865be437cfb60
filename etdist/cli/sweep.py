"""The `etdist sweep` command."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from etdist.cli import options
from etdist.cli.terminal import progress_line, remark, show
from etdist.cli.views import point_to_report, report_option
from etdist.errors import Error, InputError

if TYPE_CHECKING:
    from etdist.sweep import Case, Sweep
    from etdist.sweep.points import Value

STUDY = "naive-study"


@click.command("sweep")
@click.argument("kernel")
@click.argument("words", metavar="[ARGUMENT]...", nargs=-1)
@click.option(
    "--shires",
    metavar="LIST",
    help="Counts such as 1,2,4, or masks such as 0x3,0xF0. The default is 1, 2, 4 and so on.",
)
@click.option(
    "--vary",
    "variations",
    multiple=True,
    metavar="NAME=LIST",
    help="Values for {NAME}, such as n=64,100 or n=16..512:16 or n=64..4096:x2.",
)
@click.option("--flop", metavar="FORMULA", help="The work, such as 2*n*n*n, for GFLOP/s.")
@click.option(
    "--reference",
    metavar="SHIRES",
    help="The count or mask whose outputs are right. The default is the whole chip.",
)
@click.option(
    "--tolerance", type=float, metavar="FRACTION", help="How far floats may be from those."
)
@click.option("--no-compare", is_flag=True, help="The outputs are meant to change with the mask.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV in place of the table.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
@click.option(
    "--plots", type=click.Path(path_type=Path), metavar="FOLDER", help="Write plots there."
)
@report_option
@options.config
@options.cluster
@options.building
@options.max_instructions
@options.timeout
def command(
    kernel: str,
    words: tuple[str, ...],
    shires: str | None,
    variations: tuple[str, ...],
    flop: str | None,
    reference: str | None,
    tolerance: float | None,
    no_compare: bool,
    as_csv: bool,
    as_json: bool,
    plots: Path | None,
    report: Path | None,
    macros: tuple[str, ...],
    folders: tuple[str, ...],
    level: str | None,
    **settings: Any,
) -> None:
    """Predict a kernel's time over shire masks and parameters.

    The KERNEL and its ARGUMENTs are as for `etdist run`, but outputs are compared between masks,
    not saved. In ARGUMENTs, -D and -O, {n} or {4*n} takes each value from --vary, and {shires} is
    the count of shires. KERNEL may also name a demo or a workload of `etdist bench`.

    An interrupted sweep goes on where it stopped.

    \b
    Examples:
      etdist sweep matmul --vary n=512,1024 --plots plots
      etdist sweep naive-study
      etdist demo --copy kernels
      etdist sweep kernels/vecadd.c random:u32:{n} random:u32:{n} \\
          out:c:u32:{n} u64:{n} --vary n=1024..65536:x4
    """
    from etdist.bench.sweep_cases import BUILT_IN
    from etdist.host.files import check_outputs, make_folder
    from etdist.sweep import notation, sweep

    if as_csv and as_json:
        raise InputError("give --csv or --json, not both")
    grid = notation.parse_variations(variations)
    flags = options.build_flags(macros, folders, level)
    settings |= {"reference": _one_mask(reference), "compare": not no_compare}
    inputs = [Path(kernel), *(Path(part) for word in words for part in word.split(":")[1:2])]
    check_outputs([report] if report else [], inputs)
    if kernel == STUDY:
        if words or flags or flop or reference or tolerance is not None or grid or shires:
            raise InputError(f"{STUDY} has its own shapes and shires; sweep `naive` for others")
        _finish(_study(plots or Path(), as_csv, as_json, settings), report, STUDY)
        return
    if kernel in BUILT_IN and not Path(kernel).is_file():
        if words or flags or flop or reference or tolerance is not None:
            raise InputError(f"{kernel} brings its own arguments and answer; use --vary for sizes")
        make = _built_in(kernel, list(grid))
    elif Path(kernel).suffix or Path(kernel).exists():
        make = _from_words(kernel, words, flags, flop, tolerance, list(grid))
    else:
        raise InputError(
            f"{kernel} is neither a file nor one of {', '.join(sorted([*BUILT_IN, STUDY]))}"
        )
    counts, masks = (None, None) if shires is None else notation.parse_shires(shires)
    if plots:
        make_folder(plots)
    with progress_line() as progress:
        result = sweep(make, grid, counts, masks, progress=progress, **settings)

    _show(result, as_csv, as_json)
    if plots and (paths := result.plot(plots, Path(kernel).name)):
        remark(f"wrote {', '.join(map(str, paths))}")
    _finish(result, report, Path(kernel).name)


def _study(folder: Path, as_csv: bool, as_json: bool, settings: dict[str, Any]) -> Sweep:
    from etdist.bench import study
    from etdist.host.files import make_folder

    make_folder(folder)
    with progress_line() as progress:
        result = study.run(progress=progress, **settings)
    _show(result, as_csv, as_json)
    (remark if as_csv or as_json else show)("\n".join(["", *study.compare(result)]))
    remark(f"wrote {study.plot(result, folder)}")
    return result


def _show(result: Sweep, as_csv: bool, as_json: bool) -> None:
    show(result.to_csv().rstrip("\n") if as_csv else result.to_json() if as_json else str(result))
    if result.resumed:
        remark(f"{result.resumed:,} of the runs were done earlier, and not repeated")


def _finish(result: Sweep, report: Path | None, title: str) -> None:
    if report:
        result.report(report, title)
        point_to_report(report)
    if result.failures:
        raise Error(f"{len(result.failures):,} of {len(result.points):,} points failed")


def _one_mask(text: str | None) -> int | None:
    from etdist.sweep.notation import parse_shires

    if text is None:
        return None
    match parse_shires(text):
        case [count], [] if 0 < count <= 32:
            return int((1 << count) - 1)
        case [], [mask]:
            return int(mask)
    raise InputError(f"--reference {text}: give one count of shires, or one mask")


def _built_in(name: str, varied: Sequence[str]) -> Callable[..., Case]:
    from etdist.bench.sweep_cases import BUILT_IN, parameters_of

    known = parameters_of(BUILT_IN[name])
    if unknown := [each for each in varied if each not in known]:
        raise InputError(f"{name} has no parameter {unknown[0]}, only {', '.join(known)}")
    return BUILT_IN[name]


def _from_words(
    kernel: str,
    words: Sequence[str],
    flags: Sequence[str],
    flop: str | None,
    tolerance: float | None,
    varied: Sequence[str],
) -> Callable[..., Case]:
    from etdist.cli.arguments import KernelArguments
    from etdist.elf import Elf
    from etdist.sweep import Case
    from etdist.sweep.notation import evaluate, fill, names_in

    used = set[str]().union(*map(names_in, [*words, *flags]))
    if unused := [name for name in varied if name not in used]:
        slot = f"{{{unused[0]}}}"
        raise InputError(f"nothing uses {slot}; write u64:{slot} or -D {unused[0]}={slot}, say")

    def make(shires: int, /, **values: Value) -> Case:
        values["shires"] = shires
        work = None if flop is None else evaluate(f"1 * ({fill(flop, values)})", values)
        arguments = KernelArguments([fill(word, values) for word in words])
        filled = [fill(flag, values) for flag in flags]
        case = Case(kernel, (), filled, None if work is None else float(work), tolerance=tolerance)
        return replace(case, arguments=arguments.values_for(Elf.parse(case.build(), kernel)))

    return make
