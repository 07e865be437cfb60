"""A launch, from its start to its outcome."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

from etdist.check.census import Census
from etdist.driver.run import Run
from etdist.errors import Aborted, KernelError
from etdist.firmware.trace import Parts
from etdist.jobs.job import Job
from noc.router import Stop

OnEnd = Callable[[KernelError | None], object]


@dataclass(eq=False)
class Flight:
    job: Job
    traces: Parts
    timeout: float | None = None
    is_waited_for: bool = True  # by the call that launched it
    on_end: OnEnd | None = None  # comes before a stopped launch writes its caches back
    began: float = field(default_factory=time.perf_counter)
    retired: int = 0
    retired_earlier: int = 0  # in the legs before this one
    is_given_up: bool = False
    interruption: BaseException | None = None
    failure: KernelError | None = None
    run: Run | None = None
    findings: bytes = b""  # these two only if it is watched
    censuses: list[Census] = field(default_factory=list)

    @property
    def mask(self) -> int:
        return self.job.entry.shire_mask

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.began

    @property
    def reason_to_stop(self) -> Stop:
        """The host's."""
        if self.interruption:
            return Stop.INTERRUPTED
        if self.is_given_up:
            return Stop.HUNG
        return Stop.TIME_LIMIT if self.timeout and self.seconds > self.timeout else Stop.NONE

    def report(self, on_progress: Callable[[int], object] | None) -> None:
        """An error in `on_progress` stops the launch."""
        try:
            if on_progress and not self.interruption:
                on_progress(self.retired)
        except BaseException as error:
            self.interruption = error

    def outcome(self) -> Run:
        if self.interruption:
            if self.failure and isinstance(self.interruption, KeyboardInterrupt | Aborted):
                self.interruption.add_note(str(self.failure))
                vars(self.interruption)["run"] = self.run
            raise self.interruption
        assert self.run
        if self.failure:
            self.failure.run = self.run
            raise self.failure
        return self.run
