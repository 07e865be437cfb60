"""The report of a program: its kernels and timeline, and what bounds those that take longest."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol, Self

from etdist.driver.options import OnProgress
from etdist.driver.run import Run
from etdist.errors import InputError
from etdist.jobs.ledger import Activity, Ledger, LedgerRow
from etdist.record.file import Record
from etdist.views.kernel_table import KernelTotal, summary_of, total_by_kernel
from etdist.views.reports import LaunchReport, write_page

MOST_GROUPS = 6  # that are looked into


class LaunchGroup(NamedTuple):
    """A kernel's launches of about one size. The last stands for all, since its caches are warm."""

    name: str
    size: int
    is_timed: bool

    @classmethod
    def of(cls, row: LedgerRow) -> Self:
        return cls(row.name, row.amount.bit_length(), bool(row.cycles))


class Runs(Protocol):
    launch_cycles: int  # the overhead of all timed launches

    def whole(self, number: int) -> Run: ...


def ledger_of(record: Record) -> Ledger:
    if not record.ledger:
        raise InputError("a program is compared with a program's record, not a single launch's")
    return record.ledger


def save_program_report(
    path: Path,
    title: str,
    ledger: Ledger,
    kernels: list[KernelTotal],
    runs: Runs,
    findings: Sequence[object],
    earlier: Ledger | None,
    progress: OnProgress | None,
) -> None:
    launches, names, notes = [], [], []
    for name, numbers, share in _costliest_groups(ledger):
        try:
            run = runs.whole(numbers[-1])
        except InputError as error:
            notes.append(f"{name} has no verdict, because {error}.")
            continue
        like = f", the last of {len(numbers):,} of its size" * (len(numbers) > 1)
        heading = f"{share:.0%}: {name}, launch {numbers[-1]:,}{like}"
        launches.append(LaunchReport.of(heading, run, None, progress))
        names.append(name)
    summary = summary_of(ledger)
    if earlier and earlier.seconds and ledger.seconds:
        microseconds, gain = earlier.seconds * 1e6, earlier.seconds / ledger.seconds
        summary.append(f"the earlier run took {microseconds:,.1f} us: {gain:,.2f}x as long")
    program = {
        "ledger": ledger,
        "kernels": kernels,
        "verdict": judge(ledger, kernels, runs.launch_cycles),
        "looked_into": names,
        "before": earlier and {each.name: each for each in total_by_kernel(earlier, lambda _: ())},
        "summary": summary,
        "notes": notes,
    }
    write_page(path, title, launches, findings, program=program)


def _costliest_groups(ledger: Ledger) -> list[tuple[str, list[int], float]]:
    """Return their names, launches and shares: of the cycles, or else of the instructions."""
    rows = list(map(ledger.launch, range(ledger.launch_count)))
    is_timed = any(row.cycles for row in rows)
    costs = [row.cycles if is_timed else row.amount for row in rows]
    groups, whole = defaultdict(list), sum(costs)
    for number, row in enumerate(rows):
        if costs[number]:
            groups[LaunchGroup.of(row)].append(number)
    shares = {group: sum(costs[n] for n in numbers) / whole for group, numbers in groups.items()}
    ranked = sorted(shares, key=shares.__getitem__, reverse=True)[:MOST_GROUPS]
    return [(group.name, groups[group], shares[group]) for group in ranked]


def judge(ledger: Ledger, kernels: list[KernelTotal], launch_cycles: int) -> dict[str, str]:
    """Return a verdict's sentences, by their labels. It needs all of the program on one clock."""
    rows = [row for row in ledger if row.activity == Activity.LAUNCH]
    if not (ledger.seconds and rows and all(row.cycles for row in rows)):
        return {}
    launched = _covered(rows) / ledger.seconds
    overhead = launched * launch_cycles / sum(row.cycles for row in rows)
    copies, work = max(0, _covered(ledger) / ledger.seconds - launched), launched - overhead
    changes = {
        "Keep data on the card, make fewer and larger copies, or copy in a second stream.": copies,
        "Fuse kernels, or give each launch more work.": overhead,
        f"Tune the kernels, starting with {kernels[0].name}. Their verdicts are below.": work,
    }
    change = max(changes, key=changes.__getitem__)
    return {
        "verdict": f"Kernels work for {work:.0%} of the time, the overhead of their launches takes "
        f"{overhead:.0%}, and copies with no kernel beside them take {copies:.0%}.",
        "change": change,
        "gain": f"At most {1 / max(1 - changes[change], 0.001):,.1f}x.",
    }


def _covered(rows: Iterable[LedgerRow]) -> float:
    """Return the time for which at least one of them runs."""
    seconds = latest = 0.0
    for start, end in sorted((row.start, row.end) for row in rows):
        seconds, latest = seconds + max(0, end - max(start, latest)), max(latest, end)
    return seconds
