"""The local engine on one thread, with probes in the code. It runs one job, as often as asked."""

from collections.abc import Callable
from typing import Any

from etdist.driver.launch import Launch
from etdist.driver.options import LaunchOptions, OnProgress
from etdist.driver.playback import play
from etdist.driver.run import Run
from etdist.engines import runtime
from etdist.engines.local import LocalEngine
from etdist.engines.starts import ShireStart
from etdist.errors import KernelError
from etdist.jobs.job import Job
from etdist.jobs.recording import Leg, Recording
from etdist.jobs.regions import Regions
from memsys.service import MemoryService
from memsys.state import HARTS_PER_SHIRE
from noc.native.containers import ByteBuffer
from noc.router import Stop
from shires.probes.state import Reason
from shires.state import HartState, ShireState
from shires.translate.probed_program import NEVER, ProbedProgram


class ProbedEngine(LocalEngine):
    def __init__(
        self, recording: Recording, on_pause: Callable[[Reason], object] = lambda _: None
    ) -> None:
        runtime.load()
        self._recording, job = recording, recording.job
        super().__init__(job.config, "hot", threads=1)
        # A pause may last, and the thread that waits for the run must still hear Ctrl-C.
        self._threads = 0b10
        self.job, self._on_pause = job, on_pause
        setup = ShireStart.of(job, Leg((job,)), "hot")
        self.program = ProbedProgram(
            setup.code, runtime.cache(), setup.timed_chip, setup.guarded, self._pause
        )
        self.probes, self.regions = self.program.probes, Regions(job)
        self.harts = [
            shire * HARTS_PER_SHIRE + index
            for shire in job.shires
            for index in range(HARTS_PER_SHIRE)
        ]
        self._is_stopping = False
        self._error: BaseException | None = None

    def run(self, progress: OnProgress | None = None) -> tuple[Run, KernelError | None]:
        self._error, self._is_stopping = None, False
        try:
            return play(
                self._recording, self, LaunchOptions(progress=progress), self._on_stop
            ).outcome(), None
        except KernelError as failure:
            return failure.run, failure
        finally:
            if self._error:
                raise self._error

    def begin(self, *arguments: Any) -> None:
        super().begin(*arguments)
        if self.program.bills:
            self.on_service(MemoryService.bill_to, self.program.bills)

    def shire(self, index: int) -> ShireState:
        return self._chip.shires[index].state

    def hart(self, number: int) -> HartState:
        return self.shire(number // HARTS_PER_SHIRE).harts[number % HARTS_PER_SHIRE]

    def ordered_for(self, node: int) -> ByteBuffer:
        """Its next inbox."""
        return self._chip.noc.state.pending[node]

    def request_stop(self, reason: Stop, team: int = 0) -> None:
        self._is_stopping = True
        super().request_stop(reason, team)

    def _on_stop(self, launch: Launch, failure: KernelError | None) -> None:
        if launch.job is self.job:
            self._at_end(failure)

    def _at_end(self, failure: KernelError | None) -> None:
        """The job has come to its end. If it is stopped, its caches are still as they were."""

    def _start_of(self, job: Job, leg: Leg) -> ShireStart:
        """Launches that shared the chip with the job run without probes."""
        return (
            super()._start_of(job, leg)._replace(program=self.program if job is self.job else None)
        )

    def _pause(self, reason: Reason) -> None:
        if self._is_stopping:
            self.probes.pause_at, self.probes.watchpoint_count = NEVER, 0
            self.program.marks[:] = 0
            return
        try:
            self._on_pause(reason)
        except BaseException as error:  # it cannot pass through compiled code
            self._error = error
            self.request_stop(Stop.INTERRUPTED)
