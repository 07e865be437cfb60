"""The Device behind the pytest fixture."""

from typing import Any

from etdist.device import Device
from etdist.errors import KernelError
from etdist.loader import Kernel
from etdist.run import Run


class SeededDevice(Device):
    """Gives its seed to launches that have no order of their own, and keeps the last run."""

    def __init__(self, config: str, seed: int | None) -> None:
        super().__init__(config)
        self._seed = seed
        self.last_run: Run | None = None

    def launch(
        self,
        kernel: Kernel,
        args: Any = b"",
        shires: int | None = None,
        seed: int | None = None,
        **options: Any,
    ) -> Run:
        if seed is None and options.get("replay") is None:
            seed = self._seed
        try:
            self.last_run = run = super().launch(kernel, args, shires, seed, **options)
        except KernelError as error:
            self.last_run = error.run
            raise
        return run
