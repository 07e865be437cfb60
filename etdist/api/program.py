"""All that a Device does inside `with device.watch()`."""

from dataclasses import replace

from etdist.check.race import Race
from etdist.driver.commands import Command, Watcher
from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions
from etdist.driver.run import Run


class WatchedProgram(Watcher):
    def __init__(self, *, check: bool, timing: bool, seed: int | None) -> None:
        self.check, self.timing, self.seed = check, timing, seed
        self.runs: list[Run] = []

    @property
    def races(self) -> list[Race]:
        return [race for run in self.runs for race in run.races]

    def applied_to(self, options: LaunchOptions) -> LaunchOptions:
        """A launch keeps an order of its own, and what it asks for itself."""
        has_order = options.seed is not None or options.replay is not None
        return replace(
            options,
            check=options.check or self.check,
            timing=options.timing or (self.timing and not options.replay),
            seed=options.seed if has_order else self.seed,
        )

    def ended(self, command: Command) -> None:
        if isinstance(command, Launch) and command.run:
            self.runs.append(command.run)
