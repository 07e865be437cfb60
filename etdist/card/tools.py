"""Chooses the tools for each of a program's launches, and tells the user how they went."""

import itertools
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import NamedTuple

from etdist.card.symbols import KernelFiles
from etdist.driver.options import LaunchOptions
from etdist.driver.run import Run
from etdist.errors import KernelError

MOST_WARNINGS = 100


@dataclass
class Selection:
    """The launches that get the costly tools. `launches` counts those of `kernels`."""

    kernels: Sequence[str] = ()
    launches: range | None = None
    names: dict[str, None] = field(default_factory=dict)  # of all that were launched
    matched: int = 0
    taken: int = 0

    @property
    def is_narrowed(self) -> bool:
        return bool(self.kernels or self.launches)

    def takes(self, name: str) -> bool:
        self.names[name] = None
        forms = name, name.partition(".")[0]
        patterns = itertools.product(forms, self.kernels)
        if self.kernels and not any(form == p or fnmatchcase(form, p) for form, p in patterns):
            return False
        is_taken = self.launches is None or self.matched in self.launches
        self.matched, self.taken = self.matched + 1, self.taken + is_taken
        return is_taken


class Admission(NamedTuple):
    number: int  # among all launches, in the order in which they start
    is_selected: bool


class Tools:
    """All cards share it, so it takes their launches one at a time."""

    def __init__(
        self,
        options: LaunchOptions,
        selection: Selection,
        files: KernelFiles,
        warn: Callable[[str], object],
        on_launch: Callable[[Admission, Run, KernelError | None, bool], object],
    ) -> None:
        """`on_launch` also gets the launch's failure, and whether the host aborted it."""
        self._options, self._selection, self.files = options, selection, files
        self._warn, self._on_launch = warn, on_launch
        self.plain = replace(options, check=False, timing=False)
        self.is_checking, self.is_watching = options.check, options.check or options.timing
        self.error: BaseException | None = None  # the first of the simulator's own
        self._numbers, self._lock = itertools.count(), threading.RLock()
        self._warnings: set[object] = set()

    def admit(self, name: str) -> tuple[Admission, LaunchOptions]:
        """Number a launch that is about to start, and give its options."""
        with self._lock:
            admission = Admission(next(self._numbers), self._selection.takes(name))
        return admission, self._options if admission.is_selected else self.plain

    def launched(
        self, admission: Admission, run: Run, failure: KernelError | None, interruption: object
    ) -> None:
        name = run.job.kernel.elf.name
        with self._lock:
            try:
                self._on_launch(admission, run, failure, bool(interruption))
            except Exception as error:  # the program must still get its response
                self.fail(error)
            for lapse in run.warnings:
                self.warn(f"{name}: {lapse}", (name, lapse.kind, lapse.stack.key))

    def warn(self, text: str, key: object = None) -> None:
        """Each warning is shown once."""
        if (key or text) not in self._warnings and len(self._warnings) < MOST_WARNINGS:
            self._warnings.add(key or text)
            self._warn(text)

    def fail(self, error: BaseException) -> None:
        """The fault is the simulator's, or its host's. It will fail `etdist exec` at the end."""
        self.error = self.error or error
        self.warn(f"a command of the program could not be simulated: {error!r}")
