"""Where a program's time goes, by kernel."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from etdist.errors import printable
from etdist.jobs.ledger import Activity, Ledger

COPIES = {
    Activity.UPLOAD: "to the card",
    Activity.DOWNLOAD: "from the card",
    Activity.COPY: "within the card",
    Activity.PEER_COPY: "between cards",
}


@dataclass
class KernelTotal:
    name: str
    launches: int = 0
    instructions: int = 0
    cycles: int = 0  # of those that were timed
    seconds_on_host: float = 0
    findings: int = 0


def total_by_kernel(
    ledger: Ledger, findings_of: Callable[[int], Iterable[int]]
) -> list[KernelTotal]:
    """`findings_of` gives the numbers of a launch's findings."""
    totals, findings = dict[str, KernelTotal](), defaultdict[str, set[int]](set)
    for number in range(ledger.launch_count):
        row = ledger.launch(number)
        total = totals.setdefault(row.name, KernelTotal(row.name))
        findings[row.name].update(findings_of(number))
        total.launches += 1
        total.instructions += row.amount
        total.cycles += row.cycles
        total.seconds_on_host += row.seconds_on_host
        total.findings = len(findings[row.name])
    return sorted(totals.values(), key=lambda each: (each.cycles, each.instructions), reverse=True)


def format_table(ledger: Ledger, totals: list[KernelTotal]) -> str:
    """The shares are of the cycles if there are any, and else of the instructions."""
    heads = ["launches", "instructions"]
    heads += [head for head in ("cycles", "findings") if any(vars(t)[head] for t in totals)]
    measure = "cycles" if "cycles" in heads else "instructions"
    whole = sum(vars(total)[measure] for total in totals) or 1
    lines = [f" share{''.join(f'{head:>16}' for head in heads)}  kernel"]
    for total in totals:
        counts = "".join(f"{vars(total)[head]:>16,}" for head in heads)
        lines.append(f"{vars(total)[measure] / whole:>6.1%}{counts}  {total.name}")
    return printable("\n".join([*lines, *summary_of(ledger)]))


def summary_of(ledger: Ledger) -> list[str]:
    nbytes = Counter[int]()
    for row in ledger:
        nbytes[row.activity] += row.amount
    copies = [f"{nbytes[kind]:,} bytes {where}" for kind, where in COPIES.items() if nbytes[kind]]
    lines = [f"copied: {', '.join(copies)}"] if copies else []
    if ledger.seconds is not None:
        lines.append(f"{ledger.seconds * 1e6:,.1f} us on the card, with copies and queueing")
    return lines
