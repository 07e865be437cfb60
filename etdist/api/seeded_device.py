"""The Device behind the pytest fixture."""

from etdist.api.device import Device
from etdist.driver.commands import Launch
from etdist.driver.request import Request
from etdist.driver.run import Run


class SeededDevice(Device):
    """Gives its seed to launches that have no order of their own, and keeps the last run."""

    def __init__(self, config: str, seed: int | None) -> None:
        super().__init__(config)
        self._seed = seed
        self.last_run: Run | None = None

    def _command_for(self, request: Request) -> Launch:
        if request.seed is None and request.replay is None:
            request.seed = self._seed
        return super()._command_for(request)

    def _note_run(self, first_cycle: int, run: Run) -> None:
        super()._note_run(first_cycle, run)
        self.last_run = run
