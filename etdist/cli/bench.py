"""The `etdist bench` command."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import os

import click

from etdist.bench.measure import Measurement, mean_cost, mean_speedup, measure
from etdist.bench.workloads import COMPUTE, DECODER, LARGEST_SCALE, WORKLOADS
from etdist.cli import options
from etdist.cli.terminal import remark, show
from etdist.errors import InputError

_NAMES = [*WORKLOADS, DECODER]
_ROW = "{:<10} {:<40} {:>9} {:>9} {:>9} {:>8}"
_COST_COLUMNS = " {:>9} {:>6}"


@click.command("bench", epilog=f"Workloads: {', '.join(_NAMES)}.")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice(_NAMES))
@options.cluster
@click.option(
    "--repeat",
    type=click.IntRange(min=1),
    default=3,
    metavar="N",
    help="Warm runs of each workload; the median counts. The default is 3.",
)
@click.option(
    "--scale", type=float, default=1.0, metavar="FACTOR", help="Multiply the work, by 0.1 say."
)
@click.option("--check", is_flag=True, help="Also time each workload with the race checker on.")
@click.option("--timing", is_flag=True, help="Also time each workload with the timing model on.")
@click.option("--overheads", is_flag=True, help="Time start-up, launches and uploads instead.")
@click.option("--silicon", is_flag=True, help="Compare the timing model with real cards instead.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the table.")
def command(
    names: tuple[str, ...],
    engine: str,
    address: str | None,
    repeat: int,
    scale: float,
    check: bool,
    timing: bool,
    overheads: bool,
    silicon: bool,
    as_json: bool,
) -> None:
    """Time workloads on the full chip, upload and download included.

    If $SYS_EMU names the vendor's emulator, each workload also runs on that, once.
    With --engine ray, a second table compares the two engines.

    \b
    Examples:
      etdist bench
      etdist bench --silicon
      SYS_EMU=/opt/et/bin/sys_emu etdist bench tensor stream --scale 0.1
    """
    from etdist.bench.sys_emu import SysEmu

    extras = ["check"] * check + ["timing"] * timing
    if silicon:
        if names or extras or overheads:
            raise InputError("--silicon goes with no workload, --check, --timing or --overheads")
        from etdist.cli.silicon import show_comparison

        show_comparison(engine, address, as_json)
        return
    if overheads:
        _show_overheads(engine, address, as_json)
        return
    if not 0 < scale <= LARGEST_SCALE:
        raise InputError(f"--scale must be above 0 and at most {LARGEST_SCALE}")
    measurements, comparisons, chosen = [], [], dict.fromkeys(names or _NAMES)
    with contextlib.ExitStack() as stack:
        emulator = stack.enter_context(SysEmu()) if os.environ.get("SYS_EMU") else None
        device = stack.enter_context(options.open_device("et-soc1", engine, address))
        if not as_json:
            head = _ROW.format("workload", "", "first", "warm", "sys_emu", "speedup")
            show(head + "".join(_COST_COLUMNS.format(f"--{each}", "cost") for each in extras))
        for name in chosen:
            measurements.append(measure(name, scale, repeat, device, emulator, extras))
            if not as_json:
                show(_row(measurements[-1]))
        if engine == "ray":
            from etdist.cli.engine_table import compare_engines

            comparisons = compare_engines(chosen, scale, repeat, device, is_shown=not as_json)

    mean, overall = mean_speedup(measurements, COMPUTE), mean_speedup(measurements, WORKLOADS)
    costs = {each: mean_cost(measurements, each) for each in extras}
    if as_json:
        workloads = [
            {**dataclasses.asdict(each), "seconds": each.seconds, "speedup": each.speedup}
            for each in measurements
        ]
        report = {"engine": engine, "scale": scale, "workloads": workloads, "mean_speedup": mean}
        report |= {"against_local": comparisons}
        show(json.dumps(report | {"overall_speedup": overall, "mean_costs": costs}, indent=2))
        return
    for option, cost in costs.items():
        show(f"--{option} costs {cost:.2f}x a plain run, as a geometric mean")
    if overall:
        show(f"geometric mean of all {len(WORKLOADS)} that sys_emu ran: {overall:.1f}x")
    if mean:
        show(f"geometric mean of {', '.join(COMPUTE)}: {mean:.1f}x")
    elif not emulator:
        remark("To compare, set SYS_EMU to the vendor's emulator.")


def _show_overheads(engine: str, address: str | None, as_json: bool) -> None:
    from etdist.bench.overheads import figures

    if as_json:
        show(json.dumps(dict(figures(engine, address)), indent=2))
    else:
        for what, figure in figures(engine, address):
            show(f"{what:<66} {figure}")


def _row(each: Measurement) -> str:
    times = (each.first_seconds, each.seconds, each.sys_emu_seconds)
    cells = [f"{seconds:.3f} s" if seconds else "-" for seconds in times]
    row = _ROW.format(
        each.name, each.title, *cells, f"{each.speedup:.1f}x" if each.speedup else "-"
    )
    for option, seconds in each.seconds_with.items():
        row += _COST_COLUMNS.format(f"{seconds:.3f} s", f"{each.cost_of(option):.1f}x")
    return row
