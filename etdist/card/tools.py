"""Chooses the tools for each of a program's launches, and tells the user what they find."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from etdist.card.symbols import KernelFiles
from etdist.driver.commands import Command
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.driver.run import Run
from etdist.elf import Elf
from etdist.errors import KernelError

MOST_WARNINGS, MOST_RECORDS = 100, 10


class Tools:
    def __init__(
        self,
        options: LaunchOptions,
        files: KernelFiles,
        say: Callable[[str], object],
        keep: Callable[[Run], str],
    ) -> None:
        """`keep` saves a run, and gives a line that says how to replay it."""
        self._options, self.files, self._say, self._keep = options, files, say, keep
        self.check = options.check
        self.plain = replace(options, check=False, timing=False)
        self.error: BaseException | None = None  # the first of the simulator's own
        self._places = itertools.count()
        self._warnings: set[object] = set()
        self._explained: set[object] = set()

    def admit(self, kernel: Elf) -> tuple[int, LaunchOptions]:
        """Number a launch that is about to start, and give its options."""
        return next(self._places), self._options

    def cycles_of(self, command: Command, start: int) -> tuple[int, int, int]:
        """When it started, how long it took, and how long it waited."""
        run = command.run if isinstance(command, Launch) else None
        return start, (run.cycles if run.timing else run.instructions) if run else 0, 0

    def launched(
        self, place: int, run: Run, failure: KernelError | None, *, is_aborted: bool
    ) -> None:
        name = run.job.kernel.elf.name
        for hart, text in run.prints:
            for line in text.removesuffix("\n").split("\n"):
                self._say(f"[hart {hart}] {line}".removesuffix("\r"))
        for lapse in run.warnings:
            self.warn(f"{name}: {lapse}", (name, lapse.kind, lapse.location))
        if failure:
            head = (
                f"etdist: launch {place:,}, of {name}, {'was aborted' if is_aborted else 'failed'}"
            )
            key = name, type(failure), getattr(failure, "location", None)
            if key in self._explained:
                self._say(f"{head}: {str(failure).splitlines()[0]}")
                return
            self._explained.add(key)
            record = [self._keep(run)] if len(self._explained) <= MOST_RECORDS else []
            self._say(
                "\n".join([f"{head}: {failure}", *getattr(failure, "__notes__", []), *record])
            )

    def warn(self, text: str, key: object = None) -> None:
        """Each warning is shown once."""
        if (key or text) not in self._warnings and len(self._warnings) < MOST_WARNINGS:
            self._warnings.add(key or text)
            self._say(f"etdist: warning: {text}")

    def fail(self, error: BaseException) -> None:
        """The simulator could not carry out a command."""
        self.error = self.error or error
        self.warn(f"a command could not be simulated: {error or type(error).__name__}")
