"""A kernel, its arguments and the answer that it must give."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from etdist.errors import Error
from etdist.examples.call import Argument, Array, Result, call

if TYPE_CHECKING:
    from etdist.api.device import Device
    from etdist.bench.sys_emu import SysEmu

KERNELS = Path(__file__).with_name("kernels")


class WrongResult(Error):
    """A kernel ran to its end, but disagrees with NumPy."""


@dataclass(frozen=True)
class Problem:
    title: str
    source: str
    arguments: Sequence[Argument]
    expected: Array
    """The first output."""
    tolerance: float = 0
    """The error allowed, as a fraction of the largest expected value."""
    flags: Sequence[str] = ()

    def load(self, device: Device | SysEmu) -> Any:
        return device.load(KERNELS / self.source, flags=self.flags)

    def solve(self, device: Device | SysEmu, **options: Any) -> Result:
        """Launch with `options`. Raises WrongResult unless the answer is the expected one."""
        result = call(device, self.load(device), self.arguments, **options)
        self.check(result.outputs[0])
        return result

    def check(self, actual: Array) -> None:
        if self.tolerance:
            allowed = self.tolerance * np.abs(self.expected).max()
            is_right = np.abs(actual - self.expected) <= allowed
        else:
            is_right = actual == self.expected
        if not is_right.all():
            wrong = np.argwhere(~is_right)
            first = tuple(wrong[0].tolist())
            raise WrongResult(
                f"{self.title}: {len(wrong)} of {actual.size} values differ from NumPy's; "
                f"{list(first)} is {actual[first]}, not {self.expected[first]}"
            )
