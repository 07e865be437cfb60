"""The errors that etdist raises on purpose."""

from typing import Any


def printable(text: str) -> str:
    """Spell out the characters that could steer a terminal. Tabs and line feeds stay."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or c in "\t\n" else ascii(c)[1:-1] for c in text)


class Error(Exception):
    """The base of every etdist error. The Device stays usable after one."""

    def __str__(self) -> str:
        return printable(super().__str__())


class InputError(Error):
    """A file, argument or setting cannot be used."""


class ClusterError(Error):
    """Ray cannot be started or joined, or has lost an actor or a node for good."""


class Divergence(Error):
    """A replay did something else than its schedule says. Memory is as it was before."""


class ActorLost(ClusterError):
    """A launch lost an actor or a node, and can start again on what is left."""


class Aborted(Error):
    """A stream's command was stopped or skipped. A launch that had begun has its `run`."""

    run: Any = None


class KernelError(Error):
    """A launch failed. `run` has its prints, and can be saved and replayed."""

    run: Any
    harts: Any = ()  # a report on each one that failed, or had not ended


class KernelFault(KernelError):
    """A hart trapped, aborted, returned an error or overflowed its stack. This is the lowest."""

    hart: int
    pc: int
    cause: int
    instruction: str
    location: str
    stack: Any  # its frames, the innermost first


class Deadlock(KernelError):
    """Every hart that has not ended waits for something that will never come."""


class KernelWarning(UserWarning):
    """A kernel made a mistake that a card lets pass in silence. The bytes are the card's."""

    kind: str
    hart: int
    pc: int
    location: str
    stack: Any
    address: int | None
    finding: Any  # how the checker reports it

    def __str__(self) -> str:
        return printable(super().__str__())
