"""Gets the outcomes of trials: from the journal, or else from this machine's cores or Ray's."""

import functools
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass

from etdist.engines import tasks
from etdist.host.cores import usable_cores
from etdist.sweep import journal
from etdist.sweep.trials import SweepOutcome, SweepTrial, SweepWorker


@dataclass
class Pool:
    engine: str
    address: str | None
    cores: int | None
    timeout: float | None
    on_outcome: Callable[[], object]
    recalled: int = 0

    def outcomes(self, trials: Sequence[SweepTrial]) -> list[SweepOutcome]:
        keys = [journal.key_of(trial) for trial in trials]
        known = {key: outcome for key in keys if (outcome := journal.recall(key))}
        missing = {key: trial for key, trial in zip(keys, trials, strict=True) if key not in known}
        self.recalled += sum(key in known for key in keys)
        for _ in range(len(trials) - len(missing)):
            self.on_outcome()
        if missing:
            with closing(self._run(list(missing.values()))) as outcomes:
                for key, outcome in zip(missing, outcomes, strict=True):
                    journal.remember(key, outcome)
                    known[key] = outcome
                    self.on_outcome()
        return [known[key] for key in keys]

    def _run(self, trials: list[SweepTrial]) -> Generator[SweepOutcome, None, None]:
        if self.engine == "ray":
            return tasks.on_ray(
                functools.partial(SweepWorker, 1, self.timeout), trials, self.address
            )
        cores = self.cores or usable_cores()
        threads = max(1, cores // len(trials))
        return tasks.on_threads(lambda: SweepWorker(threads, self.timeout), trials, cores)
