"""A report: one HTML page, which holds all that it shows."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from etdist.driver.options import OnProgress
from etdist.driver.replay import Source
from etdist.driver.run import Run
from etdist.errors import printable
from etdist.host.files import check_outputs, replacing
from etdist.views import listings
from etdist.views.costs import run_of, timed
from etdist.views.profiles import Profile, profile

TEMPLATE = Path(__file__).with_name("report.html")
MEANINGS = {
    "issue": "instructions, in their own issue slots",
    "sibling": "slots that the minion's other hart takes",
    "branch": "taken branches, calls and returns",
    "dependency": "waits for an earlier instruction's result",
    "fetch": "waits for instructions",
    "l1_miss": "loads and stores that the shire cache serves",
    "l2": "tensor and cache operations within the shire",
    "l3": "trips to the L3 or another shire, and the queues there",
    "mesh": "queues at the links of the mesh",
    "dram": "misses of the L3, and the queues of DRAM",
    "pollers": "accesses that other shires' polls hold up",
    "tensor": "waits for the tensor unit's arithmetic",
    "barrier": "barriers, credits, flags and register transfers",
    "write-back": "dirty lines that leave the L2 after the last hart",
}


@dataclass(frozen=True)
class LaunchReport:
    """The part of a page that is about one launch."""

    title: str
    profile: Profile
    before: Profile | None
    was_timed: bool

    @classmethod
    def of(
        cls, title: str, run: Run, against: Run | None, progress: OnProgress | None
    ) -> "LaunchReport":
        before = profile(timed(against, progress), progress) if against else None
        return cls(title, profile(timed(run, progress), progress), before, bool(run.timing))

    @property
    def causes(self) -> list[str]:
        """List those worth a row, in either run."""
        shares = [each.causes.items() for each in (self.profile, self.before) if each]
        return list(dict.fromkeys(name for each in shares for name, share in each if share > 0.005))


def save_report(
    source: Source,
    path: str | os.PathLike[str],
    against: Source | None = None,
    progress: OnProgress | None = None,
) -> Profile:
    """Write the page of one launch, and return its profile. `against` is an earlier run."""
    check_outputs([Path(path)], [Path(e) for e in (source, against) if isinstance(e, str | Path)])
    run = run_of(source)
    launch = LaunchReport.of("", run, run_of(against) if against else None, progress)
    failure = launch.profile.costs.failure
    findings = [*filter(None, [failure]), *run.races, *run.warnings]
    write_page(Path(path), run.job.kernel.elf.name, [launch], findings)
    return launch.profile


Run.save_report = save_report


def write_page(
    path: Path,
    title: str,
    launches: Sequence[LaunchReport],
    findings: Sequence[object],
    **parts: Any,
) -> None:
    """The other parts are those that the template knows: a `program` or a `sweep`."""
    import jinja2
    from markupsafe import Markup

    from etdist.views import figures

    environment = jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: value if isinstance(value, Markup) else printable(str(value)),
    )
    environment.filters["svg"] = lambda figure: Markup(figures.as_svg(figure))
    environment.filters["as"] = format
    template = environment.from_string(TEMPLATE.read_text(encoding="utf-8"))
    tools = {"figures": figures, "listings": listings, "meanings": MEANINGS}
    with figures.drawing():
        page = template.render(title=title, launches=launches, findings=findings, **tools, **parts)
    with replacing(path) as file:
        file.write(page.encode())
