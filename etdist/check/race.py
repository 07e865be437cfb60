"""A finding, as people and tools read it."""

import textwrap
from dataclasses import dataclass
from typing import Any

from etdist.elf.frames import Frame, Stack
from etdist.errors import printable
from memsys.ports import PC_MASK
from memsys.state import HARTS_PER_SHIRE

HOW_TO_REPLAY = 'run.save("bug.etrun"), then: etdist replay bug.etrun --check'
WIDTH = 100
HOST = -1  # as the hart of a copy


@dataclass(frozen=True)
class Site:
    action: str
    hart: int
    pc: int
    location: str  # the innermost line of the user's own
    stack: Stack | tuple[()] = ()  # a copy has none

    @classmethod
    def of(cls, action: str, hart: int, site: int, stack: Stack) -> "Site":
        return cls(action, hart, site & PC_MASK, stack.location, stack)

    @property
    def key(self) -> tuple[str, ...]:
        """The lines of the user's own that led here."""
        return self.stack.key if self.stack else (self.location,)

    def __str__(self) -> str:
        who = f"shire {self.hart // HARTS_PER_SHIRE}, hart {self.hart}"
        who = "the host" if self.hart == HOST else who
        frames = (f"    {line}" for line in (self.stack.lines() if self.stack else ()))
        return "\n".join([f"{self.action:<14} {who:<20} {self.location}", *frames])

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "stack": list(map(_frame_as_dict, self.stack))}


def _frame_as_dict(frame: Frame) -> dict[str, Any]:
    known = {"function": frame.function, "file": frame.path, "line": frame.line}
    return {"location": frame.location, **{name: value or None for name, value in known.items()}}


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

    @property
    def places(self) -> frozenset[tuple[str, ...]]:
        """With the kind, this tells findings apart."""
        return frozenset(site.key for site in self.sites)

    def __str__(self) -> str:
        repeats = f" Seen {self.times:,} times." if self.times > 1 else ""
        paragraphs = [
            _wrap("race: ", f"{self.kind}: {self.subject}"),
            textwrap.indent("\n".join(map(str, self.sites)), "  "),
            _wrap("  ", self.explanation + repeats),
            f"{_wrap('  missing: ', self.missing)}\n  replay:  {self.replay}",
        ]
        return printable("\n\n".join(paragraphs))

    def as_dict(self) -> dict[str, Any]:
        return {**vars(self), "sites": [site.as_dict() for site in self.sites]}


def _wrap(label: str, text: str) -> str:
    return textwrap.fill(
        text,
        WIDTH,
        initial_indent=label,
        subsequent_indent=" " * len(label),
        break_long_words=False,
        break_on_hyphens=False,
    )
