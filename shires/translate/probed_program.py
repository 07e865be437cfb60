"""A kernel's code with probes in it, for one chip."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from memsys.timing.bills import Bill
from noc.config import Config
from noc.native.structs import Bytes, StructArray, dtype_of, pointer_to, reserve, size_of
from shires.probes.state import MOST_SLICES, InstructionCounts, Probes, Reason, Slice
from shires.timing.billing import TimedProbes
from shires.translate.program import Cache, Program

NEVER = 1 << 62


def _table(struct: type, rows: int) -> NDArray[np.void]:
    return reserve(rows * size_of(struct)).view(dtype_of(struct))


class ProbedProgram(Program):
    is_probed = True

    def __init__(
        self,
        sections: Sequence[tuple[int, bytes]],
        cache: Cache,
        timed_chip: Config | None,
        guarded: Sequence[tuple[int, int]],
        on_pause: Callable[[Reason], object],
    ) -> None:
        """The chip stands still during `on_pause`, which must not raise."""
        super().__init__(sections, cache, "hot", timed_chip, guarded)
        self._on_pause = on_pause
        self._probes = reserve(size_of(TimedProbes if timed_chip else Probes))
        self.probes = Probes(pointer_to(self._probes))
        self.bills = TimedProbes(self.probes.pointer).bills if timed_chip else None
        self.code.probes = self.probes.pointer
        self.marks = reserve(self.code.nbytes // 2)
        self.tallies = _table(InstructionCounts, len(self.marks))
        self.item_bills = _table(Bill, len(self.marks))
        self.slices = _table(Slice, MOST_SLICES)
        self.reset()

    def reset(self) -> None:
        self._probes[:] = self.marks[:] = self.tallies[:] = 0
        probes = self.probes
        probes.pause_at, probes.marks = NEVER, Bytes(pointer_to(self.marks))
        probes.tallies = StructArray(pointer_to(self.tallies))
        probes.slices = StructArray(pointer_to(self.slices))
        if self.bills:
            self.item_bills[:] = 0
            self.bills.sites = StructArray(pointer_to(self.item_bills))

    def mark(self, pc: int, mark: int) -> None:
        if 0 <= (offset := pc - self.code.start) < self.code.nbytes:
            self.marks[offset // 2] |= np.uint8(mark)

    def _serve(self, pointer: int) -> int:
        reason, self.probes.reason = Reason(self.probes.reason), Reason.NONE
        if not reason:
            return super()._serve(pointer)
        self._on_pause(reason)
        return 1
