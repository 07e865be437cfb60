"""The report of a program: its kernels and timeline, and what bounds those that take longest."""

from collections.abc import Callable, Sequence
from pathlib import Path

from etdist.driver.options import OnProgress
from etdist.driver.run import Run
from etdist.errors import InputError
from etdist.jobs.ledger import Ledger
from etdist.record.file import Record
from etdist.views.kernel_table import KernelTotal, summary_of, total_by_kernel
from etdist.views.reports import LaunchReport, write_page

MOST_KERNELS = 6  # that are looked into


def ledger_of(record: Record) -> Ledger:
    if not record.ledger:
        raise InputError("a program is compared with a program's record, not a single launch's")
    return record.ledger


def save_program_report(
    path: Path,
    title: str,
    ledger: Ledger,
    kernels: list[KernelTotal],
    longest: Callable[[str], tuple[int, Run]],
    findings: Sequence[object],
    earlier: Ledger | None,
    progress: OnProgress | None,
) -> None:
    """`longest` gives the number and the run of a kernel's longest launch."""
    launches, notes = [], []
    for kernel in ([each for each in kernels if each.cycles] or kernels)[:MOST_KERNELS]:
        try:
            number, run = longest(kernel.name)
        except InputError as error:
            notes.append(f"{kernel.name} has no verdict, because {error}.")
            continue
        name = f"{kernel.name}, launch {number:,}"
        launches.append((kernel.name, LaunchReport.of(name, run, None, progress)))
    if launches:
        notes.append("Below is the longest launch of each of the kernels that take most time.")
    summary = summary_of(ledger)
    if earlier and earlier.seconds and ledger.seconds:
        gain = earlier.seconds / ledger.seconds
        summary.append(
            f"the earlier run took {earlier.seconds * 1e6:,.1f} us: {gain:,.2f}x as long"
        )
    program = {
        "ledger": ledger,
        "kernels": kernels,
        "looked_into": [name for name, _ in launches],
        "before": earlier and {each.name: each for each in total_by_kernel(earlier, lambda _: ())},
        "summary": summary,
        "notes": notes,
    }
    write_page(path, title, [launch for _, launch in launches], findings, program=program)
