"""Tells, from one look at the chip to the next, whether any hart is getting on with its work.

It is a guess, for a warning. Each sign of progress is one that a livelock soon stops giving.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from etdist.report.stopped import StoppedJob, value_in
from etdist.report.waits.loops import waiting_loop
from etdist.report.waits.proof import is_blocked
from memsys.addresses import DRAM_BASE, LINE
from shires.inspection import HartReport

# A loop that only waits may still show a few lines, and a few values of a flag, one after another.
FEW_LINES, FEW_VALUES = 2, 4


class ProgressGauge:
    def __init__(self) -> None:
        self._last: dict[object, object] = {}
        self._lines: dict[int, set[int]] = {}  # by hart, those that it has been seen to hold
        self._values = defaultdict[int, set[int]](set)  # by the address that was polled

    def has_progressed(self, jobs: Sequence[StoppedJob]) -> bool:
        """This stops at the first sign, so a run that works pays for one shire's report."""
        harts = ((job, hart) for job in jobs for hart in job.harts())
        if any(sign for job, hart in harts for sign in self._signs(job, hart)):
            return True
        return self._differs("harts", sum(len(list(job.harts())) for job in jobs))

    def _differs(self, key: object, value: object) -> bool:
        last, self._last[key] = self._last.get(key, value), value
        return last != value

    def _signs(self, job: StoppedJob, hart: HartReport) -> Iterator[bool]:
        if not (loop := waiting_loop(job, hart)):
            yield not is_blocked(hart) or self._differs(hart.hart, (hart.pc, hart.x))
            return
        yield self._differs(hart.hart, (loop.head, loop.callers))
        if loop.steady:
            yield self._differs((hart.hart, "registers"), loop.steady)

        lines = {line for line in hart.lines if line < DRAM_BASE or job.regions.is_buffer(line)}
        seen = self._lines.setdefault(hart.hart, lines)
        self._lines[hart.hart] = seen | lines
        yield len(lines - seen) > FEW_LINES

        if hart.polled_at and (place := job.place_for(hart, hart.polled)) >= 0:
            values, value = (
                self._values[place],
                value_in(job.copies.at_home(place & -LINE), place, 4),
            )
            is_new = value not in values
            values.add(value)
            yield is_new and len(values) > FEW_VALUES
