"""A finding, as people and tools read it."""

import dataclasses
import textwrap
from dataclasses import dataclass
from typing import Any

from etdist.errors import printable
from memsys.state import HARTS_PER_SHIRE

HOW_TO_REPLAY = 'run.save("bug.etrun"), then: etdist replay bug.etrun --check'
WIDTH = 100
HOST = -1  # as the hart of a copy


@dataclass(frozen=True)
class Site:
    action: str
    hart: int
    pc: int
    location: str

    def __str__(self) -> str:
        who = f"shire {self.hart // HARTS_PER_SHIRE}, hart {self.hart}"
        who = "the host" if self.hart == HOST else who
        return f"{self.action:<14} {who:<20} {self.location}"


@dataclass
class Race:
    """One finding, however many harts hit it. `str()` gives the report."""

    kind: str
    subject: str
    address: int | None
    sites: list[Site]
    explanation: str
    missing: str
    times: int
    replay: str = HOW_TO_REPLAY

    def __str__(self) -> str:
        repeats = f" Seen {self.times:,} times." if self.times > 1 else ""
        paragraphs = [
            _wrap("race: ", f"{self.kind}: {self.subject}"),
            "\n".join(_wrap("  ", str(site)) for site in self.sites),
            _wrap("  ", self.explanation + repeats),
            f"{_wrap('  missing: ', self.missing)}\n  replay:  {self.replay}",
        ]
        return printable("\n\n".join(paragraphs))

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)


def _wrap(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
