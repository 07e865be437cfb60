"""Call stacks, as people read them."""

import re
from collections.abc import Iterable
from pathlib import PureWindowsPath
from typing import NamedTuple

# etdist's SDK, the vendor's, and the compilers' own headers, on whichever machine built the kernel.
_LIBRARY = re.compile(r"/(etdist/sdk|ziglang|etsoc/(isa|common|drivers)|include/c\+\+|lib/gcc)/")
_HEADERS = (".h", ".hh", ".hpp", ".hxx", ".inc", ".inl")
_START_UP = "_start"


class Frame(NamedTuple):
    """A place in a function, which may have been inlined into the next frame's."""

    function: str  # empty in a stripped file
    path: str = ""  # of the source file, as it was when the kernel was built
    line: int = 0  # or 0 if the file does not tell
    offset: int = 0  # without a line: into the function, or else the address

    @property
    def file(self) -> str:
        # A Windows path splits at either kind of slash.
        return PureWindowsPath(self.path).name

    @property
    def location(self) -> str:
        """The best name that the file allows: "reduce.c:41", "f+0x10" or "0x8005801010"."""
        if self.line:
            return f"{self.file}:{self.line}"
        if not self.function:
            return f"{self.offset:#x}"
        return f"{self.function}+{self.offset:#x}" if self.offset else self.function

    def __str__(self) -> str:
        return self.location + f" in {self.function}" * bool(self.line and self.function)


class Stack(tuple[Frame, ...]):
    """Frames, the innermost first. It is never empty."""

    __slots__ = ()

    @classmethod
    def of(cls, frames: Iterable[Frame]) -> "Stack":
        """Start-up code is left out, unless there is nothing else."""
        innermost, *callers = frames
        return cls([innermost, *(each for each in callers if each.function != _START_UP)])

    @property
    def own(self) -> tuple[Frame, ...]:
        """The frames in the user's own source. All of them, if the file has no such lines."""
        own = tuple(each for each in self if each.line and not _LIBRARY.search(each.path))
        return own or tuple(self)

    @property
    def location(self) -> str:
        """The innermost line of the user's own."""
        return self.own[0].location

    @property
    def anchor(self) -> Frame:
        """The innermost frame of the user's own that is in no header, if there is one."""
        return next((each for each in self.own if not each.path.endswith(_HEADERS)), self.own[0])

    @property
    def brief(self) -> str:
        """A name for a sentence. A line of a header comes with the line that led to it."""
        caller = self.anchor.location
        return self.location + f" via {caller}" * (caller != self.location)

    @property
    def key(self) -> tuple[str, ...]:
        """What tells two stacks apart for the user. The depth of a recursion does not."""
        return tuple(dict.fromkeys(each.location for each in self.own))

    def lines(self) -> list[str]:
        """A line for each frame, or none if `location` says it all."""
        return [f"#{depth} {frame}" for depth, frame in enumerate(self)] * (len(self) > 1)
