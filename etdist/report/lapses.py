"""Puts a kernel's lapses into words, as warnings or as the checker's findings."""

import contextlib
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator

from etdist.check.race import Race, Site
from etdist.errors import KernelError, KernelWarning
from etdist.jobs.job import Job
from etdist.jobs.regions import Regions
from etdist.report.hangs import name_harts
from memsys.addresses import address_of
from memsys.state import Lapse
from shires.inspection import LapseReport
from shires.state import TensorError

OUT_OF_BOUNDS = "out of bounds"
NOT_MODELLED = "not modelled"
# What went wrong, and what the kernel lacks.
TENSOR_ERRORS = {
    TensorError.BAD_TRANSFORM: (
        "a tensor load names a transform that does not exist, so it was dropped",
        "a transform of 0 to 2, or 5 to 7",
    ),
    TensorError.CREDIT_OVERFLOW: (
        "a credit counter passed 65,535 and wrapped to 0",
        "a wait that takes the credits",
    ),
    TensorError.NO_SCRATCHPAD: (
        "a tensor operation needs the L1 scratchpad, which is off, so it was dropped",
        "ucache_control with the scratchpad on, before it",
    ),
    TensorError.BAD_LOCK: (
        "the line or its way is locked already, or its set has no way to spare, so the lock failed",
        "an unlock before it",
    ),
    TensorError.UNPAIRED_TENB: (
        "an FMA and the TenB load before it do not pair up, so the FMA was dropped",
        "one TenB load before each FMA that uses TenB, with as many rows, and before no other",
    ),
    TensorError.MEMORY_FAULT: (
        "a tensor or cache operation met {address:#x}, which a kernel may not use, and stopped",
        "a valid address and stride",
    ),
    TensorError.BAD_STORE: (
        "a tensor store's row size does not suit its cooperation, so it was dropped",
        "rows of 16, 32 or 64 bytes; for two minions 16 or 32, and for four 16",
    ),
    TensorError.BAD_TRANSFER: (
        "a tensor transfer names its own minion, or a partner or function that does not exist, "
        "so it was dropped",
        "another minion as the partner, and a valid function",
    ),
}
# Where Python's default filter remembers what it has shown.
_shown: dict[str | tuple[str, type[Warning], int], int] = {}


def _words(report: LapseReport, regions: Regions) -> tuple[str, int | None, str, str]:
    """Its kind, its address, what happened and what is missing."""
    if report.kind == Lapse.NOT_COUNTED:
        what = "etdist does not count this counter's event, so it reads 2^63 - 1"
        return NOT_MODELLED, None, what, "a card, or one of hpmcounter3 to 6"
    if report.kind == Lapse.TENSOR_ERROR:
        what, missing = TENSOR_ERRORS[TensorError(report.detail)]
        faulted = report.subject % (1 << 64) if report.detail == TensorError.MEMORY_FAULT else None
        what = f"{what.format(address=faulted)} (tensor_error bit {report.detail.bit_length() - 1})"
        return "tensor error", faulted, what, missing
    address, name = address_of(report.subject), regions.describe(report.subject)
    if report.kind == Lapse.DROPPED_LINES:
        more = f", and {report.detail - 1} more" * (report.detail > 1)
        what = f"a change of L1 mode dropped the dirty line at {name}{more}"
        return "dropped stores", address, what, "a fence, evict_va to L2 and a wait, before it"
    verb = "read" if report.kind == Lapse.READ_OUTSIDE else "write"
    what = f"a {verb} at {address:#_x} lies outside every buffer ({name})"
    return OUT_OF_BOUNDS, address, what, "a bounds check, or a larger buffer"


def describe_lapses(job: Job, reports: Iterable[LapseReport]) -> list[KernelWarning]:
    """One warning for each kind and call stack."""
    regions, groups = Regions(job), defaultdict(list)
    for report in sorted(reports, key=lambda each: (each.first_hart, each.pc)):
        groups[report.kind, job.kernel.stack_at(report.pc, report.callers).key].append(report)
    described = []
    for group in groups.values():
        kind, address, what, missing = _words(first := group[0], regions)
        stack = job.kernel.stack_at(first.pc, first.callers)
        location, frames = stack.location, "".join(f"\n  {line}" for line in stack.lines())
        harts = {hart for each in group for hart in each.harts}
        who = name_harts([first.first_hart]) + f" and {len(harts) - 1:,} more" * (len(harts) > 1)
        warning = KernelWarning(f"{kind}: {who} at {location}: {what}; missing: {missing}{frames}")
        warning.kind, warning.address, warning.location = kind, address, location
        warning.hart, warning.pc, warning.stack = first.first_hart, first.pc, stack
        site = Site.of("operation", first.first_hart, first.pc, stack)
        explanation = f"{what[0].upper()}{what[1:]}. A card says nothing."
        warning.finding = Race(kind, stack.brief, address, [site], explanation, missing, len(harts))
        described.append(warning)
    return described


def with_findings(
    races: list[Race], lapses: list[KernelWarning]
) -> tuple[list[Race], list[KernelWarning]]:
    """A checked run's findings, and the warnings that remain. The checker has the overruns."""
    found = [each.finding for each in lapses if each.kind not in (OUT_OF_BOUNDS, NOT_MODELLED)]
    return found + races, [each for each in lapses if each.kind == NOT_MODELLED]


def issue_warnings(lapses: list[KernelWarning]) -> None:
    for warning in lapses:
        file, _, line = warning.location.rpartition(":")
        place = (file, int(line)) if line.isdecimal() else (warning.location, 0)
        warnings.warn_explicit(warning, KernelWarning, *place, module="etdist", registry=_shown)


@contextlib.contextmanager
def issuing_warnings(lapses: list[KernelWarning]) -> Iterator[None]:
    """Issue them after the block. If a filter makes errors of them, the block's error wins."""
    try:
        yield
    except KernelError:
        with contextlib.suppress(KernelWarning):
            issue_warnings(lapses)
        raise
    issue_warnings(lapses)
